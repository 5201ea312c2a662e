// Package authzen is the wire form of an OpenID AuthZEN access evaluation, as the
// Mission drafts bind it. It sends nothing.
package authzen

import (
	"encoding/json"
	"time"

	"github.com/egress-pep/egress-pep/internal/record/evidence"
)

// Path is where a decision point takes evaluations.
const Path = "/access/v1/evaluation"

// Question asks about one request.
type Question struct {
	Subject  Subject  `json:"subject"`
	Resource Resource `json:"resource"`
	Action   Action   `json:"action"`
	Context  Context  `json:"context"`
}

// Subject is the person whom the Mission acts for.
type Subject struct {
	evidence.Entity
	Properties struct {
		Issuer string `json:"iss"`
	} `json:"properties"`
}

// Resource is the request's URL without its query.
type Resource struct {
	evidence.Entity
	Properties struct {
		// Audience has the path too, since a decision point matches its entries on this alone.
		Audience string `json:"audience"`
	} `json:"properties"`
}

// Action is the request's method, with what it would send.
type Action struct {
	Name       string `json:"name"`
	Properties struct {
		// Parameters is the very object that ParameterDigest is the digest of.
		Parameters            json.RawMessage `json:"parameters"`
		ParameterDigest       string          `json:"parameter_digest"`
		Attributes            Attributes      `json:"parameter_attributes"`
		ExternalCommunication bool            `json:"external_communication"`
	} `json:"properties"`
}

// Attributes are what the gateway has read from the request.
type Attributes struct {
	Grant     string `json:"grant"`
	Write     bool   `json:"write"`
	BodyBytes int64  `json:"body_bytes"`
	// Values holds every parameter, or is nil: a policy must never see only some.
	Values map[string][]string `json:"values,omitzero"`
}

// Context is the Mission's part of a Question.
type Context struct {
	Mission              MissionRef          `json:"mission"`
	Observation          Observation         `json:"mission_state_observation"`
	Actor                Actor               `json:"actor"`
	Credential           Credential          `json:"credential"`
	Taint                evidence.TaintState `json:"taint"`
	Approval             *Approval           `json:"approval,omitempty"`
	SupportedObligations []string            `json:"supported_obligations"`
}

// MissionRef has no policy_view_id, which a decision point would compare with its own.
type MissionRef struct {
	ID            string `json:"id"`
	Issuer        string `json:"issuer"`
	AuthorityHash string `json:"authority_hash"`
}

// Observation is the Mission's state as the gateway read it.
type Observation struct {
	State       string    `json:"state"`
	Mode        string    `json:"mode"`
	FreshnessAt time.Time `json:"freshness_at"`
	Version     int64     `json:"version"`
}

// Actor is the agent. Act has its Mission's lineage, root first.
type Actor struct {
	ClientID         string `json:"client_id"`
	ClientInstanceID string `json:"client_instance_id"`
	Act              []Act  `json:"act"`
}

// Act is one Mission of a lineage.
type Act struct {
	Issuer  string `json:"iss"`
	Subject string `json:"sub"`
}

// Credential is the Mission's token.
type Credential struct {
	Issuer    string    `json:"issuer"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Approval is a person's yes to this very request.
type Approval struct {
	ID            string    `json:"id"`
	ApprovedUntil time.Time `json:"approved_until"`
}
