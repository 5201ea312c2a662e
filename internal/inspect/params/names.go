package params

import (
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

var (
	// IIS also decodes %u.
	percentEscape = lazy.Regexp(`%(?:[uU]00)?[0-9A-Fa-f]{2}|\+`)
	phpUnderscore = strings.NewReplacer(".", "_", " ", "_", "[", "_")
)

// PairName returns the name of a query's "name=value". A broken escape stays as it is, as on most servers.
func PairName(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	if decoded, err := url.QueryUnescape(name); err == nil {
		return decoded
	}
	return percentEscape().ReplaceAllStringFunc(name, func(escape string) string {
		if escape != "+" {
			escape = "%" + escape[len(escape)-2:]
		}
		decoded, _ := url.QueryUnescape(escape) // the pattern matches only sound escapes
		return decoded
	})
}

// Readings returns the top-level names, in lower case, that lenient servers make of a name in a
// query or form. Between them, they ignore case, skip whatever cannot start a name, and stop at a
// bracket or a NUL. PHP reads a dot, a space or an unclosed bracket as an underscore.
func Readings(name string) []string {
	name = strings.TrimLeftFunc(strings.ToLower(strings.ToUpper(name)), func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '.'
	})
	name, _, _ = strings.Cut(name, "\x00")
	base := name
	if end := strings.IndexAny(name, "[]"); end >= 0 {
		base = name[:end]
	}
	if strings.Contains(name[len(base):], "]") {
		name = base
	}
	return []string{phpUnderscore.Replace(strings.TrimSpace(base)), phpUnderscore.Replace(name)}
}

// ReadsAs reports whether some server takes the name for the guarded one.
func ReadsAs(name, guarded string) bool {
	return name == guarded || slices.Contains(Readings(name), phpUnderscore.Replace(strings.ToLower(guarded)))
}

// OverridesMethod reports a name by which a query or form chooses another method than the request's own.
func OverridesMethod(name string) bool {
	return slices.ContainsFunc(Readings(name), func(reading string) bool {
		return reading == "_method" || reading == "_httpmethod" || reading == "x-http-method-override"
	})
}
