package registry

import (
	"errors"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp/syntax"
	"slices"
	"strings"
	"sync"

	"gopkg.in/yaml.v3"

	"github.com/egress-pep/egress-pep/configs"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/inspect/lockfile"
	"github.com/egress-pep/egress-pep/mission"
)

// Profiles are the services that a Mission can name. The zero value has none.
type Profiles struct{ byName map[string]*profile }

// profile is one file, as docs/writing-profiles.md describes it.
type profile struct {
	name, file   string
	description  string
	inputs       map[string]*input
	credentials  []byte
	credential   string
	defaultAllow []string
	define       string
	operations   []*operation
}

type input struct {
	description    string
	required, list bool
	defaults       []string
	matches        string
	lockfile       string
}

type operation struct {
	name, description string
	effect            string
	legs              []mission.Legs
	legsOf            string
	inheritsLegs      bool
	named             bool
	needs, withAny    []string
	paramsUnder       string
	grants            string
}

// anyOperation serves the names that a profile does not list.
const anyOperation = "*"

// LoadProfiles reads the bundled profiles, then those in dir, which may be "".
func LoadProfiles(dir string) (*Profiles, error) {
	bundled, err := bundledProfiles()
	if err != nil || dir == "" {
		return bundled, err
	}
	p := &Profiles{byName: maps.Clone(bundled.byName)}
	return p, p.readDir(os.DirFS(dir), dir)
}

var bundledProfiles = sync.OnceValues(func() (*Profiles, error) {
	p := &Profiles{byName: map[string]*profile{}}
	files, err := fs.Sub(configs.Files(), "profiles")
	if err == nil {
		err = p.readDir(files, "bundled")
	}
	return p, err
})

func (p *Profiles) readDir(dir fs.FS, label string) error {
	entries, err := fs.ReadDir(dir, ".")
	if err != nil {
		return &yamlfile.Error{File: label, Problem: "cannot read the profiles: " + err.Error(), Remedy: "name a readable directory"}
	}
	for _, entry := range entries {
		extension := path.Ext(entry.Name())
		if extension != ".yaml" && extension != ".yml" {
			continue
		}
		loaded := &profile{name: strings.ToLower(strings.TrimSuffix(entry.Name(), extension)), file: filepath.Join(label, entry.Name()), inputs: map[string]*input{}}
		root, err := parseFile(dir, entry.Name(), loaded.file)
		if err == nil {
			err = loaded.read(root)
		}
		if err != nil {
			return err
		}
		p.byName[loaded.name] = loaded
	}
	return nil
}

func (p *profile) read(root yamlfile.Node) error {
	text := yamlfile.Node.Text
	err := root.Decode(yamlfile.Fields{
		"version":       yamlfile.Version(1),
		"description":   yamlfile.Into(&p.description, text),
		"with":          eachEntry(p.readInput),
		"credentials":   yamlfile.Into(&p.credentials, func(n yamlfile.Node) ([]byte, error) { return yaml.Marshal(n.Detached()) }),
		"credential":    yamlfile.Into(&p.credential, text),
		"default_allow": yamlfile.ListInto(&p.defaultAllow, text),
		"define":        yamlfile.Into(&p.define, text),
		"operations":    eachEntry(p.readOperation),
	})
	if err == nil && len(p.operations) == 0 {
		return root.Fail("the profile has no operations", "add one under operations")
	}
	return err
}

func eachEntry(read func(name string, n yamlfile.Node) error) func(yamlfile.Node) error {
	return func(n yamlfile.Node) error {
		entries, err := n.Entries()
		for i := 0; err == nil && i < len(entries); i++ {
			err = read(entries[i].Name, entries[i].Value)
		}
		return err
	}
}

func (p *profile) readInput(name string, n yamlfile.Node) error {
	if name == "operation" || name == "allowed" {
		return n.Fail("templates already have this name", "rename the input")
	}
	in, text := &input{matches: `[A-Za-z0-9._/:@-]+`}, yamlfile.Node.Text
	p.inputs[name] = in
	return n.Decode(yamlfile.Fields{
		"description": yamlfile.Into(&in.description, text),
		"required":    yamlfile.Into(&in.required, yamlfile.Node.Bool),
		"list":        yamlfile.Into(&in.list, yamlfile.Node.Bool),
		"default":     yamlfile.ListInto(&in.defaults, text),
		"lockfile":    yamlfile.Into(&in.lockfile, yamlfile.OneOf(lockfile.Kinds()...)),
		"matches": yamlfile.Into(&in.matches, yamlfile.Parsed(func(pattern string) (string, error) {
			if _, err := syntax.Parse(pattern, syntax.Perl); err != nil {
				return "", errors.New("not a pattern; write RE2, in single quotes")
			}
			return pattern, nil
		})),
	})
}

func (p *profile) readOperation(name string, n yamlfile.Node) error {
	op, text := &operation{name: name}, yamlfile.Node.Text
	p.operations = append(p.operations, op)
	err := n.Decode(yamlfile.Fields{
		"description":   yamlfile.Into(&op.description, text),
		"effect":        yamlfile.Into(&op.effect, readEffect),
		"legs":          yamlfile.ListInto(&op.legs, yamlfile.Parsed(mission.ParseLeg)),
		"legs_of":       yamlfile.Into(&op.legsOf, text),
		"inherits_legs": yamlfile.Into(&op.inheritsLegs, yamlfile.Node.Bool),
		"named":         yamlfile.Into(&op.named, yamlfile.Node.Bool),
		"needs":         yamlfile.ListInto(&op.needs, text),
		"with_any":      yamlfile.ListInto(&op.withAny, text),
		"params_under":  yamlfile.Into(&op.paramsUnder, text),
		"grants":        yamlfile.Into(&op.grants, text),
	})
	if err == nil && (op.description == "" || op.effect == "" || op.grants == "" || (op.legs == nil) == (op.legsOf == "")) {
		return n.Fail("the operation is incomplete", "give it a description, an effect, grants, and one of legs and legs_of")
	}
	return err
}

var readEffect = yamlfile.OneOf("read", "write")

// ProfileInfo describes a profile for people.
type ProfileInfo struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	// Inputs and Operations map each name to its description.
	Inputs     map[string]string `json:"with"`
	Operations map[string]string `json:"operations"`
	// File is where it was read.
	File string `json:"file"`
}

// DefaultCredentials yields each profile's file, with the YAML of the credentials that it brings.
func (p *Profiles) DefaultCredentials() iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for _, name := range slices.Sorted(maps.Keys(p.byName)) {
			if source := p.byName[name]; source.credentials != nil && !yield(source.file, source.credentials) {
				return
			}
		}
	}
}

// List describes every profile, sorted by name.
func (p *Profiles) List() (all []ProfileInfo) {
	for _, name := range slices.Sorted(maps.Keys(p.byName)) {
		source := p.byName[name]
		info := ProfileInfo{Name: name, Description: source.description, File: source.file, Inputs: map[string]string{}, Operations: map[string]string{}}
		for name, in := range source.inputs {
			if info.Inputs[name] = in.description; in.required {
				info.Inputs[name] += " (required)"
			}
		}
		for _, op := range source.operations {
			if op.withAny == nil {
				info.Operations[op.name] = source.outline(op)
			}
		}
		all = append(all, info)
	}
	return all
}
