package mission

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// maxSubsetWork bounds Within, which may compare each grant with each of the
// parent's. An agent can write both files.
const maxSubsetWork = 5_000_000

// Within reports whether s may be a child of parent. Its error is a *Refusal.
//
// A child may leave out a limit, an approval or a permit that its parent sets:
// its requests also pass under the parent, so they still apply.
func (s *Spec) Within(parent *Spec) error {
	if parent.Delegation.MaxDepth == 0 || parent.Delegation.MaxChildren == 0 {
		return Refuse(DelegationNotPermitted, "the parent Mission allows no children; give it delegation: {max_depth: 1}")
	}
	if key := s.firstWiderKey(parent); key != "" {
		return Refuse(NotStrictSubset, "the child's %s goes beyond its parent's; narrow it, or leave it out", key).At(key)
	}
	if len(s.Grants)*parent.comparisonCost()+len(parent.Grants)*s.comparisonCost() > maxSubsetWork {
		return Refuse(NotStrictSubset, "the child and its parent are too large to compare; give the child fewer grants").At("grants")
	}
	for _, grant := range s.Grants {
		if grant.Details().Answer != nil {
			// It sends nothing, whatever the parent allows.
			continue
		}
		if problem := grant.whyNotWithin(parent); problem != "" {
			return Refuse(NotStrictSubset, "grant %s (line %d) %s", safetext.Quote(grant.Name), grant.Line, problem).At("grants")
		}
	}
	return nil
}

// WithinCeiling is Within for a gateway's ceiling, which takes up no level of delegation.
func (s *Spec) WithinCeiling(ceiling *Spec) error {
	asParent := *ceiling
	asParent.isCeiling = true
	asParent.Delegation = Delegation{MaxDepth: ceiling.Delegation.MaxDepth + 1, MaxChildren: max(1, ceiling.Delegation.MaxChildren)}
	err := s.Within(&asParent)
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		refusal.Detail = strings.NewReplacer("the child", "the Mission", "its parent", "the gateway's ceiling", "the parent", "the gateway's ceiling").Replace(refusal.Detail)
	}
	return err
}

// comparisonCost is roughly how many steps it takes to look at every grant once.
func (s *Spec) comparisonCost() (steps int) {
	for _, grant := range s.Grants {
		each := 1 + len(grant.URL.path.escaped)/64
		for _, pattern := range grant.Follow {
			each += maxFollowed * (1 + len(pattern.path.escaped)/64)
		}
		if grant.Params != nil {
			for name, r := range grant.Params.rules {
				if each += 1 + strings.Count(name, "."); r.oneOf != nil {
					each += len(r.oneOf.list)
				}
			}
		}
		if grant.Operation == nil && grant.Headers != nil {
			for _, listed := range grant.Headers.order {
				if each += len(listed.name); listed.rule != nil && listed.rule.oneOf != nil {
					each += len(listed.rule.oneOf.list)
				}
			}
		}
		steps += each * len(grant.Methods)
	}
	return steps
}

// firstWiderKey returns the first top-level key in which s goes beyond parent.
func (s *Spec) firstWiderKey(parent *Spec) string {
	switch {
	case s.ExpiresIn > parent.Lifetime():
		return "expires_in"
	case s.Delegation.MaxDepth >= parent.Delegation.MaxDepth:
		return "delegation.max_depth"
	case s.Delegation.MaxChildren > parent.Delegation.MaxChildren:
		return "delegation.max_children"
	case s.Budget.Writes.above(parent.Budget.Writes):
		return "budget.writes"
	case s.Budget.EgressBytes.above(parent.Budget.EgressBytes):
		return "budget.egress_bytes"
	}
	return ""
}

// above reports two limits that are both set, of which l is the larger.
func (l Limit) above(other Limit) bool { return other != Unlimited && l > other }

func bytesAbove(own, outer *Limit) bool { return own != nil && outer != nil && *own > *outer }

