package live

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/run/files/autorun"
	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// Finding is a path that a tool would act on, and that appeared or changed during the run.
type Finding struct {
	Path string `json:"path"`
	Kind string `json:"kind"`
}

// Findings looks at the directories again. It cannot tell the command's changes from the user's.
func (p *Protection) Findings() (found []Finding) {
	for _, root := range p.roots {
		walk(root, func(name string, entry fs.DirEntry) (enter bool) {
			path := filepath.Join(root, name)
			if p.isBulk(path) {
				return false
			}
			kind, isNew := p.kindOf(root, name, entry)
			// The time of the inode's last change is one that no program can set.
			var stat unix.Stat_t
			if kind != "" && unix.Lstat(path, &stat) == nil && (isNew || stat.Ctim.Nano() >= p.began) {
				found = append(found, Finding{path, kind})
			}
			return kind == ""
		})
	}
	return found
}

// kindOf returns "" for an ordinary file, and for a folder whose entries are to be looked at. isNew is
// set for a path that was not there at the start, which may have come in an old folder that was renamed.
func (p *Protection) kindOf(root, name string, entry fs.DirEntry) (kind string, isNew bool) {
	path, inPackage := filepath.Join(root, name), strings.Contains("/"+name, "/node_modules/")
	inGit := func(path string) bool {
		return slices.ContainsFunc(p.gitDirs, func(dir string) bool { return view.Within(path, dir) })
	}
	switch isNew = !p.seen[path] && !inPackage; {
	case strings.EqualFold(entry.Name(), ".git") && !slices.Contains(p.gitDirs, path):
		return "a nested repository", isNew
	case entry.IsDir() && unix.Access(path, unix.R_OK|unix.X_OK) != nil:
		return "a folder that cannot be listed", false
	case entry.IsDir():
		return "", false
	case inGit(path) && (gitdir.IsConfig(path) || entry.Name() == "git-rebase-todo" || filepath.Base(filepath.Dir(path)) == "hooks"):
		return autorun.GitSettings, false
	}
	if entry.Type() == fs.ModeSymlink {
		if target, err := filepath.EvalSymlinks(path); err == nil && inGit(target) {
			return "a link into a git directory", false
		}
	}
	for dir, kind := range p.watched {
		if view.Within(path, dir) {
			return kind, false
		}
	}
	kind = autorun.Kind(name, func(name string) bool { return exists.Entry(filepath.Join(root, name)) })
	// Packages ship their authors' settings, which no tool looks at there.
	if (kind != autorun.Repository && inPackage) || (kind == autorun.Repository && inGit(path)) {
		return "", false
	}
	return kind, isNew
}
