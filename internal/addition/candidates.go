package addition

import (
	"cmp"
	"encoding/json"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/inspect/depends"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

const (
	// maxBoundBytes bounds the values that a grant from a question binds. A request with more can only be approved once.
	maxBoundBytes = 16 << 10
	// sentBytes is what may be sent under a grant from a question. A read's headers are the agent's to choose, and so is how often a value is repeated.
	sentBytes = 1 << 20
)

var (
	wholeNumber = lazy.Regexp(`^[1-9][0-9]{0,8}$`)
	// go asks for these on its way to a module's name, and goes on without them.
	startOfModule = lazy.Regexp(`^(github\.com|gitlab\.com|bitbucket\.org|golang\.org)(/[^/]+)?$`)
	secretName    = lazy.Regexp(`(?i)authori[sz]|authentic|cookie|token|secret|passw|passphrase|signature|credential|session|(auth|key|pass|pwd|sig|otp|jwt)$`)
)

// ForPackage returns the package that a read asks for. isPackage is also set where there is nothing to allow.
func ForPackage(spec *mission.Spec, m *inspect.Message) (t *Target, isPackage bool) {
	p, found := spec.PackageAt(m.Method, m.URL)
	if !found || (p.Kind == "gomod" && startOfModule().MatchString(p.Name)) {
		return nil, found
	}
	// go asks about releases that it then does not take.
	if p.Kind == "gomod" && depends.IsRelease(p.Version) {
		p.Version = ""
	}
	p.Kind = ""
	return &Target{Package: &p}, true
}

// LikeModules returns what the modules have in common that go asks about together: each start of an import path. The
// longest covers the others, so the shorter a path is, the longer its question should wait for that one's.
func LikeModules(path string) (like string, delay time.Duration) {
	elements := strings.Split(path, "/")
	if like = elements[0]; startOfModule().MatchString(like) {
		like = strings.Join(elements[:min(len(elements), 3)], "/")
	}
	return like, time.Duration(max(0, 6-len(elements))) * 100 * time.Millisecond
}

// Operations yields those of the Mission's entries for the request's host. For an input that
// is a number it also tries the last one in the path, or else lastNumber.
func (c Compiler) Operations(spec *mission.Spec, m *inspect.Message, lastNumber string) iter.Seq[Target] {
	for segment := range strings.SplitSeq(m.URL.Path(), "/") {
		if wholeNumber().MatchString(segment) {
			lastNumber = segment
		}
	}
	return func(yield func(Target) bool) {
		var labels []string
		for _, g := range spec.Grants {
			if g.Operation != nil && g.URL.Host.Matches(m.URL.Host) && !slices.Contains(labels, g.Operation.Profile) {
				labels = append(labels, g.Operation.Profile)
			}
		}
		if labels == nil {
			return
		}
		entries, profiles := c.entries(), c.Profiles.List()
		for _, label := range labels {
			at := slices.IndexFunc(profiles, func(p registry.ProfileInfo) bool { return p.Name == entries[label].profile })
			if at < 0 {
				continue
			}
			for _, name := range slices.Sorted(maps.Keys(profiles[at].Operations)) {
				t := Target{Operation: label + "." + name}
				if !slices.ContainsFunc(spec.Grants, func(g *mission.Grant) bool { return g.Name == t.Operation }) && !yield(t) {
					return
				}
				for _, input := range profiles[at].Numbers {
					// The outline of an operation has its inputs' names in capitals.
					if t.With = map[string]string{input: lastNumber}; lastNumber != "" && strings.Contains(profiles[at].Operations[name], strings.ToUpper(input)) && !yield(t) {
						return
					}
				}
			}
		}
	}
}

// ForURL returns grants for the request's very URL, the narrower first. bound has its values too, and is nil if
// those cannot be kept in a grant. Both are nil for a destination that only a person may write.
func ForURL(m *inspect.Message, params []mission.Param, fromQuery int, parsed bool) (bound, free *Target) {
	url := m.URL.Origin.String() + m.URL.Path()
	pattern, err := mission.ParsePattern(url)
	if _, isAddr := m.URL.Host.Addr(); err != nil || !pattern.Exact() || isAddr || m.URL.Host.IsLocalhost() {
		return nil, nil
	}
	grant := Grant{URL: pattern.String(), Methods: []string{m.Method}, Params: anything, Headers: anything}
	free = &Target{Grant: new(grant)}
	values, headers := rules{}, rules{}
	for i, param := range params {
		parsed = parsed && values.bind(param.Name, param.Value, i < fromQuery)
	}
	if m.IsWrite() {
		for _, name := range UnusualHeaders(m) {
			for _, text := range m.Header[name] {
				parsed = parsed && headers.bind(name, mission.Value{Kind: mission.Text, Text: text}, false)
			}
		}
		grant.Headers, _ = json.Marshal(headers) // they are plain data
	} else {
		grant.Methods, grant.Headers = nil, nil
	}
	grant.EgressBytes = sentBytes
	if grant.Params, err = json.Marshal(values); err != nil || !parsed || len(grant.Params)+len(grant.Headers) > maxBoundBytes {
		return nil, free
	}
	return &Target{Grant: &grant}, free
}

// ForHost returns reads of the request's whole host, or nil if it is a write or the host is a lockfile's registry.
func ForHost(spec *mission.Spec, m *inspect.Message) *Target {
	if m.IsWrite() || IsRegistry(spec, m.URL.Host) {
		return nil
	}
	return &Target{Grant: &Grant{URL: m.URL.Origin.String() + "/**", EgressBytes: sentBytes}}
}

// IsRegistry reports a host that the Mission reads by a lockfile.
func IsRegistry(spec *mission.Spec, host mission.Host) bool {
	return slices.ContainsFunc(spec.Grants, func(g *mission.Grant) bool { return g.Details().Locked != nil && g.URL.Host.Matches(host) })
}

// UnusualHeaders names those that a write's grant must list.
func UnusualHeaders(m *inspect.Message) (names []string) {
	plain := mission.Grant{Version: 2}
	for _, name := range slices.Sorted(maps.Keys(m.Header)) {
		if plain.CheckHeaders(map[string][]string{name: {""}}, nil, true) != nil {
			names = append(names, name)
		}
	}
	return names
}

type rule struct {
	OneOf    []json.RawMessage `json:"one_of,omitempty"`
	Closed   bool              `json:"closed,omitempty"`
	Optional bool              `json:"optional,omitempty"`
	Content  bool              `json:"content,omitempty"`
	In       string            `json:"in,omitempty"`
}

type rules map[string]rule

// bind reports false for a file, and for what looks like the agent's own secret, which would be stored. It does for
// several values under one name too, since rules cannot keep their order, or which belong together.
func (r rules) bind(name string, v mission.Value, inQuery bool) bool {
	own := r[name]
	if inQuery {
		own.In = "query"
	}
	switch {
	case v.Kind == mission.File || own.OneOf != nil || len(v.Items) > 1 || (secretName().MatchString(name) && v.Kind != mission.Number) || !utf8.ValidString(v.Text):
		return false
	case v.Kind == mission.Text || v.Kind == mission.String:
		quoted, _ := json.Marshal(v.Text) // a string always encodes
		own.OneOf = append(own.OneOf, quoted)
	case v.Scalar():
		own.OneOf = append(own.OneOf, json.RawMessage(cmp.Or(v.Text, "null")))
	case v.Kind == mission.List && len(v.Items) == 0:
		// An optional rule takes an empty list, whatever its values are.
		own.OneOf, own.Optional = append(own.OneOf, json.RawMessage("null")), true
	case v.Kind == mission.Object && len(v.Members) == 0:
		own.Closed, own.Content = true, true
	default:
		return !slices.ContainsFunc(v.Items, func(item mission.Value) bool { return !r.bind(name, item, inQuery) }) &&
			!slices.ContainsFunc(v.Members, func(member mission.Param) bool { return !r.bind(name+"."+member.Name, member.Value, inQuery) })
	}
	r[name] = own
	return true
}
