// Package gitdir finds a project's repositories and reads their refs without running git, whose
// config an agent may have written. It also runs git for repositories that no agent can configure.
package gitdir

import (
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// maxFileBytes bounds a config, and the packed refs.
const maxFileBytes = 256 << 20

// Repo is a working tree and its git directories, as absolute paths without links.
type Repo struct {
	WorkTree string
	// Dir has HEAD and the index. Common has all else, and is another directory only for a linked worktree.
	Dir, Common string
}

// ErrUnlinked is for a .git that leads to a directory which does not lead back. An agent may have
// written it, to be shown another repository in the next run.
var ErrUnlinked = errors.New("its .git leads to a repository that does not name it as a working tree")

// Find returns the repository whose working tree is root. Its error is fs.ErrNotExist if there is none.
func Find(root string) (Repo, error) {
	r, err := Locate(root)
	if err == nil && (!hasHead(r.Dir) || !hasHead(r.Common)) {
		return Repo{}, fs.ErrNotExist
	}
	return r, err
}

// Locate is Find for a repository that may have lost its HEAD.
func Locate(root string) (Repo, error) {
	dir := filepath.Join(root, ".git")
	if text, isPointer := strings.CutPrefix(readLine(dir), "gitdir: "); isPointer {
		dir = from(root, text)
	}
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return Repo{}, err
	}
	r := Repo{root, dir, dir}
	if filepath.Base(filepath.Dir(dir)) == "worktrees" && leadsTo(from(dir, readLine(filepath.Join(dir, "gitdir"))), filepath.Join(root, ".git")) {
		r.Common = filepath.Dir(filepath.Dir(dir))
	} else if !view.Within(dir, root) && workTreeOf(dir) != root {
		return Repo{}, ErrUnlinked
	}
	if view.Within(root, r.Dir) {
		return Repo{}, fs.ErrNotExist
	}
	return r, nil
}

// Submodules returns those that are checked out, at any depth, each before its own.
func (r Repo) Submodules() (all []Repo) {
	for _, dir := range dirsBelow(filepath.Join(r.Dir, "modules")) {
		if tree := workTreeOf(dir); hasHead(dir) && tree != r.WorkTree && view.Within(tree, r.WorkTree) {
			all = append(all, Repo{tree, dir, dir})
		}
	}
	return all
}

// AllDirs returns a git directory, and those of all its worktrees and submodules.
func AllDirs(dir string) []string {
	return slices.Concat([]string{dir}, dirsBelow(filepath.Join(dir, "modules")), dirsBelow(filepath.Join(dir, "worktrees")))
}

// dirsBelow goes by the files that a sandbox protects, since a command could take HEAD away for one run.
func dirsBelow(parent string) (dirs []string) {
	_ = filepath.WalkDir(parent, func(path string, entry fs.DirEntry, _ error) error {
		switch {
		case entry == nil || !entry.IsDir():
		case IsBulk(entry.Name()) && slices.Contains(dirs, filepath.Dir(path)):
			return fs.SkipDir
		case HasConfig(path) || readLine(filepath.Join(path, "commondir")) != "":
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

// IsBulk reports a folder of a git directory that has only data.
func IsBulk(name string) bool {
	return slices.Contains([]string{"objects", "refs", "logs", "lfs"}, name)
}

func hasHead(dir string) bool { return readLine(filepath.Join(dir, Head)) != "" }

// CheckedOutElsewhere reports whether another of the repository's worktrees is on the branch.
func (r Repo) CheckedOutElsewhere(ref string) bool {
	return slices.ContainsFunc(append(dirsBelow(filepath.Join(r.Common, "worktrees")), r.Common), func(dir string) bool {
		inWorktrees := dir == r.Common || filepath.Dir(dir) == filepath.Join(r.Common, "worktrees")
		return dir != r.Dir && inWorktrees && readLine(filepath.Join(dir, Head)) == symbolicPrefix+ref
	})
}

func readLine(path string) string {
	content, _ := regularfile.Read(path, 8<<10) // a file that cannot be read leads nowhere
	return strings.TrimRight(string(content), "\r\n")
}

func from(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

func leadsTo(path, target string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	return err == nil && resolved == target
}

func workTreeOf(dir string) string {
	for _, value := range settings(configFiles(dir), "worktree") {
		tree, _ := filepath.EvalSymlinks(from(dir, value)) // "" if it is not there
		return tree
	}
	return ""
}
