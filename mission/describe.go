package mission

import (
	"fmt"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// Describe says in plain words what the Mission allows: for each grant, or each
// operation of a profile, a heading and its conditions. The wording may change between
// releases.
func (s *Spec) Describe() (all [][]string) {
	for rest := s.Grants; len(rest) > 0; {
		end := slices.IndexFunc(rest, func(g *Grant) bool { return g.Name != rest[0].Name || g.Revision != rest[0].Revision })
		if end < 0 {
			end = len(rest)
		}
		all, rest = append(all, describe(rest[:end])), rest[end:]
	}
	return all
}

// Describe is Spec.Describe for one grant.
func (g *Grant) Describe() []string { return describe([]*Grant{g}) }

func (g *Grant) endpoint() string {
	return fmt.Sprintf("%s %s", strings.Join(g.Methods, " or "), strings.ReplaceAll(g.URL.String(), "/{.", "/{"))
}

// describeOperation gives the profile's own words and the endpoints, but of the rules only
// the required ones that bind a value. The others can run to hundreds.
func describeOperation(grants []*Grant) []string {
	operation := grants[0].Operation
	lines := []string{grants[0].Name + ": " + safetext.Line(operation.Description)}
	for _, g := range grants {
		line := g.endpoint()
		switch {
		case g.Operation.Locked != nil:
			line += ", for what the lockfile lists"
		case g.Operation.Package != nil:
			line += ", for " + safetext.Line(g.Operation.Package.String()) + " and what it depends on"
		case g.Operation.LFSAction:
			line += ", only as an LFS batch answer directs"
		case g.Operation.Path != "":
			line += ", for the profile's paths only"
		}
		if g.Operation.Answer != nil {
			line += ", answered by the gateway, which sends nothing"
		}
		if len(grants) == 1 && g.Params.Ruled() {
			lines = append(lines, line)
			for _, name := range g.Params.order {
				if r := g.Params.rules[name]; !r.optional && !r.anyType() {
					lines = append(lines, safetext.Line(name)+" "+r.describe())
				}
			}
		} else if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	if p := grants[0].Params; p != nil && p.open != nil && len(p.open.allowed) > 0 {
		lines = append(lines, "also admits, with any content: "+strings.Join(p.open.allowed, ", "))
	}
	if operation.TokenBudget != Unlimited {
		lines = append(lines, "at most "+safetext.Count(int64(operation.TokenBudget), "token"))
	}
	return lines
}

// describe takes the grants that share a name, which is one unless a profile made them.
func describe(grants []*Grant) (lines []string) {
	g := grants[0]
	switch {
	case g.URL.Scheme == SchemeTCP:
		lines = g.describeTCP()
	case g.Operation != nil:
		lines = describeOperation(grants)
	default:
		lines = append([]string{g.Name + ": " + g.endpoint()}, g.Params.describe()...)
	}
	lines = append(lines, g.describeHeaders()...)
	lines = append(lines, describeCaptures(grants)...)
	add := func(when bool, line string) {
		if when {
			lines = append(lines, line)
		}
	}
	add(g.Revision > 0, fmt.Sprintf("added in revision %d", g.Revision))
	add(g.Credential != "", "sent with the credential "+safetext.Quote(g.Credential)+", which the agent never sees")
	follow := describeFollow(grants)
	add(follow != "", follow)
	add(g.Details().Login != "", "sent with the agent's own login, which the agent holds")
	add(g.MaxCalls != Unlimited, "at most "+safetext.Count(int64(g.MaxCalls), "call"))
	add(slices.ContainsFunc(grants, func(g *Grant) bool { return g.Details().Answer == nil }), g.describeBytes())
	add(g.AlwaysApproved, "each request waits for a person's approval")
	add(g.ApprovedAfterTaint, "once untrusted content has come in, each request waits for a person's approval")
	add(g.Presented, "each request must present a permit from the harness")
	add(g.Emits != "", "emits the work of the "+string(g.Emits)+" phase")
	return append(lines, "legs: "+g.Legs.String())
}

func describeCaptures(grants []*Grant) (lines []string) {
	for _, g := range grants {
		for _, c := range g.Capture {
			if !slices.Contains(lines, c.describe()) {
				lines = append(lines, c.describe())
			}
		}
	}
	return lines
}

// describeHeaders leaves out the names that a profile forwards, which say little to an approver.
func (g *Grant) describeHeaders() (lines []string) {
	if !g.Headers.ruled() {
		if g.Headers != nil {
			return []string{"any headers"}
		}
		return nil
	}
	for _, listed := range g.Headers.order {
		if listed.rule != nil {
			lines = append(lines, "the header "+listed.name+" "+listed.rule.describe())
		} else if g.Operation == nil {
			lines = append(lines, "the header "+listed.name+" may be anything, optional")
		}
	}
	if g.Operation == nil {
		lines = append(lines, "no other headers but the ordinary ones")
	}
	return lines
}

func (g *Grant) describeBytes() string {
	var bounds []string
	if g.EgressBytes != nil {
		bounds = append(bounds, "at most "+safetext.Count(int64(*g.EgressBytes), "byte"))
	}
	if shared := g.Details().EntryBytes; shared != nil {
		bounds = append(bounds, fmt.Sprintf("at most %s, shared within the entry %s", safetext.Count(int64(*shared), "byte"), safetext.Quote(g.Operation.Profile)))
	}
	if bounds == nil {
		return "has no bound of its own on the bytes that it sends"
	}
	return "sends " + strings.Join(bounds, ", and ")
}

func (p *Params) describe() []string {
	switch {
	case p == nil:
		return []string{"any query"}
	case p.free == freeAny:
		return []string{"any parameters, which may pick a recipient"}
	case p.free == freeContent:
		return []string{"any content, stated to pick no recipient"}
	case len(p.order) == 0:
		return []string{"no parameters"}
	}
	var lines []string
	for _, name := range p.order {
		lines = append(lines, safetext.Line(name)+" "+p.rules[name].describe())
	}
	return append(lines, "no other parameters")
}

// quoteWhole is safetext.Quote without the cut: an approver must see all of a value.
func quoteWhole(text string) string {
	return `"` + strings.ReplaceAll(safetext.Line(text), `"`, `\"`) + `"`
}

func showPattern(text string) string { return safetext.Message(strings.ReplaceAll(text, "\n", `\n`)) }

func (r *rule) describe() string {
	if r.absent {
		return "must not occur"
	}
	var parts []string
	if r.oneOf != nil {
		values := make([]string, len(r.oneOf.list))
		for i, literal := range r.oneOf.list {
			if values[i] = literal.Text; literal.Kind == String {
				values[i] = quoteWhole(literal.Text)
			}
		}
		parts = append(parts, "must be "+strings.Join(values, " or "))
	}
	if r.from != "" {
		parts = append(parts, "must be a value that was captured as "+safetext.Quote(strings.TrimPrefix(r.from, ".")))
	}
	if r.prefix != "" {
		parts = append(parts, "must start with "+quoteWhole(r.prefix))
	}
	if r.inline {
		parts = append(parts, "must be a data: URL or base64")
	}
	if r.closed {
		parts = append(parts, "may hold only the listed members")
	}
	if r.domain != "" {
		parts = append(parts, "must be one address or URL in "+string(r.domain))
	}
	if r.pattern != nil {
		parts = append(parts, "must match "+showPattern(r.patternText))
	}
	if r.excluded != nil {
		parts = append(parts, "must not contain "+showPattern(r.excludedText))
	}
	if r.min != nil {
		parts = append(parts, "must be at least "+r.min.text)
	}
	if r.max != nil {
		parts = append(parts, "must be at most "+r.max.text)
	}
	if r.content {
		parts = append(parts, "is content that picks no recipient")
	} else if r.anyType() && !r.closed {
		parts = append(parts, "may be anything")
	}
	if r.maxBytes != Unlimited {
		parts = append(parts, "up to "+safetext.Count(int64(r.maxBytes), "byte"))
	}
	if r.in != 0 {
		parts = append(parts, "in the "+r.in.String())
	}
	if r.optional {
		parts = append(parts, "optional")
	}
	return strings.Join(parts, ", ")
}
