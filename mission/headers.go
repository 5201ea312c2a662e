package mission

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// These bound the ordinary headers that a grant does not list, so that they are no place for a message.
const (
	maxOrdinaryHeaderBytes = 2 << 10
	maxOrdinaryBytes       = 4 << 10
)

// Headers is what a grant says of a request's headers. The zero value allows the ordinary ones alone.
type Headers struct {
	any bool
	// listed is keyed by foldHeader of a name, or of a prefix with its final "*".
	listed map[string]*listedHeader
	order  []*listedHeader
}

type listedHeader struct {
	name string
	// rule is nil for a header that is listed by name alone.
	rule *rule
}

// MarshalJSON writes "any", or each name with its rule.
func (h *Headers) MarshalJSON() ([]byte, error) {
	if h.any {
		return json.Marshal(freeAny)
	}
	rules := map[string]*rule{}
	for _, listed := range h.order {
		rules[listed.name] = listed.rule
	}
	return json.Marshal(rules)
}

func (h *Headers) ruled() bool { return h != nil && !h.any }

// Lists reports whether the header is listed, by its name or by a prefix.
func (h *Headers) Lists(name string) bool { return h.find(name) != nil }

// find returns the entry for a name, or for the longest prefix of it. A prefix never covers a
// header that picks a destination: that must be listed by name.
func (h *Headers) find(name string) *listedHeader {
	if !h.ruled() || len(h.listed) == 0 {
		return nil
	}
	folded := foldHeader(name)
	if listed := h.listed[folded]; listed != nil {
		return listed
	}
	for end := min(len(folded), maxHeaderName); end > 0; end-- {
		if folded[end-1] != '-' {
			continue
		}
		if listed := h.listed[folded[:end]+"*"]; listed != nil && kindOf(name) != destinationHeader {
			return listed
		}
	}
	return nil
}

// ForwardedHeaders returns the headers or trailers that a request keeps under the grant, before
// CheckHeaders judges them. A profile's grant keeps those that are listed or ordinary. Any other
// grant loses only its telemetry, and only where it has rules or version 2's defaults.
func (g *Grant) ForwardedHeaders(fields map[string][]string) map[string][]string {
	if !g.restrictsHeaders(true) {
		return fields
	}
	// A client that signs its own requests to AWS signs its telemetry too.
	signed := slices.ContainsFunc(fields["Authorization"], func(value string) bool { return strings.Contains(value, "SignedHeaders=") })
	fields = maps.Clone(fields)
	maps.DeleteFunc(fields, func(name string, _ []string) bool {
		kind := kindOf(name)
		return kind != ordinaryHeader && g.Headers.find(name) == nil && (g.Operation != nil || (kind == telemetryHeader && !signed))
	})
	if agent := fields["User-Agent"]; len(agent) > 0 && g.Details().ShortUserAgent {
		product, _, _ := strings.Cut(agent[0], " ")
		fields["User-Agent"] = []string{product}
	}
	return fields
}

func (g *Grant) restrictsHeaders(write bool) bool {
	return g.Headers.ruled() || (g.Headers == nil && g.Version == 2 && write)
}

// CheckHeaders tests a request's headers and trailers against the grant. Its error is a *Refusal.
func (g *Grant) CheckHeaders(header, trailer map[string][]string, write bool) error {
	if !g.restrictsHeaders(write) {
		return nil
	}
	ordinaryBytes := 0
	for _, fields := range []map[string][]string{header, trailer} {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			size := len(strings.Join(fields[name], ", "))
			switch listed, kind := g.Headers.find(name), kindOf(name); {
			case listed != nil:
				if fault := listed.fault(fields[name]); fault != "" {
					return headerViolation(name, fault)
				}
			case kind == ordinaryHeader || kind == telemetryHeader:
				// Telemetry is still there if it is signed, or if the root Mission forwards it.
				if ordinaryBytes += size; size > maxOrdinaryHeaderBytes || ordinaryBytes > maxOrdinaryBytes {
					return headerViolation(name, "is too long: without a rule, a header may take 2 KiB, and all such headers 4 KiB")
				}
			case g.Operation == nil:
				// A child's profile cannot drop what the root Mission forwards, and so leaves it to the root.
				return headerViolation(name, "is not listed in the grant, so leave it out, or have the user add it under headers")
			}
		}
	}
	return g.Headers.require(header)
}

func (l *listedHeader) fault(values []string) string {
	for i := 0; l.rule != nil && i < len(values); i++ {
		if fault := l.rule.fault(textValue(values[i])); fault != "" {
			return fault
		}
	}
	return ""
}

func textValue(text string) Value { return Value{Kind: Text, Text: text, Size: len(text)} }

// require takes only a header's own spelling for it, since most servers ignore the others.
func (h *Headers) require(header map[string][]string) error {
	for i := 0; h != nil && i < len(h.order); i++ {
		if listed := h.order[i]; listed.required() && len(header[listed.name]) == 0 {
			return headerViolation(listed.name, "is missing")
		}
	}
	return nil
}

func (l *listedHeader) required() bool { return l.rule != nil && !l.rule.optional }

func headerViolation(name, fault string) *Refusal {
	name = safetext.Name(name)
	return Refuse(ParameterViolation, "the header %s %s", safetext.Quote(name), fault).At("headers." + safetext.Short(name))
}

// UnnamedHeaders returns the headers or trailers that could pick a recipient whom the approver did
// not name. Each is a parameter called "header:NAME", which is how a user vouches for its value.
func (g *Grant) UnnamedHeaders(fields map[string][]string) (unnamed []Param) {
	for name, values := range fields {
		kind := kindOf(name)
		isUnnamed := kind == destinationHeader
		if listed := g.Headers.find(name); listed != nil && listed.rule != nil {
			isUnnamed = kind != ordinaryHeader && !listed.rule.namesRecipient()
		}
		for i := 0; isUnnamed && i < len(values); i++ {
			unnamed = append(unnamed, Param{"header:" + name, textValue(values[i])})
		}
	}
	slices.SortStableFunc(unnamed, func(a, b Param) int { return strings.Compare(a.Name, b.Name) })
	return unnamed
}

// headersWithin compares only what a child states. If it leaves headers out, or has them from a
// profile, its requests still pass under the parent's.
func (g *Grant) headersWithin(outer *Grant) bool {
	writes := slices.ContainsFunc(g.Methods, func(method string) bool { return !IsReadMethod(method) })
	if g.Headers == nil || g.Operation != nil || !outer.restrictsHeaders(writes) {
		return true
	}
	return !g.Headers.any && !slices.ContainsFunc(g.Headers.order, func(own *listedHeader) bool {
		theirs := outer.Headers.find(own.name)
		if theirs == nil {
			return kindOf(own.name) != ordinaryHeader && (own.rule == nil || !own.rule.absent)
		}
		return theirs.rule != nil && (own.rule == nil || !own.rule.within(theirs.rule))
	})
}

// HasOpenRule reports a rule for a parameter or header that allows values which the approver did not name.
func (g *Grant) HasOpenRule() bool {
	isOpen := func(r *rule) bool { return r != nil && !r.absent && !r.namesRecipient() }
	return (g.Params != nil && slices.ContainsFunc(g.Params.order, func(name string) bool { return isOpen(g.Params.rules[name]) })) ||
		(g.Headers != nil && slices.ContainsFunc(g.Headers.order, func(l *listedHeader) bool {
			return kindOf(l.name) != ordinaryHeader && (isOpen(l.rule) || (l.rule == nil && kindOf(l.name) == destinationHeader))
		}))
}
