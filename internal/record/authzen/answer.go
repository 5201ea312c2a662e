package authzen

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

// SessionTermination is the one obligation that the gateway fulfils.
const SessionTermination = "session_termination"

// Answer is a checked response. Its zero value refuses.
type Answer struct {
	EvaluationID string
	// Permit is nil unless the request may go.
	Permit *Permit
	// Void says, for the operator, why a yes does not count.
	Void string

	Reason mission.Reason
	// Retry is set when the same request may pass later, after RetryAfter if that is not 0.
	Retry      bool
	RetryAfter time.Duration
	// OwnApprovals is set when the decision point takes approvals through a service of its own.
	OwnApprovals bool
	// Terminate is the obligation to end the Mission.
	Terminate bool
}

// Permit holds the conditions of a yes.
type Permit struct {
	// ValidUntil is zero for a yes that is for this one request, and sets no time.
	ValidUntil time.Time
	// UseLimit is 0 for none.
	UseLimit int
}

// response leaves members raw, so that a flaw in one cannot lose an obligation.
type response struct {
	Decision *bool `json:"decision"`
	Context  struct {
		EvaluationID  jsontext.Value `json:"evaluation_id"`
		Reason        jsontext.Value `json:"reason"`
		Conditions    jsontext.Value `json:"conditions"`
		NextAction    jsontext.Value `json:"next_action"`
		RetryAfter    jsontext.Value `json:"retry_after"`
		AccessRequest jsontext.Value `json:"access_request"`
		Obligations   []struct {
			Type string `json:"type"`
		} `json:"obligations"`
	} `json:"context"`
	// A requirement that stands in the wrong place must not pass for none.
	Conditions  jsontext.Value `json:"conditions"`
	Obligations jsontext.Value `json:"obligations"`
}

// reasons are those that a denial keeps. Any other becomes policy_denied, since the
// decision point's own words could carry anything to the agent.
var reasons = []mission.Reason{
	"out_of_authority", "approval_required", "approval_expired", "out_of_scope", "grant_pending", "policy_denied",
	"approval_unverifiable", "taint_context_missing", "stale_state", "view_inconsistent", "mission_inactive",
	"mission_binding_failed", "actor_invalid", "credential_invalid", "parameter_violation", "duplicate_suppressed",
	"idempotency_conflict", "resource_policy", "quota_exceeded", "unsupported_authorization_type", "constraint_unsupported",
	"history_not_satisfied", "authority_contained", "exclusivity_latched", "capability_drift", "principal_mapping_failed",
}

const maxIDBytes = 64

var urlSafe = lazy.Regexp(`^[A-Za-z0-9_-]+$`)

// ParseAnswer reads the response to a question about the given parameter digest. Names
// count by their exact spelling, and a repeated one is an error.
func ParseAnswer(text []byte, digest string) (Answer, error) {
	var r response
	if json.Unmarshal(text, &r) != nil || r.Decision == nil {
		return Answer{}, errors.New("its answer is not an AuthZEN decision")
	}
	answer := Answer{Reason: mission.PolicyDenied}
	if id := orZero[string](r.Context.EvaluationID); len(id) <= maxIDBytes && urlSafe().MatchString(id) {
		answer.EvaluationID = id
	}
	for _, obligation := range r.Context.Obligations {
		if obligation.Type == SessionTermination {
			answer.Terminate = true
		} else {
			answer.Void = "it has the obligation " + safetext.Quote(obligation.Type) + ", which the gateway cannot fulfil"
		}
	}
	if !*r.Decision {
		return r.denial(answer), nil
	}
	permit, err := r.permit(answer.EvaluationID, digest)
	switch {
	case err != nil:
		answer.Void = err.Error()
	case answer.Void == "" && !answer.Terminate:
		answer.Permit = permit
	}
	return answer, nil
}

// orZero takes a member of another type for an absent one.
func orZero[T any](member jsontext.Value) (value T) {
	if json.Unmarshal(member, &value) != nil {
		return *new(T)
	}
	return value
}

func (r *response) denial(answer Answer) Answer {
	if reason := orZero[mission.Reason](r.Context.Reason); slices.Contains(reasons, reason) {
		answer.Reason = reason
	}
	answer.Void, answer.OwnApprovals = "", orZero[*jsontext.Value](r.Context.AccessRequest) != nil
	if answer.Retry = orZero[string](r.Context.NextAction) == "retry"; answer.Retry {
		answer.RetryAfter = time.Duration(orZero[uint32](r.Context.RetryAfter)) * time.Second
	}
	return answer
}

func (r *response) permit(id, digest string) (*Permit, error) {
	var conditions struct {
		ValidUntil      time.Time `json:"valid_until"`
		ParameterDigest *string   `json:"parameter_digest"`
		UseLimit        *int      `json:"use_limit"`
	}
	// AuthZEN itself has no conditions.
	if r.Context.Conditions == nil && r.Conditions == nil && r.Obligations == nil {
		return &Permit{}, nil
	}
	err := json.Unmarshal(r.Context.Conditions, &conditions, json.RejectUnknownMembers(true))
	switch flaw, _ := errors.AsType[*json.SemanticError](err); {
	case r.Conditions != nil || r.Obligations != nil:
		return nil, errors.New("it has conditions or obligations outside its context")
	case errors.Is(err, json.ErrUnknownName):
		return nil, fmt.Errorf("it has the condition %s, which the gateway does not know", safetext.Quote(flaw.JSONPointer.LastToken()))
	case err != nil || conditions.ValidUntil.IsZero():
		return nil, errors.New("it lacks well-formed context.conditions with a valid_until")
	case id == "":
		return nil, errors.New("it lacks a context.evaluation_id of 1 to 64 URL-safe characters")
	case conditions.ParameterDigest != nil && *conditions.ParameterDigest != digest:
		return nil, errors.New("it is for another parameter_digest")
	case conditions.UseLimit == nil:
		return &Permit{ValidUntil: conditions.ValidUntil}, nil
	case *conditions.UseLimit < 1:
		return nil, errors.New("its use_limit allows no use")
	}
	return &Permit{ValidUntil: conditions.ValidUntil, UseLimit: *conditions.UseLimit}, nil
}
