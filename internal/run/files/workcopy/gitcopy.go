package workcopy

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
)

// hostObjects is where a git directory of the copy has the host's objects, read-only.
const hostObjects = "host-objects"

// gitCopy is the copy of the project's common git directory, which has those of its submodules in it.
type gitCopy struct {
	dir  string
	base *baseline
}

// nameOf takes a path of the host's.
func (g gitCopy) nameOf(path ...string) string {
	return relative(g.base.Repos[0].Common, filepath.Join(path...))
}

func (g gitCopy) refs(r gitdir.Repo) (gitdir.Refs, error) {
	return gitdir.ReadRefs(g.dir, g.nameOf(r.Dir), g.nameOf(r.Common))
}

// wrote reports whether a command has made or changed any of these in a repository's own directory.
func (g gitCopy) wrote(r gitdir.Repo, names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		now := lstat(filepath.Join(g.dir, g.nameOf(r.Dir, name)))
		return now.exists() && now != g.base.Git[g.nameOf(r.Dir, name)].Copy
	})
}

func (g gitCopy) isMidway(r gitdir.Repo) bool {
	return g.wrote(r, "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
}

// hasWork reports whether a command has made or moved a branch, HEAD or the stash, or is midway through a merge.
func (g gitCopy) hasWork() bool {
	for _, r := range g.base.Repos {
		now, _ := g.refs(r.Repo) // what cannot be read holds no work
		for name, value := range now {
			if r.Refs[name] != value || g.isMidway(r.Repo) {
				return true
			}
		}
	}
	return false
}

// refresh gives the copy the host's branches, and the host's other changes. Unless reset is set, it
// keeps the rest of what commands did, such as their tags, remotes and staged files.
func (g gitCopy) refresh(repos []gitdir.Repo, reset bool) (changed bool, err error) {
	if g.base.Repos = nil; len(repos) == 0 {
		return false, nil
	}
	common, dirs := repos[0].Common, map[string]bool{}
	var hostsOwn []string
	for _, dir := range gitdir.AllDirs(common) {
		dirs[relative(common, dir)] = true
		for _, name := range []string{gitdir.Head, gitdir.BranchPrefix, gitdir.Stash, "logs/" + gitdir.Stash, "packed-refs"} {
			hostsOwn = append(hostsOwn, path.Join(relative(common, dir), name))
		}
	}
	for _, r := range repos {
		own, _ := gitdir.ReadRefs(g.dir, relative(common, r.Dir), relative(common, r.Common)) // what cannot be read matches nothing
		if host, _ := hostRefs(r); own.Commit() != host.Commit() {
			hostsOwn = append(hostsOwn, path.Join(relative(common, r.Dir), "index"))
		}
	}
	all := func(string) bool { return true }
	m := mirror{from: common, to: g.dir, base: g.base.Git, takes: all, inGit: all}
	m.overrides = func(name string) bool {
		return reset || !m.copy[name].isFile() || m.host[name].isDir() || covers(hostsOwn, name) || strings.HasSuffix(name, ".lock")
	}
	m.roleOf = func(name string, s stamp) (role, bool) {
		switch inRepo := dirs[path.Dir(name)]; {
		case strings.HasSuffix(name, ".lock"):
			return 0, false
		case inRepo && s.isDir() && path.Base(name) == "objects":
			return borrowed, true
		case inRepo && s.isDir() && path.Base(name) == "lfs":
			return overlaid, true
		}
		return ignored, true
	}
	if changed, err = m.update(); err != nil {
		return changed, err
	}
	for name, e := range g.base.Git {
		if e.Role == borrowed {
			err = errors.Join(err, setUpObjects(filepath.Join(g.dir, name), reset))
		}
	}
	for _, r := range repos {
		g.base.Repos = append(g.base.Repos, repoBaseline{Repo: r})
		// The host may have moved on since its refs were copied.
		refs, refsErr := g.refs(r)
		g.base.Repos[len(g.base.Repos)-1].Refs, err = refs, errors.Join(err, refsErr)
	}
	return changed, err
}

// setUpObjects puts a store of objects on top of the host's.
func setUpObjects(objects string, reset bool) error {
	// info is made anew, since a command may have left a link there.
	info := filepath.Join(objects, "info")
	if err := kept.RemoveAll(map[bool]string{true: objects, false: info}[reset]); err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(info, 0o755), os.WriteFile(filepath.Join(info, "alternates"), []byte("../"+hostObjects+"\n"), 0o644))
}
