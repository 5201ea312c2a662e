package mission

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// maxCapturedBytes is the length of the longest value that is captured.
const maxCapturedBytes = 4 << 10

// Reference is a value of a request that passes only if it has been captured.
type Reference struct {
	// Parameter is a parameter's name, "header:NAME", or "url:NAME" for a segment.
	Parameter string
	// From is the capture's name, as the grant spells it.
	From string
	// Text is the value, as Value.Captured spells it.
	Text string
	// Named is set if the rule keeps the value from picking a recipient, wherever it came from.
	Named bool
}

// Captured returns the one spelling under which a string or a number is captured. The number 7,
// the string "7" and the 7 of a query are one value, since APIs take an id in any of those forms.
func (v Value) Captured() (text string, ok bool) {
	if v.Kind == Number && plainDecimal().MatchString(v.Text) {
		return trimFraction(v.Text), true
	}
	return v.Text, v.isText() && v.Text != "" && len(v.Text) <= maxCapturedBytes && utf8.ValidString(v.Text)
}

func (r *rule) reference(parameter string, v Value) Reference {
	text, _ := v.Captured() // rule.fault has checked it
	return Reference{Parameter: parameter, From: r.from, Text: text, Named: r.oneOf != nil || r.content}
}

// Describe names the part of a request that has the value.
func (r Reference) Describe() string { return DescribeParameter(r.Parameter) }

// DescribeParameter puts a parameter's name, "header:NAME" or "url:NAME" into words.
func DescribeParameter(name string) string {
	if header, isHeader := strings.CutPrefix(name, "header:"); isHeader {
		return "the header " + safetext.Quote(safetext.Name(header))
	}
	if segment, isSegment := strings.CutPrefix(name, "url:"); isSegment {
		return "the URL's segment {" + safetext.Name(segment) + "}"
	}
	return "the parameter " + safetext.Quote(safetext.Name(name))
}

// Violation returns the refusal of the value, for the given fault.
func (r Reference) Violation(fault string) *Refusal {
	constraint := "params." + r.Parameter
	if header, isHeader := strings.CutPrefix(r.Parameter, "header:"); isHeader {
		constraint = "headers." + header
	} else if strings.HasPrefix(r.Parameter, "url:") {
		constraint = "url"
	}
	return Refuse(ParameterViolation, "%s %s", r.Describe(), fault).At(safetext.Short(constraint))
}

// Uses returns a Reference without Text for each place where the grant takes captured values.
func (g *Grant) Uses() (uses []Reference) {
	for _, name := range g.URL.placeholders {
		if name != "" {
			uses = append(uses, segmentReference(name, ""))
		}
	}
	for i := 0; g.Params != nil && i < len(g.Params.order); i++ {
		if name := g.Params.order[i]; g.Params.rules[name].from != "" {
			uses = append(uses, g.Params.rules[name].reference(name, Value{}))
		}
	}
	for i := 0; g.Headers != nil && i < len(g.Headers.order); i++ {
		if listed := g.Headers.order[i]; listed.rule != nil && listed.rule.from != "" {
			uses = append(uses, listed.rule.reference("header:"+listed.name, Value{}))
		}
	}
	return uses
}

func segmentReference(name, text string) Reference {
	return Reference{Parameter: "url:" + strings.TrimPrefix(name, "."), From: name, Text: text}
}

// HeadReferences returns those of the URL, the headers and the trailers of a request that the grant covers.
func (g *Grant) HeadReferences(u URL, header, trailer map[string][]string) (references []Reference) {
	// Servers split some paths in different ways, and each must find a captured value.
	for how := reading(0); g.URL.placeholders != nil && how < readings; how++ {
		for at, name := range g.URL.placeholdersAt(how) {
			if r := segmentReference(name, u.path.segments[how][at]); !slices.Contains(references, r) {
				references = append(references, r)
			}
		}
	}
	if !g.Headers.ruled() || !slices.ContainsFunc(g.Headers.order, func(l *listedHeader) bool { return l.rule != nil && l.rule.from != "" }) {
		return references
	}
	for _, fields := range []map[string][]string{header, trailer} {
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			listed := g.Headers.find(name)
			for i := 0; listed != nil && listed.rule != nil && listed.rule.from != "" && i < len(fields[name]); i++ {
				references = append(references, listed.rule.reference("header:"+name, textValue(fields[name][i])))
			}
		}
	}
	return references
}
