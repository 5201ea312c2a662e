// Package mission is the gateway's vocabulary: what a Mission file says, which
// grant covers a request, whether parameters satisfy its rules, and whether one
// Mission fits inside another. It keeps no state and uses no network.
package mission

import (
	"strconv"
	"time"
)

// Spec is a parsed Mission file. It does not change after Parse.
type Spec struct {
	// Version is 2 for a file of that version. It is 0 for version 1, whose JSON and hash have no such member.
	Version int    `json:"version,omitempty"`
	Goal    string `json:"goal"`
	Subject string `json:"subject,omitempty"`
	// ExpiresIn is zero when the file leaves it out; see Lifetime.
	ExpiresIn time.Duration `json:"-"`
	// Tools is nil when the file leaves it out, and empty for "tools: []".
	Tools          []string `json:"tools,omitzero"`
	Phase          Phase    `json:"phase,omitempty"`
	AcceptTrifecta bool     `json:"accept_trifecta"`
	OnViolation    Reaction `json:"on_violation"`
	OnTaint        Reaction `json:"on_taint"`
	// OnUngranted is empty when a version 1 file leaves it out. A child then does as its parent does.
	OnUngranted Reaction   `json:"on_ungranted,omitempty"`
	Budget      Budget     `json:"budget"`
	Delegation  Delegation `json:"delegation,omitzero"`
	// Files is nil when the file leaves it out; see FilesUnderRun.
	Files  *Files   `json:"files,omitempty"`
	Grants []*Grant `json:"grants"`

	// additions counts the calls of Revise and ReviseFor that led to this Spec.
	additions int64
	// byHost indexes Grants, so that a request need not scan them all.
	byHost map[HostPattern]*hostIndex
	// captures has the grants' captures, by their full names.
	captures         map[string][]Capture
	reliesOnCaptures bool
	// isCeiling is set on the stand-in for a parent that WithinCeiling makes.
	isCeiling bool
	// refusing lists the endpoints for which a profile only says how to present a refusal.
	// They allow nothing.
	refusing []*Grant
}

// Lifetime is how long the Mission lasts at most.
func (s *Spec) Lifetime() time.Duration {
	if s.ExpiresIn == 0 {
		return time.Hour
	}
	return s.ExpiresIn
}

// Reaction is what on_violation, on_taint or on_ungranted asks for.
type Reaction string

// The reactions. Ask is for on_taint; Suspend and Revoke are for on_violation; RefuseEarly,
// Explain and Ask are for on_ungranted.
const (
	Deny    Reaction = "deny"
	Ask     Reaction = "ask"
	Suspend Reaction = "suspend"
	Revoke  Reaction = "revoke"

	RefuseEarly Reaction = "refuse"
	Explain     Reaction = "explain"
)

// Phase is a stage of a pipeline: research, plan, implement or verify.
type Phase string

// Limit is the most that may be used of something. Zero allows none.
type Limit int64

// Unlimited is a limit that the file did not set.
const Unlimited Limit = -1

// MarshalJSON writes null for Unlimited.
func (l Limit) MarshalJSON() ([]byte, error) {
	if l == Unlimited {
		return []byte("null"), nil
	}
	return strconv.AppendInt(nil, int64(l), 10), nil
}

// Budget bounds what a Mission and its descendants send.
type Budget struct {
	Writes      Limit `json:"writes"`
	EgressBytes Limit `json:"egress_bytes"`
	// Names and NameBytes bound the distinct hosts reached under wildcards.
	Names     Limit `json:"names"`
	NameBytes Limit `json:"name_bytes"`
}

// Delegation bounds a Mission's children. The zero value allows none.
type Delegation struct {
	MaxDepth    int64 `json:"max_depth"`
	MaxChildren int64 `json:"max_children"`
}

// MethodWebSocket stands for a WebSocket handshake in a grant's methods.
const MethodWebSocket = "WEBSOCKET"

// Grant is one thing that a Mission allows.
type Grant struct {
	Name       string   `json:"name"`
	URL        Pattern  `json:"url"`
	Methods    []string `json:"methods"`
	Legs       Legs     `json:"legs"`
	Credential string   `json:"credential,omitempty"`
	// Params is nil on a read grant whose query is free.
	Params         *Params `json:"params,omitempty"`
	MaxCalls       Limit   `json:"max_calls"`
	AlwaysApproved bool    `json:"requires_action_approval,omitempty"`
	Presented      bool    `json:"requires_presented_permit,omitempty"`
	Emits          Phase   `json:"emits,omitempty"`
	// ApprovedAfterTaint is approval: tainted.
	ApprovedAfterTaint bool      `json:"requires_approval_after_taint,omitempty"`
	Capture            []Capture `json:"capture,omitempty"`
	// Headers is nil when the file leaves it out, and Version then decides.
	Headers *Headers `json:"headers,omitempty"`
	// EgressBytes bounds what is sent under the grant. It is nil if nothing does.
	EgressBytes *Limit `json:"egress_bytes,omitempty"`
	// Version is 2 if that version's defaults apply to the grant's parameters and headers, and otherwise 0.
	Version int `json:"version,omitempty"`
	// Follow holds where the grant's redirects may lead.
	Follow []Pattern `json:"follow,omitempty"`
	// Operation is set on a grant that a profile made. All of one operation's have one Name.
	Operation *Operation `json:"operation,omitempty"`
	// Revision is that of the Mission which added the grant, or 0 for one of its file.
	Revision int64 `json:"revision,omitempty"`
	// Line is where the grant starts in its file.
	Line int `json:"-"`
}

// IsReadMethod reports GET and HEAD, which are reads unless they carry a body.
func IsReadMethod(method string) bool { return method == "GET" || method == "HEAD" }
