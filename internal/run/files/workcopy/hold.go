package workcopy

import (
	"cmp"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egress-pep/egress-pep/internal/run/files/autorun"
	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
)

// holder knows which paths within a project need to be included by name.
type holder struct {
	project string
	base    *baseline
	copied  listing
	// special has the reasons for paths that are not known by their names.
	special map[string]string
}

func newHolder(project string, base *baseline, copied listing) *holder {
	h := &holder{project, base, copied, map[string]string{}}
	var repos []gitdir.Repo
	for _, r := range base.Repos {
		repos = append(repos, r.Repo)
	}
	for _, dir := range base.nested(project) {
		if r, err := gitdir.Locate(filepath.Join(project, dir)); err == nil {
			repos = append(repos, r)
		}
	}
	for _, r := range repos {
		for _, path := range r.Referred(base.Rules.UserHooks) {
			h.special[relative(project, path)] = autorun.GitSettings
		}
	}
	for path, reason := range base.Rules.Held {
		h.special[relative(project, path)] = reason
	}
	// Where such a file is a link, its target is run in its place.
	for name, e := range base.Files {
		if e.Host.isLink() && autorun.Kind(name, h.exists) != "" {
			if target, err := filepath.EvalSymlinks(filepath.Join(project, name)); err == nil {
				h.special[relative(project, target)] = autorun.Kind(name, h.exists)
			}
		}
	}
	delete(h.special, "")
	return h
}

func (h *holder) exists(name string) bool {
	return h.copied[name].isFile() || h.base.Files[name].Host.isFile()
}

// why returns "" for an ordinary path. target is that of a link, or "".
func (h *holder) why(name, target string) (reason string) {
	if target != "" && leadsOut(name, target) {
		return "a link that may lead out of the project"
	}
	for within, kind := range h.special {
		// A link or a file in place of its folder redirects it too.
		if name == within || strings.HasPrefix(name, within+"/") || strings.HasPrefix(within, name+"/") {
			reason = max(reason, kind)
		}
	}
	for glob, kind := range h.base.Rules.HeldGlobs {
		if doublestar.MatchUnvalidated(glob, h.project+"/"+name) {
			reason = max(reason, kind)
		}
	}
	if target != "" && slices.Contains([]string{".github", ".yarn", "templates"}, strings.ToLower(path.Base(name))) {
		reason = "a link in place of a folder of settings"
	}
	return cmp.Or(autorun.Kind(name, h.exists), reason)
}

// leadsOut allows ".." only at a target's start, since after another link it could lead anywhere.
func leadsOut(name, target string) bool {
	rest := target
	for strings.HasPrefix(rest, "../") {
		rest = rest[len("../"):]
	}
	resolved := path.Join(path.Dir(name), target)
	return path.IsAbs(target) || !filepath.IsLocal(resolved) || autorun.InGit(resolved) || (rest != ".." && slices.Contains(strings.Split(rest, "/"), ".."))
}

// holdWithSubmodules keeps a branch from naming a submodule's commit that stays in the copy. A
// submodule's branches come after those of its parent.
func holdWithSubmodules(branches []Branch) {
	for _, inner := range slices.Backward(branches) {
		for _, outer := range branches {
			if slices.Contains(outer.submodules, inner.Submodule) {
				maps.Copy(outer.Held, inner.Held)
			}
		}
	}
}