// whyNotWithin says why no grant of parent contains g, for each of g's methods.
func (g *Grant) whyNotWithin(parent *Spec) string {
	for _, method := range g.Methods {
		problem := fmt.Sprintf("allows %s %s, which no grant of the parent covers whole", method, g.URL)
		sameName := false
		for _, outer := range parent.Grants {
			if !slices.Contains(outer.Methods, method) || !g.URL.within(outer.URL) {
				continue
			}
			excess := g.excessOver(outer)
			// A ceiling's rules take only what the ceiling itself captured, so a Mission may capture more.
			if excess == "" && !parent.isCeiling && !g.capturesWithin(outer) {
				excess = "captures more"
			}
			if excess == "" {
				problem = ""
				break
			}
			// Of a profile's operations on one endpoint, the one with the same name is the one that was meant.
			if !sameName {
				problem, sameName = excess+" than the parent's grant "+safetext.Quote(outer.Name), outer.Name == g.Name
			}
		}
		if problem != "" {
			return problem
		}
	}
	return ""
}

func (g *Grant) excessOver(outer *Grant) string {
	switch {
	case g.Credential != "" && g.Credential != outer.Credential:
		return "has another credential"
	case g.MaxCalls.above(outer.MaxCalls):
		return "has a higher max_calls"
	case bytesAbove(g.EgressBytes, outer.EgressBytes), bytesAbove(g.Details().EntryBytes, outer.Details().EntryBytes):
		return "has a higher egress_bytes"
	case !g.headersWithin(outer):
		return "has looser headers"
	case !g.Details().fits(outer.Details()):
		return "reads requests in another way, or has a higher token budget"
	case !g.followsWithin(outer):
		return "follows redirects to other places"
	case !g.Params.within(outer.Params):
		return "has looser params"
	}
	return ""
}

// within errs towards "no" where it cannot tell, as between two patterns.
func (p *Params) within(outer *Params) bool {
	if !outer.Ruled() || !p.Ruled() {
		return !outer.Ruled()
	}
	for name, own := range p.rules {
		if !outer.Lists(name) || !own.within(outer.rules[name]) {
			return false
		}
	}
	for name, theirs := range outer.rules {
		if !p.Lists(name) && !p.mayLeaveOut(name, theirs) {
			return false
		}
	}
	return true
}

// mayLeaveOut reports whether every request that p allows also satisfies theirs, a rule
// of the parent's that p lacks.
func (p *Params) mayLeaveOut(name string, theirs *rule) bool {
	// The name still occurs, as the object that holds p's nested values.
	if !theirs.optional || (p.branches[name] && (!theirs.anyType() || theirs.maxBytes != Unlimited)) {
		return false
	}
	// Without the nested rule, p's rule for the enclosing object would allow any value there.
	return !slices.ContainsFunc(ancestors(name), func(branch string) bool { return p.foldedRules[foldCase(branch)] })
}

func (r *rule) within(outer *rule) bool {
	if (r.optional && !outer.optional) || (outer.in != 0 && !outer.in.has(r.in)) {
		return false
	}
	if r.absent || outer.absent {
		return r.absent
	}
	if outer.closed && !r.closed && r.anyType() {
		return false
	}
	fits := outer.maxBytes == Unlimited || (r.maxBytes != Unlimited && r.maxBytes <= outer.maxBytes)
	if r.oneOf != nil {
		// A literal matches its own type, the same text in a form, and a number padded with zeros.
		return !slices.ContainsFunc(r.oneOf.list, func(literal Value) bool {
			inForm := Value{Kind: Text, Text: literal.Text, Size: literal.Size}
			return outer.fault(literal) != "" || outer.fault(inForm) != "" || (!fits && literal.longestSpelling() > outer.maxBytes)
		})
	}
	return fits && outer.oneOf == nil &&
		strings.HasPrefix(r.prefix, outer.prefix) &&
		(r.inline || !outer.inline) &&
		(outer.from == "" || r.from == outer.from) &&
		(outer.domain == "" || r.domain == outer.domain || r.domain.below(outer.domain)) &&
		(outer.pattern == nil || r.patternText == outer.patternText) &&
		(outer.excluded == nil || r.excludedText == outer.excludedText) &&
		(outer.min == nil || (r.min != nil && r.min.value.Cmp(outer.min.value) >= 0)) &&
		(outer.max == nil || (r.max != nil && r.max.value.Cmp(outer.max.value) <= 0))
}
