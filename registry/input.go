package registry

import (
	"errors"
	"maps"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/subst"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// inputType is a value of an input's type key.
type inputType struct {
	kind subst.Kind
	// matches is the pattern of an input that has none of its own.
	matches *form
	// bare is set if a value, standing alone, is not a string. It must then fit matches.
	bare bool
}

var plainInput, anyInput = newForm(`[A-Za-z0-9._/:@-]+`), newForm(`.+`)

var inputTypes = map[string]inputType{
	"text":        {matches: plainInput},
	"number":      {matches: newForm(`-?(0|[1-9][0-9]*)(\.[0-9]+)?`), bare: true},
	"boolean":     {matches: newForm(`true|false`), bare: true},
	"path":        {kind: subst.Path, matches: plainInput},
	"go_module":   {kind: subst.Path, matches: plainInput},
	"host":        {kind: subst.Host, matches: anyInput},
	"url":         {kind: subst.Address, matches: anyInput},
	"url_pattern": {kind: subst.Wildcard, matches: anyInput},
}

// check fails at n unless every value has the input's form. It quotes none, since a URL may hold a password.
func (in *input) check(values []string, n yamlfile.Node) error {
	const problem = "the value does not have the expected form"
	if !in.matches.all(values...) || slices.ContainsFunc(values, func(value string) bool { return len(value) > maxInputBytes }) {
		return n.Fail(problem, "it must match "+in.matches.text+": "+in.description)
	}
	t := inputTypes[in.typeName]
	if (t.bare && !t.matches.all(values...)) || slices.ContainsFunc(values, func(value string) bool { return !t.kind.Accepts(value) }) {
		return n.Fail(problem, "it must be a plain "+in.typeName+": "+in.description)
	}
	return nil
}

// form is a pattern for a whole value. It is compiled on first use.
type form struct {
	text     string
	compiled func() (*regexp.Regexp, error)
}

func newForm(text string) *form {
	return &form{text, sync.OnceValues(func() (*regexp.Regexp, error) { return regexp.Compile(`\A(?:` + text + `)\z`) })}
}

var readForm = yamlfile.Parsed(func(text string) (*form, error) {
	if _, err := syntax.Parse(text, syntax.Perl); err != nil {
		return nil, errors.New("not a pattern; write RE2, in single quotes")
	}
	return newForm(text), nil
})

func (f *form) all(values ...string) bool {
	compiled, err := f.compiled()
	return err == nil && !slices.ContainsFunc(values, func(value string) bool { return !compiled.MatchString(value) })
}

// part is what ${input.part} gives: for each value of the input, one of typeName, or none.
type part struct {
	typeName string
	of       func(value string) (string, bool)
}

func always(typeName string, of func(string) string) part {
	return part{typeName, func(value string) (string, bool) { return of(value), true }}
}

var capital = lazy.Regexp(`[A-Z]`)

// typeParts has the parts of each type, and of each kind of lockfile.
var typeParts = map[string]map[string]part{
	"path": {"segment": always("text", func(path string) string { return path })},
	"go_module": {"escaped": always("path", func(module string) string {
		return strings.ToLower(capital().ReplaceAllString(strings.TrimSuffix(module, "/"), "!$0"))
	})},
	"url": {
		"origin": always("url", func(url string) string { origin, _ := cutOrigin(url); return origin }),
		"path": {"path", func(url string) (string, bool) {
			path, err := urlPath(url)
			return strings.TrimSuffix(path, "/"), err == nil
		}},
		"parent": always("url", func(url string) string {
			origin, path := cutOrigin(strings.TrimSuffix(url, "/"))
			return origin + path[:strings.LastIndex(path, "/")]
		}),
		"exact": always(exactURL, func(url string) string { origin, path := cutOrigin(url); return origin + path }),
	},
	"pypi": {"build_tools": {"text", func(entry string) (string, bool) { return entry, strings.HasSuffix(entry, "@whl") }}},
}

// exactURL is the type of a URL that keeps its final slash. No input has it.
const exactURL = "exact url"

// cutOrigin splits a URL before its path, which is at least "/".
func cutOrigin(url string) (origin, path string) {
	scheme, rest, _ := strings.Cut(url, "://")
	host, path, _ := strings.Cut(rest, "/")
	return scheme + "://" + host, "/" + path
}

// parts adds the named groups of the input's pattern to the parts of its type.
func (in *input) parts() map[string]part {
	all := map[string]part{}
	maps.Copy(all, typeParts[in.typeName])
	maps.Copy(all, typeParts[in.lockfile])
	if in.matches == nil {
		return all
	}
	compiled, err := in.matches.compiled()
	for i := 0; err == nil && i <= compiled.NumSubexp(); i++ {
		if name := compiled.SubexpNames()[i]; name != "" {
			all[name] = part{"text", func(value string) (string, bool) {
				if groups := compiled.FindStringSubmatch(value); groups != nil {
					return groups[i], true
				}
				return "", false
			}}
		}
	}
	return all
}

// valueOf returns an input's value as a profile sees it. A URL loses its final slash, so that a path can follow it.
func valueOf(typeName, value string) scalar {
	t := inputTypes[typeName]
	piece := subst.Piece{Kind: t.kind, Text: value}
	switch typeName {
	case "url":
		piece.Text = strings.TrimSuffix(value, "/")
	case exactURL:
		piece.Kind = subst.Address
	}
	return scalar{text: subst.Text{piece}, bare: t.bare, given: value}
}
