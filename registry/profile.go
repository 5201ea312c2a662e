package registry

import (
	"bytes"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path"
	"path/filepath"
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
type Profiles struct{ byName map[string]source }

// source is a profile's file, which may not have been read whole yet.
type source struct {
	file        string
	credentials []byte
	profile     func() (*profile, error)
}

// profile is one file, as docs/reference/profile-format.md describes it.
type profile struct {
	name, file   string
	description  string
	inputs       map[string]*input
	credentials  []byte
	credential   string
	defaultAllow []string
	operations   []*operation
	version2     bool
	// headers has those that all the grants of a version 2 profile forward.
	headers []*yaml.Node
}

type input struct {
	at             yamlfile.Node
	description    string
	required, list bool
	defaults       []string
	// matches is nil for a value that is not checked, such as an input's part.
	matches  *form
	lockfile string
	// typeName is a key of inputTypes. In version 1 it is always text.
	typeName string
}

func (in *input) isList() bool { return in.list || in.lockfile != "" }

type operation struct {
	name           string
	effect         string
	legs           []mission.Legs
	inheritsLegs   bool
	named          bool
	needs, withAny []string
	paramsUnder    string
	body           body
}

// body is the part of an operation that depends on the inputs. Each version of the format has its own.
type body interface {
	expand(u *use, allowed allowance) (expansion, error)
	// outline returns the description for a use whose values only stand for inputs.
	outline(u *use, op *operation) string
}

// expansion is a body with the inputs filled in.
type expansion struct {
	description string
	// tool is the row of the capability matrix that has the operation's legs, if any.
	tool string
	// grants are yet to get the keys that they share.
	grants yamlfile.Node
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

var bundledProfiles = sync.OnceValues(readBundled)

// readBundled leaves each profile unread until it is used, since every start of the program
// loads them and few are needed. Only their credentials are read at once.
func readBundled() (*Profiles, error) {
	p := &Profiles{byName: map[string]source{}}
	names, err := fs.Glob(configs.Files(), "profiles/*.yaml")
	for _, name := range names {
		data, err := fs.ReadFile(configs.Files(), name)
		if err != nil {
			return nil, err
		}
		file := filepath.Join("bundled", path.Base(name))
		// A bundled profile has its credentials before its first empty line.
		head, _, _ := bytes.Cut(data, []byte("\n\n"))
		root, err := yamlfile.Parse(file, head)
		if err != nil {
			return nil, err
		}
		s := source{file: file, profile: sync.OnceValues(func() (*profile, error) {
			root, err := yamlfile.Parse(file, data)
			if err != nil {
				return nil, err
			}
			return readProfile(file, root)
		})}
		if credentials, present := root.Field("credentials"); present {
			if s.credentials, err = readCredentials(credentials); err != nil {
				return nil, err
			}
		}
		p.byName[profileName(file)] = s
	}
	return p, err
}

func (p *Profiles) readDir(dir fs.FS, label string) error {
	entries, err := fs.ReadDir(dir, ".")
	if err != nil {
		return &yamlfile.Error{File: label, Problem: "cannot read the profiles: " + err.Error(), Remedy: "name a readable directory"}
	}
	for _, entry := range entries {
		if extension := strings.ToLower(path.Ext(entry.Name())); extension != ".yaml" && extension != ".yml" {
			continue
		}
		file := filepath.Join(label, entry.Name())
		root, err := parseFile(dir, entry.Name(), file)
		if err != nil {
			return err
		}
		loaded, err := readProfile(file, root)
		if err != nil {
			return err
		}
		p.byName[loaded.name] = source{file, loaded.credentials, func() (*profile, error) { return loaded, nil }}
	}
	return nil
}

func profileName(file string) string {
	return strings.ToLower(strings.TrimSuffix(filepath.Base(file), filepath.Ext(file)))
}

func readProfile(file string, root yamlfile.Node) (*profile, error) {
	p := &profile{name: profileName(file), file: file, inputs: map[string]*input{}}
	read := p.readVersion1
	if version, stated := root.Field("version"); stated {
		if err := yamlfile.Version(2)(version); err != nil {
			return nil, err
		}
		if textAt(version) == "2" {
			read = p.readVersion2
		}
	}
	err := read(root)
	if err == nil && len(p.operations) == 0 {
		err = root.Fail("the profile has no operations", "add one under operations")
	}
	return p, err
}

// fields returns the keys that both versions have. Each version adds its own to an input and to an operation.
func (p *profile) fields(ofInput func(*input) yamlfile.Fields, ofOperation func(*operation) yamlfile.Fields) yamlfile.Fields {
	text := yamlfile.Node.Text
	return yamlfile.Fields{
		"version":       readElsewhere,
		"description":   yamlfile.Into(&p.description, text),
		"with":          eachEntry(func(name string, n yamlfile.Node) error { return p.readInput(name, n, ofInput) }),
		"credentials":   yamlfile.Into(&p.credentials, readCredentials),
		"credential":    yamlfile.Into(&p.credential, text),
		"default_allow": yamlfile.ListInto(&p.defaultAllow, text),
		"operations":    eachEntry(func(name string, n yamlfile.Node) error { return p.readOperation(name, n, ofOperation) }),
	}
}

func readElsewhere(yamlfile.Node) error { return nil }

func readCredentials(n yamlfile.Node) ([]byte, error) { return yaml.Marshal(n.Detached()) }

func eachEntry(read func(name string, n yamlfile.Node) error) func(yamlfile.Node) error {
	return func(n yamlfile.Node) error {
		entries, err := n.Entries()
		for i := 0; err == nil && i < len(entries); i++ {
			err = read(entries[i].Name, entries[i].Value)
		}
		return err
	}
}

func (p *profile) readInput(name string, n yamlfile.Node, more func(*input) yamlfile.Fields) error {
	if name == "operation" || name == "allowed" {
		return n.Fail("every profile already has this name", "rename the input")
	}
	in, text := &input{at: n, typeName: "text"}, yamlfile.Node.Text
	p.inputs[name] = in
	fields := yamlfile.Fields{
		"description": yamlfile.Into(&in.description, text),
		"required":    yamlfile.Into(&in.required, yamlfile.Node.Bool),
		"list":        yamlfile.Into(&in.list, yamlfile.Node.Bool),
		"default":     yamlfile.ListInto(&in.defaults, text),
		"lockfile":    yamlfile.Into(&in.lockfile, yamlfile.OneOf(lockfile.Kinds()...)),
		"matches":     yamlfile.Into(&in.matches, readForm),
	}
	if more != nil {
		maps.Copy(fields, more(in))
	}
	err := n.Decode(fields)
	if in.matches == nil {
		in.matches = inputTypes[in.typeName].matches
	}
	return err
}

func (p *profile) readOperation(name string, n yamlfile.Node, more func(*operation) yamlfile.Fields) error {
	op, text := &operation{name: name}, yamlfile.Node.Text
	p.operations = append(p.operations, op)
	fields := yamlfile.Fields{
		"effect":        yamlfile.Into(&op.effect, readEffect),
		"legs":          yamlfile.ListInto(&op.legs, yamlfile.Parsed(mission.ParseLeg)),
		"inherits_legs": yamlfile.Into(&op.inheritsLegs, yamlfile.Node.Bool),
		"named":         yamlfile.Into(&op.named, yamlfile.Node.Bool),
		"needs":         yamlfile.ListInto(&op.needs, text),
		"with_any":      yamlfile.ListInto(&op.withAny, text),
		"params_under":  yamlfile.Into(&op.paramsUnder, text),
	}
	maps.Copy(fields, more(op))
	err := n.Decode(fields)
	filled := func(key string) bool {
		value, present := n.Field(key)
		return present && (value.IsMapping() || value.IsList() || textAt(value) != "")
	}
	if err == nil && (!filled("description") || op.effect == "" || !filled("grants") || (op.legs != nil) == filled("legs_of")) {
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
	// Numbers names the inputs that take one.
	Numbers []string `json:"-"`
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
		source, err := p.byName[name].profile()
		if err != nil {
			// Only a bundled profile is read this late, and a test reads them all.
			continue
		}
		// Each input's name, in capitals, stands for its value.
		sample := &use{profile: source, stated: map[string][]string{}}
		info := ProfileInfo{Name: name, Description: source.description, File: source.file, Inputs: map[string]string{}, Operations: map[string]string{}}
		for name, in := range source.inputs {
			sample.stated[name] = []string{strings.ToUpper(name)}
			if in.typeName == "number" {
				info.Numbers = append(info.Numbers, name)
			}
			if info.Inputs[name] = in.description; in.required {
				info.Inputs[name] += " (required)"
			}
		}
		for _, op := range source.operations {
			if op.withAny == nil {
				sample.listed = []string{op.name}
				info.Operations[op.name] = op.body.outline(sample, op)
			}
		}
		all = append(all, info)
	}
	return all
}
