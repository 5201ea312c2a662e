package permits

import (
	"slices"

	"github.com/egress-pep/egress-pep/mission"
)

// OwnLogin reports a request that might be sent with the agent's own login.
func (c Coverage) OwnLogin() bool {
	return slices.ContainsFunc(c.roots, func(g *mission.Grant) bool { return g.Details().Login != "" })
}
