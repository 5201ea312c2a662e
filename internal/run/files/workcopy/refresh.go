package workcopy

import (
	"context"
	"errors"
	"maps"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/run/files/autorun"
	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// Refresh makes the copy, or brings the host's changes to it, and keeps those of earlier commands.
// repos has the project's repository and its submodules, or is empty. behind is set if the copy has
// commits that are not applied and the host's HEAD has moved, in which case the two are not mixed.
func (c *Copy) Refresh(ctx context.Context, repos []gitdir.Repo, rules Rules) (behind bool, err error) {
	return c.refresh(ctx, repos, rules, false)
}

// Discard makes a slot's copy like the host again. It needs the slot's lock.
func Discard(ctx context.Context, slot *kept.Slot) error {
	c, damaged := Open(slot)
	for name, e := range c.base.Files {
		if e.Role == overlaid {
			if err := c.slot.ForgetOverlay(filepath.Join(c.slot.Project, name)); err != nil {
				return err
			}
		}
	}
	var repos []gitdir.Repo
	for _, r := range c.base.Repos {
		repos = append(repos, r.Repo)
	}
	if damaged == nil && c.base.Files != nil {
		if _, err := c.refresh(ctx, repos, c.base.Rules, true); err == nil {
			return nil
		}
	}
	// The project may have been moved or deleted.
	return errors.Join(os.RemoveAll(c.path(baselineName)), kept.RemoveAll(filepath.Dir(c.Dir())))
}

func (c *Copy) refresh(ctx context.Context, repos []gitdir.Repo, rules Rules, discard bool) (behind bool, err error) {
	if c.base.Files == nil {
		// A first copy that was cut short is not the command's work.
		c.base.Files, c.base.Git, err = entries{}, entries{}, kept.RemoveAll(filepath.Dir(c.Dir()))
	}
	_, filesErr := c.slot.Folder(filesName)
	_, gitErr := c.slot.Folder(gitName)
	if err := errors.Join(err, filesErr, gitErr); err != nil {
		return false, err
	}
	before := c.base
	c.base.Rules = rules
	gitChanged, hasWork := false, !discard && c.gitCopy().hasWork()
	if hasWork {
		now, _ := hostRefs(c.base.Repos[0].Repo) // a repository that is gone has moved too
		if now.Commit() != c.base.Repos[0].Refs.Commit() {
			behind = !c.catchUp(ctx)
			hasWork = behind
		}
	}
	if !hasWork {
		gitChanged, err = c.gitCopy().refresh(repos, discard)
	}
	if err != nil {
		return false, err
	}
	filesChanged, err := c.refreshFiles(ctx, behind, discard)
	if filesChanged || gitChanged || !reflect.DeepEqual(before.Rules, rules) || !reflect.DeepEqual(before.Repos, c.base.Repos) || len(c.base.Files) == 0 {
		err = errors.Join(err, c.save())
	}
	if err != nil {
		return behind, err
	}
	return behind, os.RemoveAll(c.path(unfinishedName))
}

// catchUp reports whether the host has all of the copy's commits, as after a push from inside and a pull outside.
func (c *Copy) catchUp(ctx context.Context) bool {
	ch := &Changes{}
	defer ch.close()
	if c.review(ctx, ch) != nil || slices.ContainsFunc(ch.repos, func(r *repoChanges) bool { return r.hasOwnWork }) {
		return false
	}
	for _, r := range ch.repos {
		maps.Copy(c.base.Files, r.committed)
	}
	return true
}

func (c *Copy) refreshFiles(ctx context.Context, behind, discard bool) (changed bool, err error) {
	roles, err := c.ignoreRules().roles(ctx)
	if err != nil {
		return false, err
	}
	root, rules := c.slot.Project, c.base.Rules
	m, withCommits := mirror{from: root, to: c.Dir(), base: c.base.Files, inGit: autorun.InGit}, c.nestedWithCommits()
	m.overrides = func(name string) bool { return discard || c.unfinished[name] }
	// A file that was copied before it was hidden goes too, unless a command has edited it.
	m.takes = func(name string) bool {
		return m.overrides(name) || (!behind && !covers(withCommits, name)) || c.hides(name)
	}
	m.announce = func(names []string) error {
		return os.WriteFile(c.path(unfinishedName), []byte(strings.Join(names, "\x00")), 0o600)
	}
	m.roleOf = func(name string, s stamp) (role, bool) {
		full := root + "/" + name
		switch r := roles[name]; {
		case rules.hides(full) || path.Base(name) == draftName:
			return 0, false
		case len(c.base.Repos) > 0 && full == c.base.Repos[0].Common:
			return borrowed, true
		case r == overlaid && s.isDir():
			return overlaid, true
		case r != tracked || m.roles[path.Dir(name)] == ignored || autorun.InGit(path.Base(name)):
			return ignored, true
		}
		return tracked, true
	}
	changed, err = m.update()
	for _, name := range m.replaced {
		err = errors.Join(err, c.slot.ForgetOverlay(filepath.Join(root, name)))
	}
	return changed, err
}

// Layers puts the copy in the project's place.
func (c *Copy) Layers() (view.View, error) {
	layers := view.View{{Path: c.slot.Project, Source: c.Dir(), Kind: view.Writable}}
	var failure error
	add := func(host, copied string, base entries) {
		for name, e := range base {
			source := filepath.Join(host, name)
			// The command may have moved the folder that it was in.
			if e.Role < overlaid || blocker(copied, name) != "" || !lstat(filepath.Join(copied, path.Dir(name))).isDir() || !lstat(source).isDir() {
				continue
			}
			if e.Role == overlaid {
				layer, err := c.slot.Overlay(source, view.Cache)
				layers, failure = append(layers, layer), errors.Join(failure, err)
			} else if copied != c.Dir() {
				layers = append(layers, view.Layer{Path: filepath.Join(filepath.Dir(source), hostObjects), Source: source, Kind: view.ReadOnly})
			}
		}
	}
	add(c.slot.Project, c.Dir(), c.base.Files)
	if len(c.base.Repos) > 0 {
		layers = append(layers, view.Layer{Path: c.base.Repos[0].Common, Source: c.path(gitName), Kind: view.Writable})
		add(c.base.Repos[0].Common, c.path(gitName), c.base.Git)
	}
	return layers, failure
}
