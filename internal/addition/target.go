// Package addition turns what a person allows a running Mission into grants, and finds the
// narrowest such thing that would let an ungranted request through. It does no I/O.
package addition

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/mod/module"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

// Target is what is allowed. Exactly one of Grant, Operation and Package is set. It is stored as JSON.
type Target struct {
	Grant *Grant `json:"grant,omitempty"`
	// Operation is ENTRY.NAME, and With has inputs in place of the entry's own.
	Operation string            `json:"operation,omitempty"`
	With      map[string]string `json:"with,omitempty"`
	Package   *mission.Package  `json:"package,omitempty"`
}

// Grant has the keys of a grant in a Mission file.
type Grant struct {
	Name        string          `json:"name,omitempty"`
	URL         string          `json:"url"`
	Methods     []string        `json:"methods,omitempty"`
	Credential  string          `json:"credential,omitempty"`
	Params      json.RawMessage `json:"params,omitempty"`
	Headers     json.RawMessage `json:"headers,omitempty"`
	EgressBytes int64           `json:"egress_bytes,omitempty"`
}

var anything = json.RawMessage(`"any"`)

var (
	packageText = lazy.Regexp(`^([A-Za-z][\w-]{0,63}):(@?[A-Za-z0-9_][\w./!~-]{0,255})(?:(?:@|==)(v?[0-9][\w.!+-]{0,127}))?$`)
	hostAndPort = lazy.Regexp(`^[\w-]+:[0-9]+(/|$)`)
	// hostStart keeps a mistyped operation or a bare package's name from being taken for a host.
	hostStart = lazy.Regexp(`^(\[|[^/:]+:[0-9]|[^/:]+\.[A-Za-z0-9-]+(/|$))`)
	// A client's name is as good as its profile's.
	profileOf = map[string]string{"go": "gomod", "pip": "pypi"}
)

// Parse reads a URL, ENTRY.OPERATION or ENTRY:PACKAGE. isEntry says whether a name is that of a
// profile or an entry, which tells an operation from a host. The last three are for a URL, but for with.
func Parse(text string, isEntry func(string) bool, with map[string]string, methods []string, credential string) (t Target, err error) {
	entry, _, hasDot := strings.Cut(text, ".")
	switch found := packageText().FindStringSubmatch(text); {
	case found != nil && !hostAndPort().MatchString(text):
		t.Package = &mission.Package{Entry: cmp.Or(profileOf[found[1]], found[1]), Name: found[2], Version: found[3]}
		if t.Package.Entry == "gomod" && !strings.Contains(text, "!") {
			t.Package.Name, err = module.EscapePath(t.Package.Name)
		}
	case hasDot && isEntry(entry) && !strings.Contains(text, "/") && !slices.Contains([]string{"com", "org", "io", "ai", "net"}, text[strings.LastIndex(text, ".")+1:]):
		t.Operation, t.With = text, with
	default:
		t.Grant, err = parseURL(text, methods, credential)
	}
	switch {
	case err != nil:
		return t, fmt.Errorf("%s is not a URL, an operation such as github.read_ci, or a package such as npm:left-pad: %w", safetext.Quote(text), err)
	case t.Grant == nil && (len(methods) > 0 || credential != ""):
		return t, errors.New("a method or a credential goes with a URL, since a profile has its own; leave it out")
	case t.Operation == "" && len(with) > 0:
		return t, errors.New("inputs go with a profile's operation, such as github.comment; leave them out")
	}
	return t, nil
}

func parseURL(text string, methods []string, credential string) (*Grant, error) {
	if !strings.Contains(text, "://") {
		if !hostStart().MatchString(text) {
			return nil, errors.New("a host like that needs its https://")
		}
		text = "https://" + text
	}
	pattern, err := mission.ParsePattern(text)
	g := &Grant{URL: pattern.String(), Credential: credential}
	for _, method := range methods {
		if method = strings.ToUpper(method); !mission.IsReadMethod(method) {
			g.Params, g.Headers = anything, anything
		}
		g.Methods = append(g.Methods, method)
	}
	if err == nil {
		_, err = g.parse("check")
	}
	return g, err
}

func (g Grant) parse(name string) ([]*mission.Grant, error) {
	g.Name = name
	file, err := json.Marshal(struct {
		Version int   `json:"version"`
		Grants  Grant `json:"grants"`
	}{2, g})
	if err != nil {
		return nil, err
	}
	spec, err := mission.Parse("the grant", file)
	if err != nil {
		return nil, err
	}
	return spec.Grants, nil
}

// Words returns the arguments with which `allow` gives the target, less any values that it binds.
func (t Target) Words() (words []string) {
	switch {
	case t.Package != nil:
		return []string{t.Package.String()}
	case t.Grant == nil:
		words = []string{t.Operation}
		for _, name := range slices.Sorted(maps.Keys(t.With)) {
			words = append(words, "--with", name+"="+t.With[name])
		}
		return words
	}
	words = []string{t.Grant.URL}
	if t.Grant.Params != nil && slices.ContainsFunc(t.Grant.Methods, func(method string) bool { return !mission.IsReadMethod(method) }) {
		words = append(words, "-X", strings.Join(t.Grant.Methods, ","))
	}
	if t.Grant.Credential != "" {
		words = append(words, "--credential", t.Grant.Credential)
	}
	return words
}

// Equal compares all that two targets allow.
func (t Target) Equal(other Target) bool { return reflect.DeepEqual(t, other) }

var plainWord = lazy.Regexp(`^[\w@%+=:,./-]+$`)

// Command returns a line for a shell, in which an agent's words stay words.
func Command(words []string) string {
	line := "egress-pep allow"
	for _, word := range words {
		if word = safetext.Line(word); !plainWord().MatchString(word) {
			word = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
		}
		line += " " + word
	}
	return line
}
