package runner

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/internal/run/project"
	"github.com/egress-pep/egress-pep/registry"
)

func isThere(path string, kind func(os.FileMode) bool) bool {
	info, err := os.Stat(path)
	return err == nil && kind(info.Mode())
}

// places is where a run happens. defaultStateDir may be "", and path is the value of PATH.
type places struct{ stateDir, defaultStateDir, workDir, path string }

// guardedPaths is what a sandbox keeps from its command, in the terms of sandbox.Options.
type guardedPaths struct {
	private, readOnly, hide, show []string
	secretFiles                   secretFiles
	// path is the PATH on which the config's commands may be looked up.
	path string
}

// guardPaths hides what holds a secret, and makes read-only what a later run would trust.
func guardPaths(loaded *config.Config, at places, options *Options, layout agent.Layout) guardedPaths {
	g := guardedPaths{
		private: loaded.SecretPaths(at.stateDir), readOnly: slices.Concat(loaded.TrustedPaths(), []string{registry.ProjectDir}, layout.ReadOnly),
		hide: slices.Concat(layout.Hide, options.Hide), show: slices.Concat(layout.Show, options.Show),
		secretFiles: findSecretFiles(loaded, at.workDir, options.Hide),
	}
	// Other gateways of this user may be running on the default directory, or start on it later.
	if at.defaultStateDir != at.stateDir && at.defaultStateDir != "" {
		g.private = append(g.private, at.defaultStateDir)
	}
	if isThere(options.MissionFile, os.FileMode.IsRegular) {
		g.readOnly = append(g.readOnly, options.MissionFile)
	}
	var programs []string
	g.path, programs = guardCommandPath(loaded.CommandWords(), at)
	g.private, g.readOnly = append(g.private, g.secretFiles.dirs...), append(g.readOnly, programs...)
	return g
}

// guardCommandPath keeps the agent from planting a program that the config's
// commands would run outside the sandbox. It returns a narrower PATH for them, and
// the directories and programs that must be read-only inside. A directory of the
// project, such as a virtual environment's, leaves the PATH and stays writable,
// unless a command needs it.
func guardCommandPath(words []string, at places) (path string, readOnly []string) {
	if len(words) == 0 {
		return at.path, nil
	}
	var kept []string
	for _, dir := range filepath.SplitList(at.path) {
		if !filepath.IsAbs(dir) || !isThere(dir, os.FileMode.IsDir) {
			continue
		}
		var programs []string
		for _, word := range words {
			if program := filepath.Join(dir, word); filepath.Base(word) == word && isThere(program, os.FileMode.IsRegular) {
				programs = append(programs, program)
			}
		}
		if programs != nil || !project.Within(at.workDir, dir) {
			// A program may be a link to elsewhere.
			kept, readOnly = append(kept, dir), append(append(readOnly, dir), programs...)
		}
	}
	return strings.Join(kept, string(filepath.ListSeparator)), readOnly
}

// secretFiles guards custody's files against rotation. A mask sits on a file, not on
// its name, so a file that is renamed into place shows in the sandbox.
type secretFiles struct {
	// dirs hold nothing else, and so can be hidden whole.
	dirs []string
	// exposed are the other files, as they were at the start; nil for a missing one.
	exposed map[string]os.FileInfo
}

func findSecretFiles(c *config.Config, workDir string, hidden []string) secretFiles {
	found := secretFiles{exposed: map[string]os.FileInfo{}}
	var secrets, credentialFiles []string
	for _, source := range c.SecretSources() {
		if source.File != "" {
			secrets = append(secrets, source.File)
		}
	}
	for _, credential := range c.Credentials {
		credentialFiles = append(credentialFiles, credential.CertFile)
	}
	credentialFiles = append(credentialFiles, secrets...)
	for _, file := range secrets {
		dir := filepath.Dir(file)
		entries, err := os.ReadDir(dir)
		// Kubernetes keeps its own bookkeeping under names that start with "..".
		isForeign := func(e os.DirEntry) bool {
			return !strings.HasPrefix(e.Name(), "..") && !slices.Contains(credentialFiles, filepath.Join(dir, e.Name()))
		}
		isHidden := func(path string) bool {
			absolute, err := filepath.Abs(path)
			return err == nil && project.Within(absolute, dir)
		}
		if err == nil && !project.Within(dir, workDir) && dir != os.TempDir() && !slices.ContainsFunc(entries, isForeign) {
			found.dirs = append(found.dirs, dir)
		} else if !slices.ContainsFunc(hidden, isHidden) {
			found.exposed[file], _ = os.Stat(file)
		}
	}
	return found
}

// replaced lists the files that the command may have been able to read.
func (s secretFiles) replaced() (paths []string) {
	for path, before := range s.exposed {
		if now, err := os.Stat(path); err == nil && !now.IsDir() && (before == nil || !os.SameFile(before, now)) {
			paths = append(paths, path)
		}
	}
	return paths
}
