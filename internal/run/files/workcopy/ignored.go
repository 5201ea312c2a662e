package workcopy

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
)

// An ignored folder within these bounds is copied, so that `rm -r` and `mvn clean` can remove it.
const maxCopiedEntries, maxCopiedBytes = 2000, 200 << 20

// copyRulesWait bounds git's reading of a command's .gitignore files, of which one may be a pipe.
const copyRulesWait = 10 * time.Second

// ignoreRules asks git which paths within the project it ignores.
type ignoreRules struct {
	slot *kept.Slot
	base *baseline
}

// roles returns the role of each outermost path that the host's repositories ignore.
func (c ignoreRules) roles(ctx context.Context) (map[string]role, error) {
	roles := map[string]role{}
	var large []string
	for _, r := range c.base.Repos {
		listed, err := hostGit(c.slot, r.Repo).Text(ctx, "", "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
		if err != nil {
			return nil, err
		}
		for _, found := range gitdir.Names(listed) {
			name := path.Join(relative(c.slot.Project, r.WorkTree), found)
			if roles[name] = ignored; strings.HasSuffix(found, "/") && (c.base.Files[name].Role == overlaid || isLarge(filepath.Join(c.slot.Project, name))) {
				large = append(large, name)
			}
		}
	}
	// git also lists a folder that is not ignored itself, if all that it has is.
	confirmed, err := c.among(ctx, large)
	for name := range confirmed {
		roles[name] = overlaid
	}
	return roles, err
}

func isLarge(dir string) bool {
	var count, size int64
	return filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil {
				size += info.Size()
			}
		}
		if count++; count > maxCopiedEntries || size > maxCopiedBytes {
			return errors.ErrUnsupported
		}
		return nil
	}) != nil
}

// among goes by the rules of the innermost repository, as the host has them, so the command cannot bring a path back by editing .gitignore.
func (c ignoreRules) among(ctx context.Context, names []string) (map[string]bool, error) {
	found, gits, asked := map[string]bool{}, map[string]gitdir.Git{}, map[string][]string{}
	if len(names) == 0 {
		return found, nil
	}
	for _, r := range c.base.Repos {
		gits[relative(c.slot.Project, r.WorkTree)] = hostGit(c.slot, r.Repo)
	}
	for _, dir := range c.base.nested(c.slot.Project) {
		gits[dir] = gitdir.Git{Project: c.slot.Project, WorkTree: filepath.Join(c.slot.Project, dir)}
	}
	for _, name := range names {
		dir := path.Dir(name)
		for dir != "." && gits[dir].WorkTree == "" {
			dir = path.Dir(dir)
		}
		// git fails on a path that goes through a link.
		if lstat(gits[dir].WorkTree).isDir() && blocker(c.slot.Project, name) == "" {
			asked[dir] = append(asked[dir], name)
		}
	}
	for dir, names := range asked {
		if err := c.check(ctx, gits[dir], dir, names, found); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// inCopy goes by the .gitignore files of the copy, as for a new .venv. That can only leave more out, so a failure is no error.
func (c ignoreRules) inCopy(ctx context.Context, copied string, names []string, found map[string]bool) {
	ctx, cancel := context.WithTimeout(ctx, copyRulesWait)
	defer cancel()
	_ = c.check(ctx, gitdir.Git{Project: c.slot.Project, WorkTree: copied}, ".", names, found)
}

// check adds to found those of the names below dir that git ignores. Where a command could have configured
// the repository, git has no Dir, and gets an empty one.
func (c ignoreRules) check(ctx context.Context, git gitdir.Git, dir string, names []string, found map[string]bool) (err error) {
	if git.Dir == "" {
		if git.Dir, err = os.MkdirTemp(c.slot.Dir, "review-"); err != nil {
			return err
		}
		defer os.RemoveAll(git.Dir)
		if _, err := (gitdir.Git{Project: git.Project, Dir: git.Dir}).Text(ctx, "", "init", "--quiet", "--bare", "--template="); err != nil {
			return err
		}
	}
	var asked strings.Builder
	for _, name := range names {
		asked.WriteString("./" + strings.TrimPrefix(name, dir+"/") + "\x00")
	}
	answer, err := git.Text(ctx, asked.String(), "check-ignore", "-z", "--no-index", "--stdin")
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		err = nil // none is
	}
	for _, name := range gitdir.Names(answer) {
		found[path.Join(dir, name)] = true
	}
	return err
}
