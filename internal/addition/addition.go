package addition

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/mod/module"
	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// Addition is a target as it applies to one Mission. It is stored as JSON.
type Addition struct {
	Target Target `json:"target"`
	// Summary says what it allows, in words that have no parameter's value.
	Summary string `json:"summary"`
	// File and Compiled are for an operation, whose profile may change while the Mission lasts.
	File     string `json:"file,omitempty"`
	Compiled string `json:"compiled,omitempty"`
}

// Apply returns the Mission's next revision.
func (a Addition) Apply(spec *mission.Spec) (*mission.Spec, error) {
	grants, err := a.grants(spec)
	if err != nil {
		return nil, err
	}
	return spec.Revise(grants)
}

// Caution says why an added URL may not let a request through by itself, or is "".
func (a Addition) Caution(before *mission.Spec) string {
	if a.Target.Grant == nil {
		return ""
	}
	if url, err := mission.ParseURL(a.Target.Grant.URL); err == nil {
		for _, method := range append(slices.Clone(a.Target.Grant.Methods), http.MethodGet)[:max(1, len(a.Target.Grant.Methods))] {
			if grants, _ := before.Cover(method, url); len(grants) > 0 && grants[0].Revision == 0 {
				return "the Mission's grant " + safetext.Quote(grants[0].Name) + " covers that URL, and its rules and quotas still decide; `egress-pep mission replace` changes them"
			}
		}
	}
	if strings.HasSuffix(a.Summary, AnyParameters) {
		return WriteCaution
	}
	return ""
}

// WriteCaution is for a write's grant that binds no value, and so names no destination.
const WriteCaution = "once the Mission has read untrusted content, each such write still needs an approval"

func (a Addition) grants(spec *mission.Spec) ([]*mission.Grant, error) {
	switch t := a.Target; {
	case t.Package != nil:
		return spec.GrantsFor(*t.Package)
	case t.Grant != nil:
		return t.Grant.parse(fmt.Sprint("added-", spec.Revision()+1))
	}
	added, err := mission.ParseCompiled(a.Target.Operation, []byte(a.File), []byte(a.Compiled))
	if err != nil {
		return nil, err
	}
	return added.Grants, nil
}

// Compiler makes additions for one Mission, from its file.
type Compiler struct {
	Profiles *registry.Profiles
	Matrix   *registry.Matrix
	File     []byte
}

// entry is one of a Mission file that names a profile.
type entry struct {
	yamlfile.Node
	profile string
}

// entries has them under the names that start those of their grants.
func (c Compiler) entries() map[string]entry {
	root, err := yamlfile.Parse("", c.File)
	if err != nil {
		return nil
	}
	all, uses := map[string]entry{}, map[string]int{}
	if grants, present := root.Field("grants"); present {
		_ = grants.Each(func(n yamlfile.Node) error { // the file has been compiled before
			if profile := strings.ToLower(textAt(n, "profile")); profile != "" {
				uses[profile]++
				all[cmp.Or(textAt(n, "name"), strings.TrimSuffix(fmt.Sprint(profile, "-", uses[profile]), "-1"))] = entry{n, profile}
			}
			return nil
		})
	}
	return all
}

func textAt(n yamlfile.Node, key string) (text string) {
	if value, present := n.Field(key); present {
		text, _ = value.Text() // anything else is no name
	}
	return text
}

// IsEntry reports the name of one of the Mission's entries, or of a profile.
func (c Compiler) IsEntry(name string) bool {
	_, found := c.entries()[name]
	return found || slices.ContainsFunc(c.Profiles.List(), func(p registry.ProfileInfo) bool { return p.Name == name })
}

// Compile also checks that the target can be added to the Mission, whose present revision is spec.
func (c Compiler) Compile(t Target, spec *mission.Spec) (a Addition, err error) {
	if a.Target = t; t.Operation != "" {
		if err := c.compileOperation(&a); err != nil {
			return a, err
		}
	}
	grants, err := a.grants(spec)
	if err != nil {
		return a, err
	}
	a.Summary = summarize(t, grants)
	return a, nil
}

// Outline is Compile for a Mission that is yet to come, and so makes no grants. The compiler may have an earlier one's file.
func (c Compiler) Outline(t Target) (Addition, error) {
	label, operation, _ := strings.Cut(t.Operation, ".")
	if _, found := c.entries()[label]; found || t.Grant != nil {
		return c.Compile(t, &mission.Spec{})
	}
	if t.Package != nil {
		return Addition{Target: t, Summary: "Download " + t.Package.String() + ", and what it depends on"}, nil
	}
	for _, p := range c.Profiles.List() {
		if summary := cmp.Or(p.Operations[operation], p.Operations["*"]); p.Name == label && summary != "" {
			return Addition{Target: t, Summary: summary}, nil
		}
	}
	return Addition{}, fmt.Errorf("there is no operation %s; `egress-pep registry profiles` lists them", safetext.Quote(t.Operation))
}

