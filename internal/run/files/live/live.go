// Package live protects a directory that a command changes in place. It keeps fixed what makes git and
// coding agents run programs, as far as mounts can, and names the rest when the command has ended.
package live

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/run/files/autorun"
	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// Protection is what a sandbox needs for some writable directories.
type Protection struct {
	ReadOnly []string
	// Redirected has the content for each git config, since `git push -u` must be able to write one.
	Redirected map[string][]byte
	// Forbidden paths do not exist, so no mount can cover them, and would have git read another config.
	Forbidden []string

	roots, gitDirs, userHooks []string
	// watched maps a path to the kind of all that is below it.
	watched map[string]string
	// seen has the paths that a tool acts on and that were there at the start.
	seen  map[string]bool
	began int64
}

// Protect takes directories without links, of which one may be a git directory. userHooks is
// what gitdir.UserHooks returns, and onPath has the directories in which a shell finds programs.
func Protect(roots, userHooks, onPath []string) *Protection {
	p := &Protection{Redirected: map[string][]byte{}, roots: roots, userHooks: userHooks, watched: map[string]string{}, seen: map[string]bool{}}
	for _, dir := range onPath {
		p.watched[dir] = autorun.OnPath
	}
	for _, root := range roots {
		if gitdir.HasConfig(root) {
			p.protectGit(root)
		}
		walk(root, func(name string, entry fs.DirEntry) (enter bool) {
			path, kind := filepath.Join(root, name), autorun.Kind(name, func(string) bool { return true })
			if kind != "" || entry.Name() == ".git" {
				p.seen[path] = true
			}
			if entry.Name() == ".git" {
				p.protectRepo(filepath.Dir(path), entry.IsDir())
			} else if isAgentSettings(name) && !isAgentSettings(filepath.Dir(name)) {
				p.ReadOnly = append(p.ReadOnly, path)
			}
			return entry.Name() != ".git" && entry.Name() != "node_modules" && !p.isBulk(path)
		})
	}
	p.began = time.Now().UnixNano()
	return p
}

func isAgentSettings(name string) bool {
	return autorun.Kind(name, func(string) bool { return false }) == autorun.AgentSettings
}

func (p *Protection) isBulk(path string) bool {
	return gitdir.IsBulk(filepath.Base(path)) && slices.Contains(p.gitDirs, filepath.Dir(path))
}

// protectRepo also covers a .git that is no repository just now, which the command could make one again.
func (p *Protection) protectRepo(workTree string, hasOwnDir bool) {
	dir := filepath.Join(workTree, ".git")
	repo := gitdir.Repo{WorkTree: workTree, Dir: dir, Common: dir}
	if !hasOwnDir {
		p.ReadOnly = append(p.ReadOnly, dir)
		if repo, _ = gitdir.Locate(workTree); repo.Common == "" { // it leads to nothing of this project's
			return
		}
	}
	for _, path := range repo.Referred(p.userHooks) {
		p.ReadOnly, p.watched[path] = append(p.ReadOnly, path), autorun.GitSettings
	}
	if slices.ContainsFunc(p.roots, func(root string) bool { return view.Within(repo.Common, root) }) {
		p.protectGit(repo.Common)
	}
}

func (p *Protection) protectGit(common string) {
	for _, dir := range gitdir.AllDirs(common) {
		if slices.Contains(p.gitDirs, dir) {
			continue
		}
		p.gitDirs = append(p.gitDirs, dir)
		file := filepath.Join(dir, "config")
		if info, err := os.Lstat(file); err == nil {
			if config, err := gitdir.ConfigWithoutSecrets(file); err == nil && info.Mode().IsRegular() {
				p.Redirected[file] = config
			} else {
				p.ReadOnly = append(p.ReadOnly, file)
			}
			// Most repositories have this folder, and git takes an empty one for none.
			_ = os.Mkdir(filepath.Join(dir, "hooks"), 0o755)
		}
		for _, name := range []string{"hooks", "commondir", "gitdir", "config.worktree", "objects/info/alternates"} {
			if path := filepath.Join(dir, name); exists.Entry(path) {
				p.ReadOnly = append(p.ReadOnly, path)
			} else if name == "commondir" || (name == "config.worktree" && gitdir.HasWorktreeConfig(common)) {
				p.Forbidden = append(p.Forbidden, path)
			}
		}
	}
}

// walk follows no link, and passes over what it cannot read.
func walk(root string, visit func(name string, entry fs.DirEntry) (enter bool)) {
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != root && !visit(path[len(root)+1:], entry) && entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
}
