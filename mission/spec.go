// Package mission is the gateway's vocabulary: what a Mission file says, which
// grant covers a request, whether parameters keep its rules, and whether one
// Mission fits inside another. It keeps no state and uses no network.
package mission

import (
	"slices"
	"strconv"
	"time"

	"github.com/egress-pep/egress-pep/internal/visible"
)

// Spec is a parsed Mission file. It does not change after Parse.
type Spec struct {
	Goal    string `json:"goal"`
	Subject string `json:"subject,omitempty"`
	// ExpiresIn is zero when the file leaves it out; see Lifetime.
	ExpiresIn time.Duration `json:"-"`
	// Tools is nil when the file leaves it out, and empty for "tools: []".
	Tools          []string   `json:"tools,omitzero"`
	Phase          Phase      `json:"phase,omitempty"`
	AcceptTrifecta bool       `json:"accept_trifecta"`
	OnViolation    Reaction   `json:"on_violation"`
	OnTaint        Reaction   `json:"on_taint"`
	Budget         Budget     `json:"budget"`
	Delegation     Delegation `json:"delegation,omitzero"`
	Grants         []*Grant   `json:"grants"`

	// Indexes of Grants, so that a request need not scan them all.
	byHost    map[Host][]*Grant
	wildcards []*Grant
}

// Lifetime is how long the Mission lasts at most.
func (s *Spec) Lifetime() time.Duration {
	if s.ExpiresIn == 0 {
		return time.Hour
	}
	return s.ExpiresIn
}

// Reaction is what on_violation or on_taint asks for.
type Reaction string

// The reactions. Ask is for on_taint; Suspend and Revoke are for on_violation.
const (
	Deny    Reaction = "deny"
	Ask     Reaction = "ask"
	Suspend Reaction = "suspend"
	Revoke  Reaction = "revoke"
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
	// Operation is set on a grant that a profile made. All of one operation's have one Name.
	Operation *Operation `json:"operation,omitempty"`
	// Line is where the grant starts in its file.
	Line int `json:"-"`
}

// IsReadMethod reports GET and HEAD, which are reads unless they carry a body.
func IsReadMethod(method string) bool { return method == "GET" || method == "HEAD" }

func (s *Spec) index() {
	s.byHost = map[Host][]*Grant{}
	for _, grant := range s.Grants {
		if host := grant.URL.Host; host.Exact() {
			s.byHost[host.host] = append(s.byHost[host.host], grant)
		} else {
			s.wildcards = append(s.wildcards, grant)
		}
	}
}

// near yields the grants whose host pattern matches, exact ones first.
func (s *Spec) near(host Host) func(func(*Grant) bool) {
	return func(yield func(*Grant) bool) {
		for _, grants := range [][]*Grant{s.byHost[host], s.wildcards} {
			for _, grant := range grants {
				if grant.URL.Host.Matches(host) && !yield(grant) {
					return
				}
			}
		}
	}
}

// Reaches reports whether some grant covers the host on the port. Port 0 asks
// about the host alone.
func (s *Spec) Reaches(host Host, port uint16) bool {
	for grant := range s.near(host) {
		if port == 0 || port == grant.URL.Port {
			return true
		}
	}
	return false
}

// Cover returns the most specific grants for a request, in file order; there is
// more than one only on an exact tie. Its error is a *Refusal.
func (s *Spec) Cover(method string, u URL) ([]*Grant, error) {
	best := s.mostSpecific(method, u, literal)
	if len(best) == 0 {
		return nil, Refuse(OutOfAuthority, "no grant of this Mission covers %s %s%s", visible.Short(method), u.Origin, visible.Short(u.Path()))
	}
	if !u.path.ambiguous() {
		return best, nil
	}
	for _, how := range []reading{decoded, lax} {
		others := s.mostSpecific(method, u, how)
		best = slices.DeleteFunc(best, func(g *Grant) bool { return !slices.Contains(others, g) })
	}
	if len(best) == 0 {
		return nil, Refuse(OutOfAuthority, `servers read the %%2F, "\", ";" or "//" in this path in different ways, and no one grant covers them all`)
	}
	return best, nil
}

func (s *Spec) mostSpecific(method string, u URL, how reading) (best []*Grant) {
	for grant := range s.near(u.Host) {
		if !grant.URL.coversOrigin(u.Origin) || !grant.URL.coversPath(u.path, how) || !slices.Contains(grant.Methods, method) ||
			!grant.Details().covers(u.path) {
			continue
		}
		order := 1
		if len(best) > 0 {
			order = grant.URL.compareSpecificity(best[0].URL)
		}
		if order > 0 {
			best = best[:0]
		}
		if order >= 0 {
			best = append(best, grant)
		}
	}
	return best
}
