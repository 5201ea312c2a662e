package workcopy

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/egress-pep/egress-pep/internal/run/files/autorun"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
)

// Status is what happened to a file.
type Status string

// The statuses. ModeChanged is for a file whose content is the same.
const (
	Added       Status = "added"
	Modified    Status = "modified"
	ModeChanged Status = "mode"
	Deleted     Status = "deleted"
	Renamed     Status = "renamed"
)

// File is one changed file or link. Its paths are within the project, and are the command's own text.
type File struct {
	Path   string `json:"path"`
	Status Status `json:"status"`
	From   string `json:"from,omitempty"`
	// Held says why the file needs to be included by name, or is "".
	Held string `json:"held,omitempty"`
	// Conflict is set if the host's file has changed too.
	Conflict bool `json:"conflict,omitempty"`

	// host and copy are those of Path, and fromHost that of From.
	host, copy, fromHost stamp
	// version has no digest if the file's size shows that it is like no other.
	version version
}

// Changes is how a copy differs from what the host had.
type Changes struct {
	Files    []File   `json:"files"`
	Branches []Branch `json:"branches"`
	// Left names what is in the copy and is never brought over.
	Left []string `json:"left"`

	copied listing
	// ignored has the new and the deleted files that the host's rules ignore.
	ignored map[string]bool
	repos   []*repoChanges
}

func (ch *Changes) close() {
	for _, r := range ch.repos {
		if r.objects != nil {
			_ = os.RemoveAll(r.objects.dir) // it only takes room
		}
	}
}

// Empty reports a copy that holds no work.
func (ch *Changes) Empty() bool { return len(ch.Files)+len(ch.Branches)+len(ch.Left) == 0 }

// Review finds a slot's changes, and changes nothing on the host. They can be applied or shown as a diff until use returns.
func Review(ctx context.Context, slot *kept.Slot, use func(*Copy, *Changes) error) error {
	c, err := Open(slot)
	if err != nil {
		return err
	}
	ch := &Changes{Files: []File{}, Branches: []Branch{}, Left: []string{}}
	defer ch.close()
	if c.base.Files != nil {
		if !lstat(slot.Project).isDir() {
			return fmt.Errorf("its project %s is not there; move that back, or take what you need from %s", slot.Project, c.Dir())
		}
		if err := c.review(ctx, ch); err != nil {
			return err
		}
	}
	return use(c, ch)
}

func (c *Copy) review(ctx context.Context, ch *Changes) error {
	names, err := c.candidates(ctx, ch)
	if err != nil {
		return err
	}
	held, sizes := newHolder(c.slot.Project, &c.base, ch.copied), map[int64]bool{}
	for _, name := range names {
		sizes[c.base.Files[name].Copy.Size] = true
	}
	for _, name := range names {
		f, err := c.compare(name, ch.copied[name], sizes)
		if err != nil {
			return err
		}
		if f.Status != "" {
			target, _ := os.Readlink(filepath.Join(c.Dir(), name)) // "" unless it is a link
			if f.Held = held.why(name, target); f.Status == Deleted && ch.ignored[name] {
				f.Held = "it may have moved to a path that is ignored, as its own is"
			}
			ch.Files = append(ch.Files, f)
		}
	}
	for i := range c.base.Repos {
		r := &repoChanges{copy: c, base: &c.base.Repos[i], held: held}
		ch.repos = append(ch.repos, r)
		if err := r.review(ctx, ch); err != nil {
			return err
		}
	}
	holdWithSubmodules(ch.Branches)
	c.findRenames(ch)
	slices.Sort(ch.Left)
	return nil
}

