// Package workcopy gives a command a private copy of its project, and later brings over what a
// person chose of its changes.
//
// Nothing in the copy is trusted. No link in it is followed, and git never runs on its repositories.
package workcopy

import (
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// These are in a slot's directory.
const baselineName, unfinishedName, filesName, gitName = "baseline", "unfinished", "copy/files", "copy/git"

// Rules says which of a project's paths get special care. All are absolute.
type Rules struct {
	// Hidden paths, and those that match HiddenGlobs, are neither copied nor brought back.
	Hidden, HiddenGlobs []string
	// Held maps more paths, and HeldGlobs more patterns, to the reason why a change there needs to be included by name.
	Held, HeldGlobs map[string]string
	// UserHooks is what gitdir.UserHooks returns.
	UserHooks []string
}

func (r Rules) hides(path string) bool {
	return slices.Contains(r.Hidden, path) || slices.ContainsFunc(r.HiddenGlobs, func(glob string) bool { return doublestar.MatchUnvalidated(glob, path) })
}

// baseline is what the host and the copy had in common when they were last alike. No sandbox can see it.
type baseline struct {
	Rules Rules
	// Files is for the working tree, and Git for the common git directory.
	Files, Git entries
	// Repos has the project's repository first, and then its submodules.
	Repos []repoBaseline
}

// nested returns the folders of the host's that have a repository which is no submodule.
func (b *baseline) nested(project string) (dirs []string) {
	for name, e := range b.Files {
		isKnown := func(r repoBaseline) bool { return r.WorkTree == filepath.Join(project, path.Dir(name)) }
		if strings.HasSuffix(name, "/.git") && e.Host.exists() && b.Files[path.Dir(name)].Role == tracked && !slices.ContainsFunc(b.Repos, isKnown) {
			dirs = append(dirs, path.Dir(name))
		}
	}
	return dirs
}

type entries map[string]entry

type entry struct {
	Host, Copy stamp
	// Version is the zero value for a file that is never brought back.
	Version version
	Role    role
}

// role says how a path is treated.
type role uint8

const (
	// tracked files are the project's own, whether or not git has them yet.
	tracked role = iota
	// ignored files are copied and never brought back.
	ignored
	// overlaid directories are ignored ones that are too large to copy.
	overlaid
	// borrowed directories hold git's objects, which the copy reads from the host's.
	borrowed
)

type repoBaseline struct {
	gitdir.Repo
	Refs gitdir.Refs
}

// Copy is the copy in one slot.
type Copy struct {
	slot *kept.Slot
	base baseline
	// unfinished has the paths of a refresh that was cut short, at which the copy holds no work.
	unfinished map[string]bool
}

// Open reads a slot's copy. One that was never made has no changes.
func Open(slot *kept.Slot) (*Copy, error) {
	c := &Copy{slot: slot, unfinished: map[string]bool{}}
	unfinished, _ := os.ReadFile(c.path(unfinishedName)) // there is usually no such file
	for _, name := range gitdir.Names(string(unfinished)) {
		c.unfinished[name] = true
	}
	stored, err := os.ReadFile(c.path(baselineName))
	if errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	if err == nil && gob.NewDecoder(bytes.NewReader(stored)).Decode(&c.base) != nil {
		err = fmt.Errorf("%s is damaged; take what you need from %s, and start with --fresh", c.path(baselineName), c.Dir())
	}
	return c, err
}

// Dir is where the host has the copy's files.
func (c *Copy) Dir() string { return c.path(filesName) }

func (c *Copy) path(name string) string { return filepath.Join(c.slot.Dir, name) }

func (c *Copy) save() error {
	var stored bytes.Buffer
	if err := gob.NewEncoder(&stored).Encode(c.base); err != nil {
		return err
	}
	return keyfile.Replace(c.path(baselineName), stored.Bytes())
}

// hides takes a path within the project.
func (c *Copy) hides(name string) bool {
	return inAny(name, func(name string) bool { return c.base.Rules.hides(c.slot.Project + "/" + name) })
}

// nestedWithCommits returns the git directories of nested repositories in which a command has moved HEAD.
func (c *Copy) nestedWithCommits() (dirs []string) {
	for _, dir := range c.base.nested(c.slot.Project) {
		if log := dir + "/.git/logs/HEAD"; lstat(filepath.Join(c.Dir(), log)).exists() && lstat(filepath.Join(c.Dir(), log)) != c.base.Files[log].Copy {
			dirs = append(dirs, dir+"/.git")
		}
	}
	return dirs
}

func (c *Copy) gitCopy() gitCopy { return gitCopy{c.path(gitName), &c.base} }

func (c *Copy) ignoreRules() ignoreRules { return ignoreRules{c.slot, &c.base} }

func hostRefs(r gitdir.Repo) (gitdir.Refs, error) {
	return gitdir.ReadRefs(r.Common, relative(r.Common, r.Dir), ".")
}

func hostGit(slot *kept.Slot, r gitdir.Repo) gitdir.Git {
	return gitdir.Git{Project: slot.Project, Dir: r.Dir, WorkTree: r.WorkTree}
}

// relative returns "" for a path that is not within dir.
func relative(dir, path string) string {
	if name, err := filepath.Rel(dir, path); err == nil && view.Within(path, dir) {
		return name
	}
	return ""
}
