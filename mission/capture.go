package mission

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/textproto"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

const maxCaptures = 32

// A name that starts with a dot is a profile's own, and gets the name of the Mission's entry before it.
// So two entries of one profile share no values, and a Mission can use them but not add to them.
var (
	captureName   = lazy.Regexp(`^\.?[A-Za-z]\w{0,63}$`)
	referenceName = lazy.Regexp(`^([\w-]{0,64}\.)?[A-Za-z]\w{0,63}$`)
	pathKey       = lazy.Regexp(`(\\.|[^.\\])+`)
	// foreignPath finds the habits of JSONPath, JSON Pointer and jq, and a list that lacks its brackets.
	foreignPath = lazy.Regexp(`^\$\.|^/|(^|\.)0(\.|$)|, `)
	capturePath = lazy.Regexp(`^(\\\.|[^.\\\[\]])+(\.(\\\.|[^.\\\[\]])+){0,15}$`)
)

// Capture keeps values from a grant's responses, for rules that have its name under from.
type Capture struct {
	Name string `json:"name"`
	Path string `json:"path"`
	// Trusted says that the service assigns the values, whatever the grant's legs.
	Trusted bool `json:"trusted,omitempty"`

	// Header is set if the values are a header's. Otherwise Keys lead to them, and "*" is any key.
	Header string   `json:"-"`
	Keys   []string `json:"-"`
	// Source identifies the capture and the requests that feed it. A later Mission of the family
	// keeps the values of a source only if it has that source too.
	Source string `json:"-"`
	Grant  *Grant `json:"-"`
}

// Reliable reports whether its values name a destination after taint.
func (c Capture) Reliable() bool { return c.Trusted || !c.Grant.Legs.Has(UntrustedInput) }

// FullName returns a capture's name as the whole Mission knows it.
func (g *Grant) FullName(name string) string {
	if strings.HasPrefix(name, ".") {
		return g.Details().Profile + name
	}
	return name
}

// Captures returns those that fill a name. Only a root Mission's count.
func (s *Spec) Captures(fullName string) []Capture { return s.captures[fullName] }

// CapturesFrom reports whether some grant for the host has a capture.
func (s *Spec) CapturesFrom(host Host) bool {
	for found := range s.matchingHosts(host) {
		if found.captures {
			return true
		}
	}
	return false
}

// ReliesOnCaptures reports whether a captured value can spare some write its approval, now or under a
// successor. The gateway must then know which values the agent sent before they were captured.
func (s *Spec) ReliesOnCaptures() bool { return s.reliesOnCaptures }

func (s *Spec) indexCaptures() {
	s.captures, s.reliesOnCaptures = nil, false
	for _, grant := range s.Grants {
		for _, c := range grant.Capture {
			if s.captures == nil {
				s.captures = map[string][]Capture{}
			}
			name := grant.FullName(c.Name)
			s.captures[name], s.byHost[grant.URL.Host].captures = append(s.captures[name], c), true
			s.reliesOnCaptures = s.reliesOnCaptures || (name == c.Name && c.Reliable())
		}
	}
	for i := 0; s.captures != nil && i < len(s.Grants); i++ {
		grant := s.Grants[i]
		s.reliesOnCaptures = s.reliesOnCaptures || slices.ContainsFunc(grant.Uses(), func(use Reference) bool {
			return !use.Named && slices.ContainsFunc(s.captures[grant.FullName(use.From)], Capture.Reliable)
		})
	}
}

// CheckCaptures finds a name that a root Mission uses and never fills. A profile's own may
// be filled by an operation that is added later. file is for the error.
func (s *Spec) CheckCaptures(file string) error {
	for _, grant := range s.Grants {
		for _, use := range grant.Uses() {
			if s.captures[use.From] != nil || (strings.HasPrefix(use.From, ".") && grant.Operation != nil) {
				continue
			}
			remedy := fmt.Sprintf("add `capture: {%s: PATH}` to the grant whose response has the value", use.From)
			if len(s.captures) > 0 {
				remedy = yamlfile.Suggest(use.From, slices.Sorted(maps.Keys(s.captures))) + ", or " + remedy
			}
			return &yamlfile.Error{File: file, Line: grant.Line, Key: use.Parameter, Problem: "no grant captures " + safetext.Quote(use.From), Remedy: remedy}
		}
	}
	return nil
}

