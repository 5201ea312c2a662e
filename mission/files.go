package mission

import (
	"errors"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

const maxFilePaths = 500

// Workspace says what the agent may do to its project.
type Workspace string

// The workspace modes. SharedFiles confines no file at all.
const (
	SharedFiles       Workspace = "shared"
	LiveWorkspace     Workspace = "live"
	CopiedWorkspace   Workspace = "copy"
	ReadOnlyWorkspace Workspace = "read_only"
)

// Files is what a sandbox shows of the host's files. Its paths are as the file has them.
type Files struct {
	Workspace Workspace `json:"workspace"`
	Read      []string  `json:"read,omitempty"`
	Write     []string  `json:"write,omitempty"`
	Hide      []string  `json:"hide,omitempty"`
}

// FilesUnderRun returns the file's Files, or else its version's default.
func (s *Spec) FilesUnderRun() Files {
	switch {
	case s.Files != nil:
		return *s.Files
	case s.Version == 2:
		return Files{Workspace: LiveWorkspace}
	}
	return Files{Workspace: SharedFiles}
}

func readFiles(n yamlfile.Node) (*Files, error) {
	if !n.IsMapping() {
		if _, err := yamlfile.OneOf(SharedFiles)(n); err != nil {
			return nil, n.Fail("expected shared, or a mapping", "write one such as {workspace: copy, read: [~/datasets]}")
		}
		return &Files{Workspace: SharedFiles}, nil
	}
	f := &Files{Workspace: LiveWorkspace}
	err := n.Decode(yamlfile.Fields{
		"workspace": yamlfile.Into(&f.Workspace, yamlfile.OneOf(LiveWorkspace, CopiedWorkspace, ReadOnlyWorkspace)),
		"read":      yamlfile.ListInto(&f.Read, readFilePath(parseFilePath)),
		"write":     yamlfile.ListInto(&f.Write, readFilePath(parseFilePath)),
		"hide":      yamlfile.ListInto(&f.Hide, readFilePath(parseGlob)),
	})
	if err == nil && len(f.Read)+len(f.Write)+len(f.Hide) > maxFilePaths {
		return nil, n.Fail("more than 500 paths", "list their folders")
	}
	return f, err
}

func readFilePath(parse func(string) (string, error)) func(yamlfile.Node) (string, error) {
	return func(n yamlfile.Node) (string, error) {
		if n.IsNull() {
			return "", n.Fail("the path is empty", `write "~" in quotes for the home directory`)
		}
		return yamlfile.Parsed(parse)(n)
	}
}

func parseFilePath(text string) (string, error) {
	if text == "" || len(text) > 4096 || strings.ContainsRune(text, 0) || (text[0] == '~' && text != "~" && text[1] != '/') {
		return "", errors.New("not a path; write one such as ~/datasets, /srv/data, or docs for one in the workspace")
	}
	return text, nil
}

func parseGlob(text string) (string, error) {
	if !doublestar.ValidatePattern(text) {
		return "", errors.New(`not a path or a glob; write one such as "**/.env", and put a backslash before a [ or { that is part of a name`)
	}
	return parseFilePath(text)
}

// Describe says in plain words what a command may do with files. The wording may change between releases.
func (f Files) Describe() string {
	text := map[Workspace]string{
		SharedFiles:       "read and change all your files, but for those that hold credentials",
		LiveWorkspace:     "change this project's files in place",
		CopiedWorkspace:   "change a private copy of this project, which you review and apply afterwards",
		ReadOnlyWorkspace: "read this project's files",
	}[f.Workspace]
	for i, paths := range [][]string{f.Read, f.Write, f.Hide} {
		if len(paths) > 0 {
			text += []string{"; also read ", "; also change ", "; but not see "}[i] + safetext.Line(strings.Join(paths, ", "))
		}
	}
	return text
}
