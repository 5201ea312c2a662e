package mission

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"unicode"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

type freedom string

const (
	freeAny     freedom = "any"
	freeContent freedom = "content"
)

// Params is what a grant says of a request's parameters. The zero value allows
// none.
type Params struct {
	free  freedom
	rules map[string]*rule
	order []string
	// branches holds "a" and "a.b" when there is a rule for "a.b.c".
	branches map[string]bool
	// required holds the names that are not optional, under each of their
	// branches and under "".
	required map[string][]string
	// The names of rules and of branches, passed through foldCase.
	foldedRules, foldedBranches map[string]bool
	// open is set when a Mission may allow more than the profile lists.
	open *newMembers
}

func newParams() *Params {
	return &Params{
		rules: map[string]*rule{}, branches: map[string]bool{}, required: map[string][]string{},
		foldedRules: map[string]bool{}, foldedBranches: map[string]bool{},
	}
}

// add indexes a rule, so that checking a value costs the same however many there are.
func (p *Params) add(name string, r *rule) {
	p.rules[name], p.order = r, append(p.order, name)
	p.foldedRules[foldCase(name)] = true
	above := ancestors(name)
	for _, branch := range above {
		p.branches[branch], p.foldedBranches[foldCase(branch)] = true, true
	}
	if !r.optional {
		for _, branch := range append(above, "") {
			p.required[branch] = append(p.required[branch], name)
		}
	}
}

// ancestors returns "a" and "a.b" for "a.b.c".
func ancestors(name string) (above []string) {
	for i := range len(name) {
		if name[i] == '.' {
			above = append(above, name[:i])
		}
	}
	return above
}

// foldCase gives one spelling to the names that a case-insensitive decoder confuses.
func foldCase(name string) string {
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, name)
}

// Ruled reports whether a request must be parsed and passed to Check.
func (p *Params) Ruled() bool { return p != nil && p.free == "" }

// Content reports "params: content": free, and picking no recipient.
func (p *Params) Content() bool { return p != nil && p.free == freeContent }

// Lists reports whether there is a rule for the name.
func (p *Params) Lists(name string) bool { return p != nil && p.rules[name] != nil }

// Binds reports a rule for the name that limits its value, and does not take it for content.
func (p *Params) Binds(name string) bool {
	return p.Lists(name) && !p.rules[name].content && !p.rules[name].anyType()
}

// MarshalJSON writes what the Mission file's params key would hold.
func (p *Params) MarshalJSON() ([]byte, error) {
	if p.free != "" {
		return json.Marshal(p.free)
	}
	return json.Marshal(p.rules)
}

// Check tests a request's parameters against the rules. It returns those that passed
// as one of a set of values, and so could pick a recipient that the approver did
// not name. Its error is a *Refusal. It takes them all for the body's: Grant.CheckParams
// tells the query's apart. It knows of no captured value, and so refuses any under a from rule.
func (p *Params) Check(params []Param) (unnamed []Param, err error) {
	passed, err := p.check(params, 0, inQuery|inBody)
	if err == nil && len(passed.References) > 0 {
		return nil, passed.References[0].Violation("must be a captured value")
	}
	return passed.Unnamed, err
}

// Passed has the parameters that keep their rules, and about which more must be decided.
type Passed struct {
	// Unnamed could pick a recipient that the approver did not name.
	Unnamed    []Param
	References []Reference
}

// CheckParams is Params.Check for a whole request, whose first fromQuery parameters are the query's.
func (g *Grant) CheckParams(params []Param, fromQuery int, hasBody bool) (Passed, error) {
	// A server that reads the body would not see a value in the query, and would use its default.
	if g.Version == 2 && hasBody {
		return g.Params.check(params, fromQuery, inBody)
	}
	return g.Params.check(params, fromQuery, inQuery|inBody)
}

func (p *Params) check(params []Param, fromQuery int, usual place) (Passed, error) {
	c := checker{Params: p, usual: usual, at: inQuery}
	seen := map[string]bool{}
	var seenInQuery map[string]bool
	for i, param := range params {
		if i == fromQuery {
			c.at = inBody
		}
		// Each element of an array must be complete on its own, with the query.
		if element := param.Value.Element; element == 1 && seenInQuery == nil {
			seenInQuery = maps.Clone(seen)
		} else if element > 1 && i > 0 && element != params[i-1].Value.Element {
			if err := c.requireUnder("", seen); err != nil {
				return Passed{}, err
			}
			clear(seen)
			maps.Copy(seen, seenInQuery)
		}
		if err := c.visit(param.Name, param.Value, nil, seen); err != nil {
			return Passed{}, err
		}
	}
	return c.passed, c.requireUnder("", seen)
}

type checker struct {
	*Params
	// at is where the value at hand came from, and usual where it may if its rule does not say.
	at, usual place
	passed    Passed
}

// visit checks one value. cover is the rule of an enclosing object that was
// allowed whole, if there is one.
func (c *checker) visit(name string, v Value, cover *rule, seen map[string]bool) error {
	own := c.rules[name]
	if own == nil && !c.branches[name] {
		if folded := foldCase(name); cover == nil || c.foldedRules[folded] || c.foldedBranches[folded] {
			return c.unlisted(name)
		}
		return nil
	}
	if own != nil && !own.absent && !cmp.Or(own.in, c.usual).has(c.at) {
		return violation(name, fmt.Sprintf("is in the %s, and its rule takes it only in the %s", c.at, cmp.Or(own.in, c.usual)))
	}
	if v.Kind == List {
		return c.visitList(name, v, cover, seen)
	}
	if own != nil {
		if fault := own.fault(v); fault != "" {
			return c.ruleViolation(name, v, fault)
		}
		if !own.namesRecipient() {
			c.passed.Unnamed = append(c.passed.Unnamed, Param{name, v})
		}
		if own.from != "" {
			c.passed.References = append(c.passed.References, own.reference(name, v))
		}
		if cover = own; !own.optional {
			seen[name] = true
		}
	} else if v.Kind != Object {
		return violation(name, "is not an object")
	}
	closed := own != nil && own.closed
	if closed {
		cover = nil
	} else if !c.branches[name] {
		return nil
	}
	for _, member := range v.Members {
		if closed && c.branches[name+".*"] {
			member.Name = "*"
		}
		if strings.Contains(member.Name, ".") {
			return violation(name, "has a key with a dot, which could pass for a nested value")
		}
		if err := c.visit(name+"."+member.Name, member.Value, cover, seen); err != nil {
			return err
		}
	}
	return nil
}

func (c *checker) visitList(name string, list Value, cover *rule, seen map[string]bool) error {
	if len(list.Items) == 0 {
		if own := c.rules[name]; own != nil && !own.optional {
			return violation(name, "is an empty list")
		}
		return c.requireUnder(name, nil)
	}
	requires := c.required[name] != nil
	for _, item := range list.Items {
		// Each element must be complete on its own.
		inItem := seen
		if requires {
			inItem = map[string]bool{}
		}
		if err := c.visit(name, item, cover, inItem); err != nil {
			return err
		}
		if requires {
			if err := c.requireUnder(name, inItem); err != nil {
				return err
			}
			maps.Copy(seen, inItem)
		}
	}
	return nil
}

func (c *checker) requireUnder(branch string, seen map[string]bool) error {
	for _, name := range c.required[branch] {
		if !seen[name] {
			return violation(name, "is missing")
		}
	}
	return nil
}

func violation(name, fault string) *Refusal {
	return Refuse(ParameterViolation, "parameter %s %s", safetext.Quote(name), fault).At("params." + safetext.Short(name))
}