// compileOperation repeats the operation's entry, with its name, credential, limits and any options for
// the operation. Counters go by those names, so what is added draws on the same ones.
func (c Compiler) compileOperation(a *Addition) error {
	label, operation, _ := strings.Cut(a.Target.Operation, ".")
	from, found := c.entries()[label]
	if !found {
		return fmt.Errorf("the Mission has no entry %s; add the profile to its file, or allow a URL", safetext.Quote(label))
	}
	allowed := yamlfile.Quoted(operation)
	if listed, present := from.Field("allow"); present {
		_ = listed.Each(func(item yamlfile.Node) error { // likewise
			if options, has := item.Field(operation); has {
				allowed = mappingOf(map[string]*yaml.Node{operation: options.Detached()})
			}
			return nil
		})
	}
	keys, inputs := membersOf(from.Node), map[string]*yaml.Node{}
	if with, present := from.Field("with"); present {
		inputs = membersOf(with)
	}
	for name, value := range a.Target.With {
		inputs[name] = yamlfile.Quoted(value)
	}
	if _, locks := inputs["lockfile"]; locks {
		return fmt.Errorf("the entry %[1]s goes by a lockfile; allow one package, as in %[1]s:NAME", safetext.Line(label))
	}
	keys["name"], keys["with"], keys["allow"] = yamlfile.Quoted(label), mappingOf(inputs), &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{allowed}}
	delete(keys, "allow_members")
	file, err := yaml.Marshal(mappingOf(map[string]*yaml.Node{"version": {Kind: yaml.ScalarNode, Value: "2"}, "grants": mappingOf(keys)}))
	if err != nil {
		return err
	}
	// Like a child, the entry may use values that only the rest of the Mission captures.
	_, compiled, err := c.Profiles.CompileChild(a.Target.Operation, file, "", c.Matrix, nil, nil)
	if mistake, ok := errors.AsType[*yamlfile.Error](err); ok {
		return fmt.Errorf("%s: %s; %s", safetext.Line(a.Target.Operation), mistake.Problem, asFlag.Replace(mistake.Remedy))
	}
	a.File, a.Compiled = string(file), string(compiled)
	return err
}

// asFlag words a remedy for the command line, where there is no file to edit.
var asFlag = strings.NewReplacer("add it:", "give it with --with NAME=VALUE:", "add one under with", "give one with --with NAME=VALUE")

func membersOf(n yamlfile.Node) map[string]*yaml.Node {
	members := map[string]*yaml.Node{}
	entries, _ := n.Entries() // likewise
	for _, e := range entries {
		members[e.Name] = e.Value.Detached()
	}
	return members
}

func mappingOf(members map[string]*yaml.Node) *yaml.Node {
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		mapping.Content = append(mapping.Content, yamlfile.Quoted(name), members[name])
	}
	return mapping
}

// AnyParameters ends the summary of a write's grant that binds no value.
const AnyParameters = ", with any parameters"

func summarize(t Target, grants []*mission.Grant) string {
	switch g := grants[0]; {
	case t.Package != nil:
		p := g.Operation.Package
		name := p.Name
		if plain, err := module.UnescapePath(name); err == nil && p.Kind == "gomod" {
			name = plain
		}
		return fmt.Sprintf("Download the %s %s, and what it depends on",
			map[string]string{"npm": "npm package", "pypi": "Python package", "gomod": "Go module", "cargo": "crate"}[p.Kind], strings.TrimSpace(name+" "+p.Version))
	case t.Grant == nil:
		return g.Operation.Description
	case g.URL.Scheme == mission.SchemeTCP:
		return "Connect to " + g.URL.String()
	case slices.ContainsFunc(g.Methods, func(method string) bool { return !mission.IsReadMethod(method) }):
		text := "Send " + strings.Join(g.Methods, " or ") + " to " + safetext.Clip(g.URL.String())
		if bytes.Equal(t.Grant.Params, anything) {
			text += AnyParameters
		}
		return text
	}
	return "Read " + safetext.Clip(strings.Replace(grants[0].URL.String(), "/**", "/ and all below it", 1))
}