// candidates returns the paths that may have changed, less those that are ignored or hidden.
func (c *Copy) candidates(ctx context.Context, ch *Changes) (names []string, err error) {
	var newRepos, added, asked []string
	s := scanner{own: true, visit: func(name string, _ stamp) (listed, entered bool) {
		old := c.base.Files[name]
		if autorun.InGit(path.Base(name)) && !old.Host.exists() {
			newRepos = append(newRepos, name)
		}
		listed = !autorun.InGit(path.Base(name)) && !c.base.Rules.hides(c.slot.Project+"/"+name) && path.Base(name) != draftName
		return listed, old.Role < overlaid
	}}
	if ch.copied, err = s.scan(c.Dir()); err != nil {
		return nil, err
	}
	for name, now := range ch.copied {
		if old := c.base.Files[name]; now.isFile() && old.Role == tracked && !old.Copy.isFile() {
			added = append(added, name)
		}
	}
	nested := c.base.nested(c.slot.Project)
	for name, old := range c.base.Files {
		if old.Role != tracked || !old.Copy.isFile() || old.Copy == ch.copied[name] {
			continue
		}
		if c.hides(name) {
			if lstat(filepath.Join(c.Dir(), name)).isFile() {
				ch.Left = append(ch.Left, "the change to "+name+", while runs hide it or have the host's")
			}
		} else if names = append(names, name); covers(nested, name) || !ch.copied[name].exists() {
			asked = append(asked, name)
		}
	}
	if ch.ignored, err = c.ignoreRules().among(ctx, slices.Concat(added, newRepos, asked)); err != nil {
		return nil, err
	}
	added = slices.DeleteFunc(append(added, newRepos...), func(name string) bool { return ch.ignored[name] })
	leftOut := map[string]bool{}
	if slices.ContainsFunc(slices.Concat(names, added), isIgnoreFile) {
		c.ignoreRules().inCopy(ctx, c.Dir(), added, leftOut)
	}
	for _, name := range added {
		// A package manager may clone a dependency into a folder that is ignored.
		if !leftOut[name] && autorun.InGit(name) {
			ch.Left = append(ch.Left, "the nested repository "+name)
		} else if !leftOut[name] {
			names = append(names, name)
		}
	}
	for _, dir := range c.nestedWithCommits() {
		ch.Left = append(ch.Left, "the commits in the nested repository "+dir)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return c.unfinished[name] || (ch.ignored[name] && covers(nested, name)) })
	return slices.Sorted(slices.Values(names)), nil
}

func isIgnoreFile(name string) bool { return path.Base(name) == ".gitignore" }

// hostStamp takes a path that goes through a link for one that is not there.
func (c *Copy) hostStamp(name string) stamp {
	if blocker(c.slot.Project, name) != "" {
		return stamp{}
	}
	return lstat(filepath.Join(c.slot.Project, name))
}

// compare returns no Status if the file is as it began, or as the host now has it. It reads the file only if it
// has one of the sizes or that of the host's, since a command can make one of a terabyte at no cost.
func (c *Copy) compare(name string, copied stamp, sizes map[int64]bool) (f File, err error) {
	old := c.base.Files[name]
	f = File{Path: name, host: c.hostStamp(name), copy: copied}
	if copied.isFile() && !copied.isLink() && copied.Mode&0o400 == 0 {
		_ = os.Chmod(filepath.Join(c.Dir(), name), os.FileMode(copied.Mode&0o777|0o400)) // the read reports a failure
		f.copy = lstat(filepath.Join(c.Dir(), name))
	}
	if f.version.Mode = f.copy.Mode; sizes[f.copy.Size] || f.copy.Size == f.host.Size || !f.copy.isFile() {
		if f.version, err = versionOf(c.Dir(), name, f.copy); err != nil {
			return f, err
		}
	}
	host, unreadable := versionOf(c.slot.Project, name, f.host)
	switch {
	case (f.version == host && unreadable == nil) || (f.version == old.Version && old.Version.Mode != 0):
		return f, nil
	case !f.copy.isFile():
		f.Status = Deleted
	case !old.Copy.isFile():
		f.Status = Added
	case f.version.Digest == host.Digest && f.copy.isLink() == f.host.isLink():
		f.Status = ModeChanged
	default:
		f.Status = Modified
	}
	f.Conflict = f.host != old.Host && (f.host.isFile() || old.Host.isFile()) && (host != old.Version || host.Mode == 0)
	return f, nil
}

// findRenames joins each deleted file to an added one that has its content.
func (c *Copy) findRenames(ch *Changes) {
	deleted := map[version][]File{}
	for _, f := range ch.Files {
		if was := c.base.Files[f.Path].Version; f.Status == Deleted && was.Mode != 0 && f.host.Size > 0 {
			deleted[was] = append(deleted[was], f)
		}
	}
	moved := map[string]bool{}
	for i, f := range ch.Files {
		if sources := deleted[f.version]; f.Status == Added && len(sources) > 0 {
			f.Status, f.From, f.fromHost = Renamed, sources[0].Path, sources[0].host
			f.Held, f.Conflict = cmp.Or(f.Held, sources[0].Held), f.Conflict || sources[0].Conflict
			ch.Files[i], deleted[f.version], moved[f.From] = f, sources[1:], true
		}
	}
	ch.Files = slices.DeleteFunc(ch.Files, func(f File) bool { return moved[f.Path] })
}
