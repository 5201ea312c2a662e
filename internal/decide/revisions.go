package decide

import (
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/mission"
)

// pickOfRevisions is pick for a Mission that may have been added to. The file's grants decide each
// request that they are for, so an added URL overrides none of their rules. A profile's operations share
// URLs, and each has rules of its own, so an added one counts as it would in the file. An added grant either
// takes a request or does not, so it makes no violation of what was only ungranted before.
func pickOfRevisions(candidates []*mission.Grant, request inspect.Request, check func(*attempt) error) (chosen *attempt, contenders []*attempt) {
	var added []*mission.Grant
	if at := slices.IndexFunc(candidates, func(g *mission.Grant) bool { return g.Revision > 0 }); at >= 0 {
		candidates, added = candidates[:at], slices.Clone(candidates[at:])
	}
	if len(candidates) > 0 {
		chosen, contenders = pick(candidates, request, check)
		refusal := asRefusal(chosen.err)
		byProfile := refusal != nil && chosen.Grant.Operation != nil
		if byProfile && !chosen.isExpected() {
			// GraphQL's wire format says that a call is another operation's. So may a read's query, as before git pushes.
			hasWire := chosen.Grant.Details().Wire != nil
			chosen.ungranted = (hasWire && refusal.Reason == mission.OutOfAuthority) || (!hasWire && !request.IsWrite() && refusal.Reason == mission.ParameterViolation)
		}
		added = slices.DeleteFunc(added, func(g *mission.Grant) bool {
			// A package's grant has the lockfile's rules, and also reads the answer for more dependencies.
			isSameGrant := chosen.err == nil && chosen.Grant.Details().Locked != nil && g.Details().Package != nil && g.Name == chosen.Grant.Name
			return !isSameGrant && (!byProfile || g.Operation == nil)
		})
	}
	if len(added) == 0 {
		return chosen, contenders
	}
	other, otherContenders := pick(added, request, check)
	switch {
	case asRefusal(other.err) == nil:
		return other, otherContenders
	case chosen != nil:
		return chosen, contenders
	}
	other.err, other.ungranted = mission.Refuse(mission.OutOfAuthority, "no grant of this Mission covers %s %s%s as it was sent",
		safetext.Short(request.Method), request.URL.Origin, safetext.Short(request.URL.Path())), true
	return other, nil
}
