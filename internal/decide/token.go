package decide

import (
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/mission"
)

// Placeholder is what a sandbox has in place of a secret that is in custody.
const Placeholder = "egress-pep-holds-this-secret"

// checkDroppedToken refuses a query that lost its "token". That name is as often a cursor as a
// credential, and without it the agent would get the first page for ever. It is known to be a
// credential if a profile drops it, or if it holds the sandbox's placeholder.
func checkDroppedToken(query, stripped string, grants []*mission.Grant) error {
	hasToken := func(query string) bool {
		for pair := range strings.SplitSeq(query, "&") {
			if _, value, _ := strings.Cut(pair, "="); value != "" && value != Placeholder && params.ReadsAs(params.PairName(pair), "token") {
				return true
			}
		}
		return false
	}
	drops := func(g *mission.Grant) bool { return slices.Contains(g.Details().Drop, "token") }
	if query == stripped || !hasToken(query) || hasToken(stripped) || slices.ContainsFunc(grants, drops) {
		return nil
	}
	return mission.Refuse(mission.ParameterViolation, `the query's "token" could be another account's credential, so leave it out, or have the grant list it under params`).At("params.token")
}
