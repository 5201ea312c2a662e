package mission

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// ParseCompiled is Parse for a file that uses profiles. compiled is what the registry
// made of those entries: for each, in order, a YAML list of grants.
func ParseCompiled(name string, data, compiled []byte) (*Spec, error) {
	root, err := yamlfile.ParseCompiled(name, compiled)
	if err != nil {
		return nil, err
	}
	reader := &grantReader{lines: map[string]int{}, patterns: &regexps{compiled: map[string]*regexp.Regexp{}}}
	if !root.IsNull() {
		if err := yamlfile.ListInto(&reader.compiled, func(n yamlfile.Node) (yamlfile.Node, error) { return n, nil })(root); err != nil {
			return nil, err
		}
	}
	return parse(name, data, reader)
}

// grantReader reads a file's grants, and enforces the limits that they share.
type grantReader struct {
	grants, refusing []*Grant
	// compiled holds the grants of the profile entries that are still to come.
	compiled []yamlfile.Node
	lines    map[string]int
	patterns *regexps
	rules    int
}

// readProfile puts an entry's compiled grants in its place.
func (r *grantReader) readProfile(entry yamlfile.Node) error {
	if len(r.compiled) == 0 {
		return entry.Fail("a profile must be compiled first", "create the Mission through the gateway, or use registry.Profiles")
	}
	list, earlier := r.compiled[0], len(r.grants)
	r.compiled = r.compiled[1:]
	named, _ := entry.Field("profile")
	source, _ := named.Text() // the registry has read it
	return list.Each(func(n yamlfile.Node) error {
		grant, err := readGrant(n, r.patterns, &Operation{TokenBudget: Unlimited, source: strings.ToLower(source)})
		if mistake, ok := errors.AsType[*yamlfile.Error](err); ok {
			name, _ := n.Field("name")
			operation, _ := name.Text()
			_, key, _ := strings.Cut(mistake.Key, ".")
			if key == "new_members" {
				// The cause is the entry's allow_members, which the problem names.
				key = ""
			}
			return entry.Fail(strings.TrimSpace(operation+" "+key)+": "+mistake.Problem, mistake.Remedy)
		}
		if err != nil {
			return err
		}
		// An operation's grants share its name, and so its max_calls.
		if slices.ContainsFunc(r.grants[earlier:], func(g *Grant) bool { return g.Name == grant.Name }) {
			delete(r.lines, grant.Name)
		}
		grant.Line, grant.URL.ignoreCase = entry.Line(), grant.Operation.IgnoreCase
		return r.add(entry, grant)
	})
}

func (o *Operation) fields(patterns *regexps) yamlfile.Fields {
	text := yamlfile.Node.Text
	return yamlfile.Fields{
		"profile":     yamlfile.Into(&o.Profile, text),
		"description": yamlfile.Into(&o.Description, readText),
		"effect": func(n yamlfile.Node) error {
			effect, err := yamlfile.OneOf("read", "write")(n)
			o.Write = effect != "read"
			return err
		},
		"named": yamlfile.Into(&o.Named, yamlfile.Node.Bool),
		"path": func(n yamlfile.Node) (err error) {
			if o.Path, err = n.Text(); err == nil {
				o.path, err = patterns.compile(o.Path)
				err = n.Wrap(err)
			}
			return err
		},
		"done": yamlfile.Into(&o.Done, readText),
		"done_if": func(n yamlfile.Node) (err error) {
			if o.DoneIf, err = n.Text(); err == nil {
				_, err = patterns.compile(o.DoneIf)
				err = n.Wrap(err)
			}
			return err
		},
		"locked": func(n yamlfile.Node) error {
			defer func() { slices.Sort(o.Locked) }()
			return yamlfile.ListInto(&o.Locked, text)(n)
		},
		"profile_version":    yamlfile.Into(&o.profileVersion, yamlfile.Node.Count),
		"entry_egress_bytes": yamlfile.Into(&o.EntryBytes, readBytes),
		"short_user_agent":   yamlfile.Into(&o.ShortUserAgent, yamlfile.Node.Bool),
		"dotted_keys":        yamlfile.Into(&o.DottedKeys, yamlfile.Node.Bool),
		"ignore_case":        yamlfile.Into(&o.IgnoreCase, yamlfile.Node.Bool),
		"fallback":           yamlfile.Into(&o.Fallback, yamlfile.Node.Bool),
		"lfs_batch":          yamlfile.Into(&o.LFSBatch, yamlfile.Node.Bool),
		"lfs_action":         yamlfile.Into(&o.LFSAction, yamlfile.Node.Bool),
		"drop":               yamlfile.ListInto(&o.Drop, text),
		"set":                o.readSet,
		"basic_user":         yamlfile.Into(&o.BasicUser, text),
		"repository":         yamlfile.Into(&o.Repository, text),
		"token_budget":       limitInto(&o.TokenBudget, yamlfile.Node.Count),
		"counts_tokens":      yamlfile.Into(&o.CountsTokens, yamlfile.Node.Bool),
		"only_tools":         yamlfile.ListInto(&o.OnlyTools, text),
		"login":              yamlfile.Into(&o.Login, yamlfile.OneOf(LoginBearer, LoginRefresh)),
		"answer":             yamlfile.Into(&o.Answer, readAnswer),
		"refusals":           o.readRefusals,
		"wire":               yamlfile.Into(&o.Wire, yamlfile.Node.JSON),
	}
}

func (o *Operation) readSet(n yamlfile.Node) error {
	entries, err := n.Entries()
	for i := 0; err == nil && i < len(entries); i++ {
		param := Param{Name: entries[i].Name}
		param.Value, err = readLiteral(entries[i].Value)
		o.Set = append(o.Set, param)
	}
	return err
}
