package mission

import (
	"net/netip"
	"time"
)

// State is where a Mission stands. Only Active permits anything.
type State string

// The states. All but the first two are final.
const (
	Active     State = "active"
	Suspended  State = "suspended"
	Revoked    State = "revoked"
	Expired    State = "expired"
	Completed  State = "completed"
	Superseded State = "superseded"
	Cascaded   State = "cascaded"
)

// Ended reports a state that a Mission never leaves.
func (s State) Ended() bool { return s != Active && s != Suspended }

// Record is an approved Mission as it stood when it was read.
type Record struct {
	ID    string `json:"id"`
	State State  `json:"state"`
	// Version starts at 1 and rises with each change of state.
	Version int64 `json:"version"`
	// Revision starts at 1 and rises with each addition to its grants.
	Revision      int64      `json:"revision"`
	Goal          string     `json:"goal"`
	Subject       string     `json:"subject"`
	Approver      string     `json:"approver"`
	Issuer        string     `json:"issuer"`
	AuthorityHash string     `json:"authority_hash"`
	CreatedAt     time.Time  `json:"created_at"`
	ExpiresAt     time.Time  `json:"expires_at"`
	Source        netip.Addr `json:"source,omitzero"`
	Parent        string     `json:"parent,omitempty"`
	Successor     string     `json:"successor,omitempty"`
	// Project is the folder in which `run` or `agent` started it.
	Project string `json:"project,omitempty"`
	Labels  Labels `json:"labels,omitempty"`
	// HeartbeatSeconds is set for a Mission that is revoked if it goes without a heartbeat for so long.
	HeartbeatSeconds int64 `json:"heartbeat_seconds,omitempty"`
	// EndedAt is zero for one that has not ended, or that ended under an earlier release.
	EndedAt time.Time `json:"ended_at,omitzero"`
	// Cause says who or what made the last change of state.
	Cause string `json:"cause,omitempty"`

	// Legs, Tainted and TaintedBy are shared by a Mission's whole family.
	Legs      Legs   `json:"legs"`
	Tainted   bool   `json:"tainted"`
	TaintedBy string `json:"tainted_by,omitempty"`
}