// readCaptures reads a mapping from names to a path, to {path, trusted}, or to a list of those.
func (g *Grant) readCaptures(n yamlfile.Node) error {
	if !n.IsMapping() {
		return n.Fail("expected names with paths", "write it as {contacts: results.email}")
	}
	entries, err := n.Entries()
	for i := 0; err == nil && i < len(entries); i++ {
		name, paths := entries[i].Name, entries[i].Value
		if !captureName().MatchString(name) || (name[0] == '.' && g.Operation == nil) {
			return paths.Fail("not a name for captured values", "use up to 64 letters, digits and _, starting with a letter")
		}
		if name == "trusted" || name == ".trusted" {
			return paths.Fail("trusted belongs to one capture", "write it as {ticket: {path: id, trusted: true}}")
		}
		before := len(g.Capture)
		if err = paths.Each(func(n yamlfile.Node) error { return g.readCapture(name, n) }); err == nil && len(g.Capture) == before {
			return paths.Fail("has no path", "give one, such as results.email")
		}
	}
	if len(g.Capture) > maxCaptures {
		return n.Fail("more than 32 paths", "list fewer")
	}
	return err
}

func (g *Grant) readCapture(name string, n yamlfile.Node) (err error) {
	c := Capture{Name: name, Grant: g}
	if n.IsMapping() {
		err = n.Decode(yamlfile.Fields{"path": yamlfile.Into(&c.Path, yamlfile.Node.Text), "trusted": yamlfile.Into(&c.Trusted, yamlfile.Node.Bool)})
	} else {
		c.Path, err = n.Text()
	}
	if err == nil {
		err = n.Wrap(c.parsePath())
	}
	g.Capture = append(g.Capture, c)
	return err
}

func (c *Capture) parsePath() error {
	header, isHeader := strings.CutPrefix(strings.ToLower(c.Path), "header:")
	switch header = strings.TrimSpace(header); {
	case c.Path == "":
		return errors.New("there is no path; give one, such as results.email")
	case isHeader && (!headerName().MatchString(header) || strings.HasSuffix(header, "*")):
		return fmt.Errorf("%s is not a header's name; write one such as header:Location", safetext.Quote(header))
	case isHeader:
		c.Header = textproto.CanonicalMIMEHeaderKey(header)
	case c.Path == ".":
	case !capturePath().MatchString(c.Path) || foreignPath().MatchString(c.Path) || c.Path != safetext.OneLine(safetext.Clip(c.Path)):
		return fmt.Errorf("%s is not a path; write up to 16 keys with dots between them, such as results.email, which goes through every list by itself", safetext.Quote(c.Path))
	default:
		for _, key := range pathKey().FindAllString(c.Path, -1) {
			c.Keys = append(c.Keys, strings.ReplaceAll(key, `\.`, "."))
		}
	}
	return nil
}

func parseReference(text string) (string, error) {
	if !referenceName().MatchString(text) {
		return "", fmt.Errorf("%s is not the name of captured values; give one that a grant has under capture", safetext.Quote(text))
	}
	return text, nil
}

// completeCaptures runs once the whole file is read. In a version 1 file that captures nothing,
// braces in a url are characters, as they always were.
func (s *Spec) completeCaptures(file string) error {
	captures := slices.ContainsFunc(s.Grants, func(g *Grant) bool { return g.Capture != nil })
	for _, grant := range s.Grants {
		if grant.Operation == nil && (captures || s.Version == 2) || grant.Details().profileVersion == 2 {
			if err := grant.URL.bindPlaceholders(); err != nil {
				return &yamlfile.Error{File: file, Line: grant.Line, Key: "url", Problem: err.Error(), Remedy: "write {NAME} as a whole segment, with letters, digits and _, or %7B and %7D for the characters"}
			}
		}
		if grant.Capture == nil {
			continue
		}
		// A name or a limit says nothing about where a value came from.
		requests := *grant
		requests.Name, requests.MaxCalls, requests.EgressBytes, requests.Capture = "", Unlimited, nil, nil
		encoded, _ := json.Marshal(&requests) // a grant always encodes
		for i, c := range grant.Capture {
			grant.Capture[i].Source = digest.Printf("%s %q %t", encoded, c.Path, c.Trusted)
		}
	}
	return nil
}

// capturesWithin reports whether a child's grant adds no source. A profile's own captures are
// left out: they have no effect in a child, and the agent did not write them.
func (g *Grant) capturesWithin(outer *Grant) bool {
	return !slices.ContainsFunc(g.Capture, func(own Capture) bool {
		return own.Name[0] != '.' && !slices.ContainsFunc(outer.Capture, func(theirs Capture) bool {
			return own.Name == theirs.Name && own.Path == theirs.Path && (theirs.Trusted || !own.Trusted)
		})
	})
}

func (c Capture) describe() string {
	line := fmt.Sprintf("keeps %s from its responses as %s, which ", safetext.Line(c.Path), safetext.Quote(c.Grant.FullName(c.Name)))
	switch {
	case c.Trusted:
		return line + "the service is trusted to assign"
	case c.Reliable():
		return line + "is trusted, since the grant has no untrusted input"
	}
	return line + "a stranger may have chosen"
}
