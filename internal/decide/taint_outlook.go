package decide

import (
	"slices"

	"github.com/egress-pep/egress-pep/mission"
)

// WaitsAfterTaint reports whether a root grant leaves the destination of its reads or its writes
// open, so that checkTaint asks for a person unless the user has vouched for it. family has the
// legs of the whole Mission.
func WaitsAfterTaint(g *mission.Grant, family mission.Legs) (ofReads, ofWrites bool) {
	if !g.Legs.Has(mission.ExternalComm) {
		return false, false
	}
	reads := slices.ContainsFunc(g.Methods, mission.IsReadMethod)
	if g.Operation != nil {
		reads = !g.Operation.Write
	}
	named := namesURL(g) && (g.Params.Content() || g.Params.Ruled()) && (g.Operation != nil || !g.HasOpenRule())
	return reads && family.Has(mission.PrivateData) && !g.URL.Host.Exact(), writes(g) && !named
}

// UnreliableUses returns the places where a root grant's write takes captured values that may need a person after taint.
func UnreliableUses(spec *mission.Spec, g *mission.Grant) []mission.Reference {
	return slices.DeleteFunc(g.Uses(), func(use mission.Reference) bool {
		return use.Named || !writes(g) || !g.Legs.Has(mission.ExternalComm) ||
			!slices.ContainsFunc(spec.Captures(g.FullName(use.From)), func(c mission.Capture) bool { return !c.Reliable() })
	})
}

// Planters returns the grants under which an agent might put a value where a reliable capture finds it: on
// the same service, a write that leaves some text open, or any request with a parameter of the captured name.
// What the service assigns can be planted only in the second way.
func Planters(spec *mission.Spec, c mission.Capture) (planters []*mission.Grant) {
	for _, g := range spec.Grants {
		sameService := g.URL.Host.Within(c.Grant.URL.Host) || c.Grant.URL.Host.Within(g.URL.Host) || (g.Credential != "" && g.Credential == c.Grant.Credential)
		byName := len(c.Keys) > 0 && g.Params.Ruled() && g.LeavesOpen(c.Keys[len(c.Keys)-1])
		if c.Reliable() && sameService && g.Details().Answer == nil && (byName || (writes(g) && !c.Trusted && g.LeavesOpen(""))) {
			planters = append(planters, g)
		}
	}
	return planters
}

func writes(g *mission.Grant) bool {
	if g.Operation != nil {
		return g.Operation.Write
	}
	return slices.ContainsFunc(g.Methods, func(method string) bool { return !mission.IsReadMethod(method) })
}
