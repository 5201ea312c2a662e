package workcopy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
)

// draftName is where a file is written before it takes its place. The next apply reuses one that was left behind.
const draftName = ".egress-pep-apply"

// Choice has paths in the project, each of which stands for all below it. Exclude may also name branches.
type Choice struct{ Include, Exclude []string }

func covers(chosen []string, name string) bool {
	return name != "" && inAny(name, func(name string) bool { return slices.Contains(chosen, name) })
}

func (choice Choice) takesFile(f File) bool {
	return !covers(choice.Exclude, f.Path) && !covers(choice.Exclude, f.From) && (f.Held == "" || covers(choice.Include, f.Path) || covers(choice.Include, f.From))
}

func (choice Choice) takesBranch(b Branch) bool {
	return !slices.Contains(choice.Exclude, b.Name) && !slices.ContainsFunc(slices.Collect(maps.Keys(b.Held)), func(name string) bool { return !covers(choice.Include, name) })
}

// Split returns the changes that the choice takes, and the rest. Its error names a choice that matches nothing.
func (ch *Changes) Split(choice Choice) (taken, rest *Changes, err error) {
	taken = &Changes{Files: []File{}, Branches: []Branch{}, Left: []string{}, copied: ch.copied, ignored: ch.ignored, repos: ch.repos}
	rest = &Changes{Files: []File{}, Branches: []Branch{}, Left: ch.Left}
	var names []string
	for _, f := range ch.Files {
		part := map[bool]*Changes{true: taken, false: rest}[choice.takesFile(f)]
		part.Files, names = append(part.Files, f), append(names, f.Path, f.From)
	}
	for _, b := range ch.Branches {
		part := map[bool]*Changes{true: taken, false: rest}[choice.takesBranch(b)]
		part.Branches, names = append(part.Branches, b), slices.AppendSeq(append(names, b.Name), maps.Keys(b.Held))
	}
	for _, chosen := range slices.Concat(choice.Include, choice.Exclude) {
		if !slices.ContainsFunc(names, func(name string) bool { return covers([]string{chosen}, name) }) {
			return nil, nil, fmt.Errorf("no change is at %s; give a path as `egress-pep changes list` shows it", safetext.Quote(chosen))
		}
	}
	return taken, rest, nil
}

// Apply brings over what Split took, and needs the slot's lock. It changes nothing if anything is in
// conflict. If it is cut short, the copy still has it all, and another Apply finishes the work.
func (c *Copy) Apply(ctx context.Context, taken, rest *Changes) error {
	var moves []*refMove
	for _, r := range taken.repos {
		moves = append(moves, planMove(r, taken.Branches))
	}
	if conflicts := c.conflicts(ctx, taken, moves); conflicts != nil {
		return fmt.Errorf("nothing was applied:\n  %s\nUndo your own change, or leave the copy's out with --exclude NAME", strings.Join(conflicts, "\n  "))
	}
	// What was ignored when it was written stays in the copy, whatever the new rules are.
	if slices.ContainsFunc(taken.Files, func(f File) bool { return isIgnoreFile(f.Path) || isIgnoreFile(f.From) }) {
		for name := range taken.ignored {
			if !c.base.Files[name].Copy.exists() {
				c.base.Files[name] = entry{Role: ignored}
			}
		}
		if err := c.save(); err != nil {
			return err
		}
	}
	err := c.applyFiles(taken)
	for _, move := range moves {
		if err == nil {
			err = move.carryOut(ctx)
		}
		// Once nothing of a repository is left to bring over, the next run starts from the host's.
		if r := move.repo; err == nil && !slices.ContainsFunc(rest.Branches, func(b Branch) bool { return b.repo == r }) {
			stash := r.base.Refs[gitdir.Stash]
			r.base.Refs = maps.Clone(r.copied)
			r.base.Refs[gitdir.Stash] = stash
			maps.Copy(c.base.Files, r.committed)
		}
	}
	return errors.Join(err, c.save())
}

func (c *Copy) conflicts(ctx context.Context, taken *Changes, moves []*refMove) (all []string) {
	removed := map[string]bool{}
	for _, f := range taken.Files {
		removed[f.Path], removed[f.From] = removed[f.Path] || f.Status == Deleted, true
	}
	for _, f := range taken.Files {
		if inWay := blocker(c.slot.Project, f.Path); f.Conflict {
			all = append(all, safetext.Line(f.Path)+": you have changed it too")
		} else if f.Status != Deleted && inWay != "" && !removed[inWay] {
			all = append(all, safetext.Line(f.Path)+": its folder "+safetext.Line(inWay)+" is a file or a link here")
		} else if f.host.isDir() && slices.ContainsFunc(c.hostPathsAt(f.Path), func(name string) bool { return c.hostStamp(name).isFile() && !removed[name] }) {
			all = append(all, safetext.Line(f.Path)+": it is a folder here, with files that are not being deleted")
		}
	}
	for _, b := range taken.Branches {
		if b.Conflict != "" {
			all = append(all, safetext.Line(b.Name)+": "+b.Conflict)
		}
	}
	for i := 0; all == nil && i < len(moves); i++ {
		if err := moves[i].check(ctx); err != nil {
			all = append(all, err.Error())
		}
	}
	return all
}

