package mission

import (
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/visible"
)

// Within reports whether s may be a child of parent. Its error is a *Refusal.
//
// A child may leave out a limit, an approval or a permit that its parent sets:
// its requests also pass under the parent, so they still apply.
func (s *Spec) Within(parent *Spec) error {
	if parent.Delegation.MaxDepth == 0 || parent.Delegation.MaxChildren == 0 {
		return Refuse(DelegationNotPermitted, "the parent Mission allows no children; give it delegation: {max_depth: 1}")
	}
	if key := s.wider(parent); key != "" {
		return Refuse(NotStrictSubset, "the child's %s goes beyond its parent's; narrow it, or leave it out", key).At(key)
	}
	for _, grant := range s.Grants {
		if problem := grant.misfit(parent); problem != "" {
			return Refuse(NotStrictSubset, "grant %s (line %d) %s", visible.Quote(grant.Name), grant.Line, problem).At("grants")
		}
	}
	return nil
}

// wider returns the first top-level key in which s goes beyond parent.
func (s *Spec) wider(parent *Spec) string {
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

// misfit says why no grant of parent holds g, for each of g's methods.
func (g *Grant) misfit(parent *Spec) string {
	for _, method := range g.Methods {
		problem := fmt.Sprintf("allows %s %s, which no grant of the parent covers whole", method, g.URL)
		for _, outer := range parent.Grants {
			if !slices.Contains(outer.Methods, method) || !g.URL.within(outer.URL) {
				continue
			}
			if problem = g.beyond(outer); problem == "" {
				break
			}
			problem += " than the parent's grant " + visible.Quote(outer.Name)
		}
		if problem != "" {
			return problem
		}
	}
	return ""
}

func (g *Grant) beyond(outer *Grant) string {
	switch {
	case g.Credential != "" && g.Credential != outer.Credential:
		return "has another credential"
	case g.MaxCalls.above(outer.MaxCalls):
		return "has a higher max_calls"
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
		// Left out, a nested rule would be swallowed by the rule of its object.
		if !p.Lists(name) && (!theirs.optional || p.listsAncestorOf(name)) {
			return false
		}
	}
	return true
}

func (p *Params) listsAncestorOf(name string) bool {
	return slices.ContainsFunc(p.order, func(own string) bool { return strings.HasPrefix(name, own+".") })
}

func (r *rule) within(outer *rule) bool {
	if r.optional && !outer.optional {
		return false
	}
	if r.oneOf != nil {
		return !slices.ContainsFunc(r.oneOf, func(literal Value) bool { return outer.fault(literal) != "" })
	}
	return outer.oneOf == nil &&
		strings.HasPrefix(r.prefix, outer.prefix) &&
		(outer.domain == "" || r.domain == outer.domain || r.domain.below(outer.domain)) &&
		(outer.pattern == nil || r.patternText == outer.patternText) &&
		(outer.min == nil || (r.min != nil && r.min.value.Cmp(outer.min.value) >= 0)) &&
		(outer.max == nil || (r.max != nil && r.max.value.Cmp(outer.max.value) <= 0)) &&
		(outer.maxBytes == Unlimited || (r.maxBytes != Unlimited && r.maxBytes <= outer.maxBytes))
}
