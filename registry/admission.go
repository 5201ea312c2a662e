package registry

import (
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

// Candidate is what admission looks at.
type Candidate struct {
	Tools []string `json:"tools"`
	// Grants holds the legs that come through the gateway, by where they come from.
	Grants         []GrantLegs `json:"grants"`
	AcceptTrifecta bool        `json:"accept_trifecta"`
}

// GrantLegs is a grant's name and legs.
type GrantLegs struct {
	Name string       `json:"name"`
	Legs mission.Legs `json:"legs"`
}

// HeldOut is a tool that the first check did not count.
type HeldOut struct {
	Tool string `json:"tool"`
	// Reason is "outer-envelope" or "undeclared-tool".
	Reason string `json:"reason"`
}

// The checks that a Manifest can report as failed.
const (
	checkTools    = "tools"
	checkAccept   = "accept_trifecta"
	checkEmission = "phase_emit"
)

// Manifest records one passage through the gate. Its Triggered is the union of
// the Evaluated tools; Legs also counts held-out tools and grants.
type Manifest struct {
	Candidate
	Verdict
	Evaluated   []string     `json:"evaluated"`
	HeldOut     []HeldOut    `json:"held_out"`
	Legs        mission.Legs `json:"legs"`
	FailedCheck string       `json:"failed_check,omitempty"`
}

// Admit runs both checks: the declared tools alone must not hold all three
// legs, and everything together may only if the approver accepted it.
func (m *Matrix) Admit(c Candidate, mode Mode) Manifest {
	manifest := Manifest{Candidate: c, Evaluated: []string{}, HeldOut: []HeldOut{}}
	for _, name := range c.Tools {
		switch {
		case strings.HasPrefix(name, "adapter."):
			manifest.HeldOut = append(manifest.HeldOut, HeldOut{name, "outer-envelope"})
		case m.Lookup(name).Source == sourceDefault:
			manifest.HeldOut = append(manifest.HeldOut, HeldOut{name, "undeclared-tool"})
		default:
			manifest.Evaluated = append(manifest.Evaluated, name)
		}
	}
	whole := m.Check(c.Tools, mode)
	manifest.Verdict, manifest.Legs = m.Check(manifest.Evaluated, mode), whole.Triggered
	manifest.UnknownTools = whole.UnknownTools
	for _, grant := range c.Grants {
		manifest.Legs |= grant.Legs
	}
	switch {
	case manifest.Triggered == mission.Trifecta:
		manifest.FailedCheck = checkTools
	case manifest.Legs == mission.Trifecta && !c.AcceptTrifecta:
		manifest.FailedCheck, manifest.OffendingTools = checkAccept, m.carriers(c.Tools)
		manifest.Allowed, manifest.Reason = mode.apply("lethal trifecta across tools and grants, not accepted")
	}
	return manifest
}

// AdmitEmission gates a request that emits one phase's work under a Mission of
// another. No mode relaxes it.
func (m *Matrix) AdmitEmission(phase, emits mission.Phase) Manifest {
	manifest := m.Admit(Candidate{Tools: []string{"phase_emit:" + string(emits)}, Grants: []GrantLegs{}}, Enforce)
	if phase != emits {
		manifest.Allowed, manifest.FailedCheck = false, checkEmission
		manifest.Reason = fmt.Sprintf("the request emits for the %s phase, and this Mission is in the %s phase", emits, phase)
	}
	return manifest
}

// Advice says which tool or grant brings which leg, and what to change. It is
// empty when neither check failed.
func (m *Matrix) Advice(manifest Manifest) string {
	switch manifest.FailedCheck {
	case checkTools:
		return "the Mission's tools alone hold all three legs of the lethal trifecta:\n" +
			m.legTable(manifest.Evaluated, nil) +
			"Remove the tools that bring external_comm, and grant their destinations instead, where the gateway binds them. " +
			"accept_trifecta does not override this."
	case checkAccept:
		return "the Mission's tools and grants together hold all three legs of the lethal trifecta:\n" +
			m.legTable(manifest.Tools, manifest.Grants) +
			"Drop a leg (tools: [] if the agent sees no private files, or legs: on a grant), " +
			"or accept the risk with accept_trifecta: true in the root Mission."
	}
	return ""
}

func (m *Matrix) legTable(tools []string, grants []GrantLegs) string {
	const mostListed = 8
	var table strings.Builder
	for _, leg := range []mission.Legs{mission.PrivateData, mission.UntrustedInput, mission.ExternalComm} {
		var bringers []string
		for _, name := range tools {
			if tool := m.Lookup(name); tool.Legs.Has(leg) && tool.Source == sourceDefault {
				bringers = append(bringers, "tool "+safetext.Line(name)+" (undeclared)")
			} else if tool.Legs.Has(leg) {
				bringers = append(bringers, "tool "+safetext.Line(name))
			}
		}
		for _, grant := range grants {
			if grant.Legs.Has(leg) {
				bringers = append(bringers, "grant "+grant.Name)
			}
		}
		if more := len(bringers) - mostListed; more > 0 {
			bringers = append(slices.Clip(bringers[:mostListed]), fmt.Sprintf("and %d more", more))
		}
		fmt.Fprintf(&table, "  %-16s %s\n", leg, strings.Join(bringers, ", "))
	}
	return table.String()
}

// Replay judges a recorded candidate under Enforce, with today's rows. heldOutOnly
// is set when its chain holds the trifecta only through held-out tools.
func (m *Matrix) Replay(c Candidate) (verdict Verdict, heldOutOnly bool) {
	whole := m.Admit(c, Enforce)
	declared := c
	declared.Tools = whole.Evaluated
	if without := m.Admit(declared, Enforce); !without.Allowed {
		return without.Verdict, false
	}
	if chain := m.Check(c.Tools, Enforce); !chain.Allowed {
		return chain, true
	}
	return whole.Verdict, !whole.Allowed
}