// hostPathsAt returns a folder of the host's and all that is in it, in order.
func (c *Copy) hostPathsAt(dir string) []string {
	names := []string{dir}
	s := scanner{visit: func(name string, _ stamp) (bool, bool) {
		names = append(names, dir+"/"+name)
		return true, true
	}}
	_, _ = s.scan(filepath.Join(c.slot.Project, dir)) // it may have gone with its last file
	return slices.Sorted(slices.Values(names))
}

func (c *Copy) applyFiles(taken *Changes) error {
	root, err := os.OpenRoot(c.slot.Project)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, f := range taken.Files {
		name, listed := f.Path, f.host
		if f.Status == Renamed {
			name, listed = f.From, f.fromHost
		} else if f.Status != Deleted {
			continue
		}
		if err := c.checkUnchanged(name, listed); err != nil {
			return err
		}
		if err := root.Remove(name); err != nil {
			return err
		}
		delete(c.base.Files, name)
		// A folder that holds anything else, ignored files too, stays.
		for dir := path.Dir(name); dir != "." && !taken.copied[dir].isDir() && root.Remove(dir) == nil; dir = path.Dir(dir) {
			delete(c.base.Files, dir)
		}
	}
	for _, f := range taken.Files {
		if f.Status != Deleted {
			if err := c.writeFile(root, f); err != nil {
				return fmt.Errorf("stopped at %s: %w; the copy still has all its changes", safetext.Line(f.Path), err)
			}
		}
	}
	return nil
}

func (c *Copy) checkUnchanged(name string, listed stamp) error {
	if now := c.hostStamp(name); blocker(c.slot.Project, name) != "" || (now != listed && now.isFile()) {
		return &fs.PathError{Op: "apply", Path: safetext.Line(name), Err: errMoved}
	}
	return nil
}

func (c *Copy) writeFile(root *os.Root, f File) error {
	if err := c.checkUnchanged(f.Path, f.host); err != nil {
		return err
	}
	content, err := open(c.Dir(), f.Path, f.copy)
	if err != nil {
		return err
	}
	defer content.Close()
	draft := path.Join(path.Dir(f.Path), draftName)
	if err := errors.Join(c.makeFolder(root, path.Dir(f.Path)), root.RemoveAll(draft)); err != nil {
		return err
	}
	hash := sha256.New()
	if err = writeDraft(root, draft, f.copy, io.TeeReader(content, hash)); err == nil && f.host.isDir() {
		// A folder that is not empty stays, and the rename then fails.
		for _, name := range slices.Backward(c.hostPathsAt(f.Path)) {
			if c.hostStamp(name).isDir() && root.Remove(name) == nil {
				delete(c.base.Files, name)
			}
		}
	}
	if err == nil {
		err = c.checkUnchanged(f.Path, f.host)
	}
	// A rename also leaves alone any other name that the old file has.
	if err == nil {
		err = root.Rename(draft, f.Path)
	}
	if err != nil {
		return errors.Join(err, root.RemoveAll(draft))
	}
	c.base.Files[f.Path] = entry{Host: c.hostStamp(f.Path), Copy: f.copy, Version: version{f.copy.Mode, [sha256.Size]byte(hash.Sum(nil))}}
	return nil
}

// makeFolder gives a new folder the permissions that it has in the copy.
func (c *Copy) makeFolder(root *os.Root, name string) error {
	if name == "." || c.hostStamp(name).isDir() {
		return nil
	}
	copied, err := os.Lstat(filepath.Join(c.Dir(), name))
	if err = cmp.Or(err, c.makeFolder(root, path.Dir(name))); err != nil {
		return err
	}
	return root.Mkdir(name, copied.Mode().Perm()&0o775)
}

func writeDraft(root *os.Root, name string, like stamp, content io.Reader) error {
	if like.isLink() {
		target, _ := io.ReadAll(content) // it is in memory
		return root.Symlink(string(target), name)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Chmod(fs.FileMode(like.Mode&0o777)), file.Sync(), file.Close())
}
