package decide

import (
	"slices"

	"github.com/egress-pep/egress-pep/mission"
)

// WaitsAfterTaint reports whether a root grant leaves the destination of its reads or its writes
// open, so that checkTaint asks for a person unless the user has vouched for it. family has the
// legs of the whole Mission.
func WaitsAfterTaint(g *mission.Grant, family mission.Legs) (reads, writes bool) {
	if !g.Legs.Has(mission.ExternalComm) {
		return false, false
	}
	reads = slices.ContainsFunc(g.Methods, mission.IsReadMethod)
	writes = slices.ContainsFunc(g.Methods, func(method string) bool { return !mission.IsReadMethod(method) })
	if g.Operation != nil {
		reads, writes = !g.Operation.Write, g.Operation.Write
	}
	named := namesURL(g) && (g.Params.Content() || g.Params.Ruled()) && (g.Operation != nil || !g.HasOpenRule())
	return reads && family.Has(mission.PrivateData) && !g.URL.Host.Exact(), writes && !named
}
