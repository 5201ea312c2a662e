package registry

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/egress-pep/egress-pep/configs"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
)

// ProjectDir is where a working directory keeps its capability files.
const ProjectDir = "templates/capabilities"

const maxDirEntries = 10_000

// Sources names the capability files beside the bundled ones.
type Sources struct {
	// OperatorDir may change any row.
	OperatorDir string
	// WorkDir may hold a ProjectDir. An agent can often write there, so its
	// rows only add tools and legs.
	WorkDir string
}

// Load merges the bundled, the operator's and the project's files, tool by tool.
func Load(from Sources) (*Matrix, error) {
	m := &Matrix{tools: map[string]Tool{}}
	bundled, err := fs.Sub(configs.Files(), "capabilities")
	if err != nil {
		return nil, err
	}
	if err := readDir(bundled, "bundled", m.replace); err != nil {
		return nil, err
	}
	if from.OperatorDir != "" {
		if err := readDir(os.DirFS(from.OperatorDir), from.OperatorDir, m.replace); err != nil {
			return nil, err
		}
	}
	project := filepath.Join(from.WorkDir, ProjectDir)
	info, err := os.Stat(project)
	// ENOTDIR is a project whose "templates" is a file.
	if from.WorkDir == "" || errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || (err == nil && !info.IsDir()) {
		return m, nil
	}
	return m, readDir(os.DirFS(project), project, m.widen)
}

func (m *Matrix) replace(tool Tool, _ yamlfile.Node) { m.tools[tool.Name] = tool }

func (m *Matrix) widen(tool Tool, at yamlfile.Node) {
	if known, declared := m.tools[tool.Name]; declared {
		if lost := known.Legs &^ tool.Legs; lost != 0 {
			problem := fmt.Sprintf("%s keeps %s, since a project's files only add legs", safetext.Quote(tool.Name), lost)
			m.warnings = append(m.warnings, at.Fail(problem, "to take one away, use the config's capabilities_dir").Error())
		}
		tool.Legs, tool.Source = tool.Legs|known.Legs, known.Source
	}
	m.tools[tool.Name] = tool
}

// readDir reads every .yaml file in name order, then every .yml file. An extension may be in any case.
func readDir(dir fs.FS, label string, add func(Tool, yamlfile.Node)) error {
	byExtension := map[string][]string{}
	entries := 0
	err := fs.WalkDir(dir, ".", func(name string, entry fs.DirEntry, err error) error {
		if entries++; entries > maxDirEntries {
			return fmt.Errorf("it has more than %d entries", maxDirEntries)
		}
		if err == nil && !entry.IsDir() {
			extension := strings.ToLower(path.Ext(name))
			byExtension[extension] = append(byExtension[extension], name)
		}
		return err
	})
	if err != nil {
		return &yamlfile.Error{File: label, Problem: "cannot read the capability files: " + err.Error(), Remedy: "name a readable directory"}
	}
	for _, name := range slices.Concat(byExtension[".yaml"], byExtension[".yml"]) {
		if err := readFile(dir, name, filepath.Join(label, name), add); err != nil {
			return err
		}
	}
	return nil
}

func parseFile(dir fs.FS, name, label string) (yamlfile.Node, error) {
	// A link to a pipe or a device would never finish reading.
	if info, err := fs.Stat(dir, name); err != nil || !info.Mode().IsRegular() || info.Size() > yamlfile.MaxBytes {
		return yamlfile.Node{}, &yamlfile.Error{File: label, Problem: "not a plain file of at most 4 MiB", Remedy: "remove or replace it"}
	}
	data, err := fs.ReadFile(dir, name)
	if err != nil {
		return yamlfile.Node{}, &yamlfile.Error{File: label, Problem: err.Error(), Remedy: "make the file readable"}
	}
	return yamlfile.Parse(label, data)
}

func readFile(dir fs.FS, name, label string, add func(Tool, yamlfile.Node)) error {
	root, err := parseFile(dir, name, label)
	if err != nil || root.IsNull() {
		return err
	}
	return decodeOpen(root, []string{"tools"}, yamlfile.Fields{"tools": func(rows yamlfile.Node) error {
		return rows.Each(func(row yamlfile.Node) error {
			tool, err := readTool(row)
			if err == nil {
				add(tool, row)
			}
			return err
		})
	}})
}

func readTool(row yamlfile.Node) (Tool, error) {
	var tool Tool
	var legs []mission.Legs
	err := decodeOpen(row, []string{"name", "capabilities"}, yamlfile.Fields{
		"name":         yamlfile.Into(&tool.Name, yamlfile.Node.Text),
		"capabilities": yamlfile.ListInto(&legs, yamlfile.Parsed(mission.ParseLeg)),
		"source":       yamlfile.Into(&tool.Source, yamlfile.Node.Text),
	})
	if err != nil {
		return tool, err
	}
	if tool.Name = strings.TrimSpace(tool.Name); tool.Name == "" {
		return tool, row.Fail("the name is blank", "name the tool")
	}
	if tool.Source = strings.ToLower(tool.Source); tool.Source != "inferred" && tool.Source != sourceDefault {
		tool.Source = sourceDeclared
	}
	for _, leg := range legs {
		tool.Legs |= leg
	}
	return tool, nil
}

// decodeOpen passes over keys that it does not know, because existing files
// carry notes in them. A misspelt key still fails, as a missing one.
func decodeOpen(n yamlfile.Node, required []string, fields yamlfile.Fields) error {
	entries, err := n.Entries()
	if err != nil {
		return err
	}
	for _, key := range required {
		if !slices.ContainsFunc(entries, func(e yamlfile.Entry) bool { return e.Name == key }) {
			return n.Fail("the key "+key+" is missing", "write tools: [{name: my.tool, capabilities: [private_data]}], with [] for no legs")
		}
	}
	for _, entry := range entries {
		if read, known := fields[entry.Name]; known {
			if err := read(entry.Value); err != nil {
				return err
			}
		}
	}
	return nil
}
