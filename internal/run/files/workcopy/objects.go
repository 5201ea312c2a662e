package workcopy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
)

var objectFile = lazy.Regexp(`^([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]{40,64}\.(pack|idx))$`)

// verified is a temporary repository of our own, with the host's objects and those of the copy that passed
// git's checks. All that is shown of a commit is read from it, and its pack is what the host gets.
type verified struct {
	gitdir.Git
	dir string
	// known has a line "^ID" for each commit that the host has a name for.
	known string
}

func (v *verified) packPath() string { return filepath.Join(v.dir, "new.pack") }

// verify takes the objects that the commits need from the copy of a repository.
func (c *Copy) verify(ctx context.Context, r repoBaseline, commits []string) (_ *verified, err error) {
	v := &verified{}
	if v.dir, err = os.MkdirTemp(c.slot.Dir, "review-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(v.dir) // the first error is the one to report
		}
	}()
	if v.known, err = hostGit(c.slot, r.Repo).Text(ctx, "", "for-each-ref", "--format=^%(objectname)", "refs/heads", "refs/remotes", "refs/tags"); err != nil {
		return nil, err
	}
	if host, _ := hostRefs(r.Repo); host.Commit() != "" { // it may have none
		v.known += "^" + host.Commit() + "\n"
	}
	untrusted, untrustedErr := c.newRepo(ctx, r.Repo, filepath.Join(v.dir, "untrusted"), commits[0])
	v.Git, err = c.newRepo(ctx, r.Repo, filepath.Join(v.dir, "verified"), commits[0])
	if err := errors.Join(err, untrustedErr); err != nil {
		return nil, err
	}
	if err := linkObjects(c.path(gitName), path.Join(relative(c.base.Repos[0].Common, r.Common), "objects"), filepath.Join(untrusted.Dir, "objects")); err != nil {
		return nil, err
	}
	pack, err := os.Create(v.packPath())
	if err != nil {
		return nil, err
	}
	wanted := strings.Join(commits, "\n") + "\n" + v.known
	if err := errors.Join(untrusted.Run(ctx, strings.NewReader(wanted), pack, "pack-objects", "--revs", "--stdout", "-q"), pack.Close()); err != nil {
		return nil, err
	}
	// This names each object by its content, and refuses a malformed one, such as a tree that has a .git.
	if err := v.importInto(ctx, v.Git); err != nil {
		return nil, err
	}
	if _, err := v.Text(ctx, wanted, "rev-list", "--objects", "--quiet", "--stdin"); err != nil {
		return nil, err
	}
	kinds, err := v.Text(ctx, strings.Join(commits, "\n")+"\n", "cat-file", "--batch-check=%(objecttype)")
	if err != nil || slices.ContainsFunc(strings.Fields(kinds), func(kind string) bool { return kind != "commit" }) {
		return nil, cmp.Or(err, errors.New("a branch names something that is not a commit"))
	}
	return v, nil
}

func (v *verified) importInto(ctx context.Context, git gitdir.Git) error {
	pack, err := os.Open(v.packPath())
	if err != nil {
		return err
	}
	defer pack.Close()
	return git.Run(ctx, pack, nil, "index-pack", "--stdin", "--strict")
}

// newRepo makes a bare repository that can read the host's objects. id shows which hash those have.
func (c *Copy) newRepo(ctx context.Context, host gitdir.Repo, dir, id string) (gitdir.Git, error) {
	git, format := gitdir.Git{Project: c.slot.Project, Dir: dir}, map[int]string{40: "sha1", 64: "sha256"}[len(id)]
	if _, err := git.Text(ctx, "", "init", "--quiet", "--bare", "--template=", "--object-format="+format); err != nil {
		return git, err
	}
	if shallow, err := os.ReadFile(filepath.Join(host.Common, "shallow")); err == nil {
		if err := os.WriteFile(filepath.Join(dir, "shallow"), shallow, 0o600); err != nil {
			return git, err
		}
	}
	return git, os.WriteFile(filepath.Join(dir, "objects", "info", "alternates"), fmt.Appendln(nil, filepath.Join(host.Common, "objects")), 0o600)
}

// linkObjects takes only plain files with the names of objects and packs. A link or an alternate could
// otherwise have git read another of the user's repositories.
func linkObjects(base, objects, into string) error {
	if blocker(base, objects+"/") != "" {
		return errors.New("its folder of objects has been replaced")
	}
	s := scanner{own: true, visit: func(name string, _ stamp) (bool, bool) { return true, !strings.Contains(name, "/") }}
	found, err := s.scan(filepath.Join(base, objects))
	for name, listed := range found {
		if err != nil || !listed.isFile() || listed.isLink() || !objectFile().MatchString(name) {
			continue
		}
		target := filepath.Join(into, name)
		err = errors.Join(os.MkdirAll(filepath.Dir(target), 0o700), os.Link(filepath.Join(base, objects, name), target))
		if err == nil && lstat(target).Inode != listed.Inode {
			err = &fs.PathError{Op: "link", Path: name, Err: errMoved}
		}
	}
	return err
}
