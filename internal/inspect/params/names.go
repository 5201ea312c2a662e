package params

import (
	"net/url"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

var (
	percentEscape = lazy.Regexp(`%[0-9A-Fa-f]{2}|\+`)
	phpUnderscore = strings.NewReplacer(".", "_", " ", "_", "[", "_")
)

// PairName returns the name of a query's "name=value". A broken escape stays as it is, as on most servers.
func PairName(pair string) string {
	name, _, _ := strings.Cut(pair, "=")
	if decoded, err := url.QueryUnescape(name); err == nil {
		return decoded
	}
	return percentEscape().ReplaceAllStringFunc(name, func(escape string) string {
		decoded, _ := url.QueryUnescape(escape) // the pattern matches only sound escapes
		return decoded
	})
}

// Readings returns the top-level names, in lower case, that lenient servers make of a name in a
// query or form. Rack and qs skip brackets around it. PHP skips leading spaces, stops at a NUL,
// and reads a dot, a space or an unclosed bracket as an underscore. ASP.NET ignores case.
func Readings(name string) []string {
	name, _, _ = strings.Cut(strings.ToLower(strings.ToUpper(name)), "\x00")
	name = strings.TrimLeft(name, "[] \t\r\n")
	base := name
	if end := strings.IndexAny(name, "[]"); end >= 0 {
		base = name[:end]
	}
	return []string{phpUnderscore.Replace(strings.TrimSpace(base)), phpUnderscore.Replace(name)}
}

// ReadsAs reports whether some server takes the name for the guarded one.
func ReadsAs(name, guarded string) bool {
	return name == guarded || slices.Contains(Readings(name), phpUnderscore.Replace(strings.ToLower(guarded)))
}
