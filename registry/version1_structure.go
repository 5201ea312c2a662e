package registry

import (
	"cmp"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"unicode"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// inputsAddStructure reports whether YAML read any of an input as syntax. It renders the grants
// again with the inputs masked, so that only the template's own text can be syntax. Both
// renderings must then give the same document. The masked one is used for nothing else.
func (t *templated) inputsAddStructure(u *use, operation string, grants yamlfile.Node, parsed bool) bool {
	var masked yamlfile.Node
	rendered, err := t.render(u, t.grants, maskedFunctions, templateValues(u, operation, mask))
	if err == nil {
		// Masked text is longer, so it gets the larger limit.
		masked, err = yamlfile.ParseCompiled(u.file, []byte(rendered))
	}
	if !parsed {
		// If neither parses, or the grants are too long, the parser's own error is the one to show.
		return err == nil && len(unmask(rendered)) <= yamlfile.MaxBytes
	}
	return err != nil || !sameDocument(grants.Detached(), masked.Detached())
}

// sameDocument ignores the amount of white space in a value, which YAML trims and folds.
func sameDocument(a, b *yaml.Node) bool {
	return a.Kind == b.Kind && a.Style&yaml.TaggedStyle == b.Style&yaml.TaggedStyle && isMerge(a) == isMerge(b) &&
		slices.Equal(strings.Fields(unmask(a.Value)), strings.Fields(unmask(b.Value))) &&
		slices.EqualFunc(a.Content, b.Content, sameDocument)
}

func isMerge(n *yaml.Node) bool { return n.Value == "<<" && n.Style == 0 }

// maskPlane is where Unicode's private plane 15 starts. YAML has no syntax there, nor anywhere above plane 0.
const maskPlane, planeSize = 0xF0000, 0x10000

// mask moves every character but letters and digits to the private plane.
func mask(text string) string {
	return strings.Map(func(r rune) rune {
		if r >= planeSize || unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return r + maskPlane
	}, text)
}

func unmask(text string) string { return strings.Map(unmaskRune, text) }

func unmaskRune(r rune) rune {
	if r >= maskPlane && r < maskPlane+planeSize {
		return r - maskPlane
	}
	return r
}

// maskedFunctions make a template take the same course with masked inputs as with real
// ones. Each sees through the mask, and leaves it on what it returns. A mistake here can
// refuse an honest input, but cannot let one through, unless it takes a mask off.
var maskedFunctions = template.FuncMap{
	"json":      maskedJSON,
	"regexp":    escaper(func(values ...any) string { return regexp.QuoteMeta(fmt.Sprint(values...)) }),
	"urlPath":   remasked(urlPath),
	"urlOrigin": remasked(urlOrigin),
	"urlquery":  escaper(template.URLQueryEscaper),
	"js":        func(values ...any) string { return escapeMasked(fmt.Sprint(values...), template.JSEscapeString) },
	"html":      escaper(template.HTMLEscaper),
	"split":     maskedSplit,
	"replace":   func(text, old, with string) string { return strings.Join(maskedSplit(text, old), with) },
	"hasPrefix": func(text, prefix string) bool { return strings.HasPrefix(unmask(text), unmask(prefix)) },
	"hasSuffix": func(text, suffix string) bool { return strings.HasSuffix(unmask(text), unmask(suffix)) },
	"trimPrefix": func(text, prefix string) string {
		return text[maskedOffset(text, len(unmask(text))-len(strings.TrimPrefix(unmask(text), unmask(prefix)))):]
	},
	"trimSuffix": func(text, suffix string) string {
		return text[:maskedOffset(text, len(strings.TrimSuffix(unmask(text), unmask(suffix))))]
	},
	"len":   func(value any) int { return reflect.ValueOf(unmaskValue(value)).Len() },
	"slice": maskedSlice,
	"index": maskedIndex,
	"eq": func(a any, others ...any) bool {
		return slices.ContainsFunc(others, func(b any) bool { return compareMasked(a, b) == 0 })
	},
	"ne": func(a, b any) bool { return compareMasked(a, b) != 0 },
	"lt": func(a, b any) bool { return compareMasked(a, b) < 0 },
	"le": func(a, b any) bool { return compareMasked(a, b) <= 0 },
	"gt": func(a, b any) bool { return compareMasked(a, b) > 0 },
	"ge": func(a, b any) bool { return compareMasked(a, b) >= 0 },
}

func unmaskValue(value any) any {
	if text, isText := value.(string); isText {
		return unmask(text)
	}
	return value
}

func escaper(escape func(...any) string) func(...any) string {
	return func(values ...any) string { return mask(escape(mapped(values, unmaskValue)...)) }
}

func remasked(convert func(string) (string, error)) func(string) (string, error) {
	return func(text string) (string, error) {
		converted, err := convert(unmask(text))
		return mask(converted), err
	}
}

func maskedJSON(value any) (string, error) {
	encoded, err := toJSON(value)
	return escapeMasked(encoded, func(character string) string {
		quoted, _ := toJSON(character) // a string always encodes
		return quoted[1 : len(quoted)-1]
	}), err
}

// escapeMasked writes the backslash escape of each masked character that has one. YAML reads those in double quotes.
func escapeMasked(text string, escape func(string) string) string {
	var out strings.Builder
	for _, r := range text {
		if original := unmaskRune(r); original != r && strings.HasPrefix(escape(string(original)), `\`) {
			out.WriteString(escape(string(original)))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// maskedOffset returns where, in masked text, the real text's byte at offset is.
func maskedOffset(text string, offset int) int {
	for i, r := range text {
		if offset <= 0 {
			return i
		}
		offset -= utf8.RuneLen(unmaskRune(r))
	}
	return len(text)
}

func maskedSplit(text, separator string) []string {
	separator = unmask(separator)
	return mapped(strings.Split(unmask(text), separator), func(part string) string {
		part, text = text[:maskedOffset(text, len(part))], text[maskedOffset(text, len(part)+len(separator)):]
		return part
	})
}

// The real rendering has succeeded, so the functions below get arguments that the built-in ones take.

func maskedSlice(textOrList any, bounds ...int) any {
	value := reflect.ValueOf(textOrList)
	if value.Kind() == reflect.String {
		bounds = mapped(bounds, func(offset int) int { return maskedOffset(value.String(), offset) })
	}
	limits := []int{0, value.Len()}
	copy(limits, bounds)
	return value.Slice(limits[0], limits[1]).Interface()
}

func maskedIndex(value any, keys ...any) any {
	for _, key := range keys {
		if values, isRoot := value.(map[string]any); isRoot {
			value = values[unmask(fmt.Sprint(key))]
		} else {
			value = reflect.ValueOf(unmaskValue(value)).Index(int(number(key))).Interface()
		}
	}
	return value
}

func compareMasked(a, b any) int {
	if reflect.ValueOf(a).CanConvert(reflect.TypeFor[float64]()) {
		return cmp.Compare(number(a), number(b))
	}
	return strings.Compare(unmask(fmt.Sprint(a)), unmask(fmt.Sprint(b)))
}

func number(value any) float64 {
	return reflect.ValueOf(value).Convert(reflect.TypeFor[float64]()).Float()
}
