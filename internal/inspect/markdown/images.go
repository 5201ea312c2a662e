package markdown

import (
	"strings"
	"unicode"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

// maxLabelBytes is how far the end of an image's label is looked for.
const maxLabelBytes = 1000

var (
	definition = lazy.Regexp(`\[([^\[\]]*)\]:`)
	// hidesBracket finds the start of whatever can keep a bracket from counting: code, an
	// escape, HTML, mathematics, a bare URL and a link's destination.
	hidesBracket = lazy.Regexp("[`\\\\<$]|://|www\\.|\\]\\(")
)

// definitions has the labels that a text could define, in a form that is the same for any
// two that a parser takes for equal.
type definitions struct {
	some bool
	keys map[string]bool
}

// anyLabel is the key of a label beyond ASCII, where parsers fold case in different ways.
const anyLabel = "*"

func definitionsIn(source string) definitions {
	d := definitions{some: strings.Contains(source, "]:"), keys: map[string]bool{}}
	for _, match := range definition().FindAllStringSubmatch(source, -1) {
		d.keys[labelKey(match[1])] = true
	}
	return d
}

func labelKey(label string) string {
	if strings.ContainsFunc(label, func(r rune) bool { return r > unicode.MaxASCII }) {
		return anyLabel
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, label)
}

func (d definitions) mayDefine(label string) bool {
	key := labelKey(label)
	return d.some && (key == anyLabel || d.keys[key] || d.keys[anyLabel])
}

// mayHaveImage reports a "![" that some parser could complete to an image.
func mayHaveImage(prose string, defined definitions) bool {
	for rest := range strings.SplitSeq(prose, "\n\n") {
		// Distances from the paragraph's end stay right as rest gets shorter.
		lastLink := len(rest) - strings.LastIndex(rest, "](")
		for {
			var opens bool
			if _, rest, opens = strings.Cut(rest, "!["); !opens {
				break
			}
			label, after, certain := cutLabel(rest)
			if !certain && (defined.some || lastLink <= len(rest)) {
				return true
			}
			if certain && (strings.HasPrefix(after, "(") || (defined.some && strings.HasPrefix(after, "[")) || defined.mayDefine(label)) {
				return true
			}
		}
	}
	return false
}

// cutLabel splits the text after a "[" at its "]", if all parsers agree on which that is.
func cutLabel(text string) (label, after string, certain bool) {
	depth := 1
	for i := range min(len(text), maxLabelBytes) {
		switch text[i] {
		case '[':
			depth++
		case ']':
			if depth--; depth == 0 {
				return text[:i], text[i+1:], !hidesBracket().MatchString(text[:i])
			}
		}
	}
	return "", "", false
}
