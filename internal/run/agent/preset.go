// Package agent starts known coding agents. A preset says how each one is set up, a kept
// home holds its settings apart from the user's, and the package remembers what the
// user approved for a project.
package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/configs"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

// Preset is one file, as docs/reference/agent-presets.md describes it.
type Preset struct {
	Name, Description string
	command, install  string

	interactive, headless                mode
	unattended                           unattended
	valueFlags, listFlags, noPromptFlags []string

	userDir            string
	create, hide, show []string
	links, mounts      map[string]string
	instructions       seededFile
	setup

	Providers []*Provider
	quiet     []string
}

// mode is how the agent is started with a terminal, or without one.
type mode struct{ args, prompt []string }

// setup is what both a preset and each of its providers can set.
type setup struct {
	env      map[string]string
	settings []settingsFile
}

// seededFile is a file of the kept home, and the user's own file that it starts from.
type seededFile struct{ file, from string }

// Provider is one way in which the agent can reach a model.
type Provider struct {
	Profile string
	// allow lists the draft's operations, if those are not the profile's default.
	allow []string
	// KeyEnv is where the agent looks for a key, and so finds the placeholder.
	KeyEnv string
	// baseURLEnv moves the API away from defaultBaseURL.
	baseURLEnv, defaultBaseURL string
	// ownLogin is nil for a provider that takes a key.
	ownLogin *loginSource
	setup
}

// OwnLogin reports a provider that the agent's own login is for.
func (p *Provider) OwnLogin() bool { return p.ownLogin != nil }

// Presets maps each agent's name to its preset.
type Presets map[string]*Preset

// LoadPresets reads the bundled presets, then those in dir, which may be "".
func LoadPresets(dir string) (Presets, error) {
	all := Presets{}
	bundled, err := fs.Sub(configs.Files(), "agents")
	if err == nil {
		err = all.readDir(bundled, "bundled", func(name string) ([]byte, error) { return fs.ReadFile(bundled, name) })
	}
	if err != nil || dir == "" {
		return all, err
	}
	return all, all.readDir(os.DirFS(dir), dir, func(name string) ([]byte, error) { return yamlfile.Read(filepath.Join(dir, name)) })
}

func (all Presets) readDir(dir fs.FS, label string, read func(name string) ([]byte, error)) error {
	entries, err := fs.ReadDir(dir, ".")
	if err != nil {
		return &yamlfile.Error{File: label, Problem: "cannot read the agent presets: " + err.Error(), Remedy: "name a readable directory"}
	}
	for _, entry := range entries {
		name := strings.ToLower(entry.Name())
		if path.Ext(name) != ".yaml" && path.Ext(name) != ".yml" {
			continue
		}
		content, err := read(entry.Name())
		if err != nil {
			return err
		}
		preset, err := parsePreset(filepath.Join(label, entry.Name()), content)
		if err != nil {
			return err
		}
		preset.Name = strings.TrimSuffix(name, path.Ext(name))
		all[preset.Name] = preset
	}
	return nil
}

// Find returns the named preset.
func (all Presets) Find(name string) (*Preset, error) {
	if all[name] == nil {
		return nil, fmt.Errorf("there is no agent %s; %s", safetext.Quote(name), yamlfile.Suggest(name, slices.Sorted(maps.Keys(all))))
	}
	return all[name], nil
}

