package mission

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

const (
	maxAllowedMembers = 64
	// typePrefix starts an entry of allow_members that names a type of block or item.
	typePrefix = "type="
)

var memberName = lazy.Regexp(`^[A-Za-z][A-Za-z0-9_]{0,63}$`)

// newMembers is how a Mission may extend the rules of a profile's grant, for an API that
// gains members faster than the profile does. What it allows becomes ordinary rules.
type newMembers struct {
	// never matches the names that cannot be allowed, as looseName spells them.
	never *regexp.Regexp
	// types names the rules that list the types of block or item.
	types []string
	// allowed is the Mission's allow_members.
	allowed []string
}

// looseName gives one spelling to a name's snake_case and camelCase forms, which some APIs take alike.
func looseName(name string) string { return foldCase(strings.ReplaceAll(name, "_", "")) }

// readNewMembers reads a grant's new_members, with the allow_members that the registry put there.
func (p *Params) readNewMembers(n yamlfile.Node, patterns *regexps) error {
	m := &newMembers{}
	err := n.Decode(yamlfile.Fields{
		"never":         yamlfile.Into(&m.never, yamlfile.Parsed(patterns.compile)),
		"types":         yamlfile.ListInto(&m.types, yamlfile.Node.Text),
		"allow_members": yamlfile.ListInto(&m.allowed, yamlfile.Node.Text),
	})
	switch {
	case err != nil:
		return err
	case m.never == nil || !p.Ruled() || slices.ContainsFunc(m.types, func(name string) bool { return !p.Lists(name) || p.rules[name].oneOf == nil }):
		return n.Fail("it does not fit the grant", "give it never, give the grant rules under params, and name only one_of rules under types")
	case len(m.allowed) > maxAllowedMembers:
		return n.Fail("allow_members has more than 64 names", "list fewer")
	}
	p.open = m
	for _, entry := range m.allowed {
		if err := p.allowMember(entry); err != nil {
			return n.Wrap(err)
		}
	}
	return nil
}

func (p *Params) allowMember(entry string) error {
	name, isType := strings.CutPrefix(entry, typePrefix)
	if own := p.rules[name]; !isType && own != nil && own.anyType() && !own.absent && memberName().MatchString(name) {
		// A later release of the profile may list what a Mission once had to allow.
		return nil
	}
	if why := p.whyNot(name, isType); why != "" {
		return fmt.Errorf("%s cannot be admitted, since %s; remove it from allow_members", safetext.Quote(entry), why)
	}
	if !isType {
		p.add(name, &rule{maxBytes: Unlimited, content: true, optional: true})
		return nil
	}
	for _, place := range p.open.types {
		r := p.rules[place]
		r.oneOf = newLiterals(append(r.oneOf.list, Value{Kind: String, Text: name, Size: len(name)}))
	}
	return nil
}

// whyNot says why a member or a type cannot be allowed, or "" if it can.
func (p *Params) whyNot(name string, isType bool) string {
	switch {
	case !memberName().MatchString(name):
		return "it is neither a top-level member's name nor type=NAME"
	case isType && len(p.open.types) == 0:
		return "this API has no types of block"
	case p.open.never.MatchString(looseName(name)):
		return "it could let the service reach another host, keep data, or get round the profile's rules"
	case !isType && slices.ContainsFunc(p.order, func(listed string) bool {
		top, _, _ := strings.Cut(listed, ".")
		return looseName(top) == looseName(name)
	}):
		return "the profile has a rule of its own for it"
	}
	return ""
}

// allowHint returns the sentence that tells how to allow a refused member or type, or "" if that cannot be done.
func (p *Params) allowHint(name string, isType bool) string {
	if p.open == nil || p.whyNot(name, isType) != "" {
		return ""
	}
	if isType {
		name = typePrefix + name
	}
	return fmt.Sprintf("if it is harmless, the user can admit it with this line in the profile's entry of the Mission: `allow_members: [%s]`",
		strings.Join(append(slices.Clone(p.open.allowed), name), ", "))
}

func (p *Params) unlisted(name string) error {
	refusal := violation(safetext.Name(name), "is not listed in the grant")
	if allowHint := p.allowHint(safetext.Name(name), false); allowHint != "" {
		refusal.Detail += "; " + allowHint
	}
	return refusal
}

// ruleViolation is the refusal of a value that breaks its rule. The hint goes in Quote, because it
// repeats the request's type, which is a value and must stay out of the log.
func (p *Params) ruleViolation(name string, v Value, fault string) error {
	refusal := violation(name, fault)
	if p.open != nil && v.Kind == String && slices.Contains(p.open.types, name) {
		refusal.Quote = p.allowHint(v.Text, true)
	}
	return refusal
}
