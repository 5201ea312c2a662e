package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
)

func isThere(path string, kind func(os.FileMode) bool) bool {
	info, err := os.Stat(path)
	return err == nil && kind(info.Mode())
}

// holds reports whether path is dir, or is below it.
func holds(dir, path string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// guardCommandPath keeps the agent from planting a program that the config's
// commands would run outside the sandbox. It narrows this process's PATH, and returns
// the directories and programs that must be read-only inside. A directory of the
// project, such as a virtual environment's, leaves the PATH and stays writable,
// unless a command needs it.
func guardCommandPath(words []string, workDir string) (readOnly []string, err error) {
	if len(words) == 0 {
		return nil, nil
	}
	var kept []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		if !filepath.IsAbs(dir) || !isThere(dir, os.FileMode.IsDir) {
			continue
		}
		var programs []string
		for _, word := range words {
			if program := filepath.Join(dir, word); filepath.Base(word) == word && isThere(program, os.FileMode.IsRegular) {
				programs = append(programs, program)
			}
		}
		if programs != nil || !holds(workDir, dir) {
			// A program may be a link to elsewhere.
			kept, readOnly = append(kept, dir), append(append(readOnly, dir), programs...)
		}
	}
	return readOnly, os.Setenv("PATH", strings.Join(kept, string(filepath.ListSeparator)))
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
	var secrets, custodys []string
	for _, source := range c.SecretSources() {
		if source.File != "" {
			secrets = append(secrets, source.File)
		}
	}
	for _, credential := range c.Credentials {
		custodys = append(custodys, credential.CertFile)
	}
	custodys = append(custodys, secrets...)
	for _, file := range secrets {
		dir := filepath.Dir(file)
		entries, err := os.ReadDir(dir)
		// Kubernetes keeps its own bookkeeping under names that start with "..".
		isForeign := func(e os.DirEntry) bool {
			return !strings.HasPrefix(e.Name(), "..") && !slices.Contains(custodys, filepath.Join(dir, e.Name()))
		}
		isHidden := func(path string) bool {
			absolute, err := filepath.Abs(path)
			return err == nil && holds(absolute, dir)
		}
		if err == nil && !holds(dir, workDir) && dir != os.TempDir() && !slices.ContainsFunc(entries, isForeign) {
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
		if now, err := os.Stat(path); err == nil && (before == nil || !os.SameFile(before, now)) {
			paths = append(paths, path)
		}
	}
	return paths
}