func parsePreset(file string, content []byte) (*Preset, error) {
	root, err := yamlfile.Parse(file, content)
	if err != nil {
		return nil, err
	}
	p, text := &Preset{}, yamlfile.Node.Text
	err = root.Decode(p.fields(yamlfile.Fields{
		"version":         yamlfile.Version(1),
		"description":     yamlfile.Into(&p.Description, text),
		"command":         yamlfile.Into(&p.command, text),
		"install":         yamlfile.Into(&p.install, text),
		"interactive":     p.interactive.read,
		"headless":        p.headless.read,
		"unattended":      p.unattended.read,
		"value_flags":     yamlfile.ListInto(&p.valueFlags, text),
		"list_flags":      yamlfile.ListInto(&p.listFlags, text),
		"no_prompt_flags": yamlfile.ListInto(&p.noPromptFlags, text),
		"user_dir":        yamlfile.Into(&p.userDir, readTemplate),
		"hide":            yamlfile.ListInto(&p.hide, readTemplate),
		"create":          yamlfile.ListInto(&p.create, readTemplate),
		"show":            yamlfile.ListInto(&p.show, readTemplate),
		"links":           mapInto(&p.links, parseHomePath),
		"mounts":          mapInto(&p.mounts, parseHomeEntry),
		"instructions":    yamlfile.Section(p.instructions.fields(yamlfile.Fields{})),
		"providers":       yamlfile.ListInto(&p.Providers, readProvider),
		"quiet":           yamlfile.ListInto(&p.quiet, text),
	}))
	if err == nil && (p.Description == "" || p.command == "" || len(p.Providers) == 0) {
		err = root.Fail("the preset is incomplete", "give it a description, a command and providers")
	}
	return p, err
}

func (m *mode) read(n yamlfile.Node) error {
	return n.Decode(yamlfile.Fields{"args": yamlfile.ListInto(&m.args, readTemplate), "prompt": yamlfile.ListInto(&m.prompt, readTemplate)})
}

func (s *setup) fields(others yamlfile.Fields) yamlfile.Fields {
	others["env"] = mapInto(&s.env, parseVariableName)
	others["settings"] = yamlfile.ListInto(&s.settings, readSettingsFile)
	return others
}

func (f *seededFile) fields(others yamlfile.Fields) yamlfile.Fields {
	others["file"] = yamlfile.Into(&f.file, yamlfile.Parsed(parseHomePath))
	others["from"] = yamlfile.Into(&f.from, readTemplate)
	return others
}

func readProvider(n yamlfile.Node) (*Provider, error) {
	p, variable := &Provider{}, yamlfile.Parsed(parseVariableName)
	err := n.Decode(p.fields(yamlfile.Fields{
		"profile":   yamlfile.Into(&p.Profile, yamlfile.Node.Text),
		"allow":     yamlfile.ListInto(&p.allow, yamlfile.Node.Text),
		"key_env":   yamlfile.Into(&p.KeyEnv, variable),
		"own_login": yamlfile.Into(&p.ownLogin, readLoginSource),
		"base_url": yamlfile.Section(yamlfile.Fields{
			"env":     yamlfile.Into(&p.baseURLEnv, variable),
			"default": yamlfile.Into(&p.defaultBaseURL, yamlfile.Node.Text),
		}),
	}))
	if err == nil && (p.Profile == "" || (p.KeyEnv != "") == p.OwnLogin()) {
		err = n.Fail("the provider is incomplete", "give it a profile, and one of key_env and own_login")
	}
	return p, err
}

// mapInto reads a mapping whose keys pass parseKey, and whose values are templates.
func mapInto(target *map[string]string, parseKey func(string) (string, error)) func(yamlfile.Node) error {
	return func(n yamlfile.Node) error {
		entries, err := n.Entries()
		if err != nil {
			return err
		}
		*target = map[string]string{}
		for _, entry := range entries {
			key, err := parseKey(entry.Name)
			if err != nil {
				return entry.Value.Wrap(err)
			}
			if (*target)[key], err = readTemplate(entry.Value); err != nil {
				return err
			}
		}
		return nil
	}
}

func parseHomePath(text string) (string, error) {
	if !fs.ValidPath(text) || text == "." {
		return "", errors.New("not a path inside the agent's home; write one such as config/settings.json")
	}
	return text, nil
}

// parseHomeEntry allows no folder on the way, which the agent could replace with a link.
func parseHomeEntry(text string) (string, error) {
	if strings.Contains(text, "/") {
		return "", errors.New("not a name directly in the agent's home; write one such as data")
	}
	return parseHomePath(text)
}
