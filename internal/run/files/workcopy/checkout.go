package workcopy

import (
	"cmp"
	"context"
	"crypto/sha256"
	"path"
	"path/filepath"
	"slices"

	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
)

// leaveCommitted is for when the user has moved HEAD, so that their checkout does not follow the
// command's. It takes out the files that only show the command's commit, which would land on the user's.
func (r *repoChanges) leaveCommitted(ctx context.Context, ch *Changes) {
	from, to := r.base.Refs.Commit(), r.copied.Commit()
	stayed := r.host[gitdir.Head] == r.base.Refs[gitdir.Head] && r.host.Commit() == from
	if stayed || from == to || from == "" || to == "" || r.host.Commit() == to {
		return
	}
	git := r.git()
	if r.objects != nil {
		git = r.objects.Git
	}
	changes, _ := r.diffTrees(ctx, git, to+" "+from+"\n") // the files then stay in the list
	inCommit := map[string]treeChange{}
	for _, change := range changes {
		inCommit[change.name] = change
	}
	r.committed = entries{}
	ch.Files = slices.DeleteFunc(ch.Files, func(f File) bool {
		change, changed := inCommit[f.Path]
		if !changed || !r.holds(ctx, git, f, change) {
			return false
		}
		// No file has this stamp, so the next refresh takes the host's.
		r.committed[f.Path] = entry{Host: stamp{Size: -1}, Copy: f.copy}
		return true
	})
}

// holds reports whether the copy's file is just what the commit has.
func (r *repoChanges) holds(ctx context.Context, git gitdir.Git, f File, change treeChange) bool {
	if change.status == "D" || f.Status == Deleted {
		return change.status == "D" && f.Status == Deleted
	}
	blob, err := git.Text(ctx, "", "cat-file", "blob", change.id)
	if err != nil || int64(len(blob)) != f.copy.Size {
		return false
	}
	own, err := versionOf(r.copy.Dir(), f.Path, f.copy)
	return err == nil && own.Digest == sha256.Sum256([]byte(blob))
}

// noteLeftovers names the work in a repository that is never brought over, and holds back the
// changes that would lose a file of the user's without it.
func (r *repoChanges) noteLeftovers(ctx context.Context, ch *Changes) error {
	copied, where := r.copy.gitCopy(), " in "+path.Join(r.folder(), ".git")
	if copied.isMidway(r.base.Repo) {
		ch.Left, r.hasOwnWork = append(ch.Left, "the unfinished merge or rebase"+where), true
	}
	lfs := filepath.Join(r.base.Common, "lfs")
	if r.hasOwnWork && (lstat(filepath.Join(copied.dir, copied.nameOf(lfs, "objects"))).exists() || lstat(filepath.Join(r.copy.slot.WrittenOver(lfs), "objects")).exists()) {
		ch.Left = append(ch.Left, "the Git LFS objects"+where+"; push their commits from inside")
	}
	uncommitted := map[string]bool{}
	if stash := r.copied[gitdir.Stash]; stash != "" && stash != r.base.Refs[gitdir.Stash] {
		ch.Left, r.hasOwnWork = append(ch.Left, "the stash"+where), true
		status, err := r.git().Text(ctx, "", "status", "--porcelain", "-z", "--untracked-files=all", "--no-renames", "--ignore-submodules=all")
		if err != nil {
			return err
		}
		for _, line := range gitdir.Names(status) {
			uncommitted[path.Join(r.folder(), line[len("XY "):])] = true
		}
	}
	sparse := copied.wrote(r.base.Repo, "info/sparse-checkout")
	for i, f := range ch.Files {
		if uncommitted[f.Path] && f.host.isFile() {
			ch.Files[i].Held = cmp.Or(f.Held, "your uncommitted work on it may be in the copy's stash")
		} else if sparse && f.Status == Deleted {
			ch.Files[i].Held = cmp.Or(f.Held, "a sparse checkout may have taken it away")
		}
	}
	return nil
}
