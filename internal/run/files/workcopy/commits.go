package workcopy

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
)

// Branch is one that a command made or moved. A detached HEAD counts as one, named HEAD.
type Branch struct {
	Name string `json:"name"`
	// Submodule is its repository's path in the project, or "".
	Submodule string `json:"submodule,omitempty"`
	// Old is "" for a new branch.
	Old string `json:"old,omitempty"`
	New string `json:"new"`
	// Commits has the id and subject of each that the host lacks, the newest first.
	Commits []string `json:"commits"`
	// Rewritten is set if the branch no longer has all that it had.
	Rewritten bool `json:"rewritten,omitempty"`
	// CheckedOut is set if the command left this branch checked out, in place of another.
	CheckedOut bool `json:"checked_out,omitempty"`
	// Held maps each path in its commits that needs to be included by name to the reason.
	Held map[string]string `json:"held,omitempty"`
	// Conflict says why it cannot be brought over, or is "".
	Conflict string `json:"conflict,omitempty"`

	ref  string
	repo *repoChanges
	// submodules has the paths of those that its commits move.
	submodules []string
}

// repoChanges has the refs of one repository, as they are now.
type repoChanges struct {
	copy *Copy
	base *repoBaseline
	held *holder

	host, copied gitdir.Refs
	// objects is nil if no commit passed the checks.
	objects *verified
	// hasOwnWork is set if the copy has a commit, a stash or a merge that the host lacks.
	hasOwnWork bool
	// committed has the baseline's new entries for files that only commits bring over, since the user has moved HEAD.
	committed entries
}

func (r *repoChanges) git() gitdir.Git { return hostGit(r.copy.slot, r.base.Repo) }

// folder returns the repository's path in the project, which is "." for the project's own.
func (r *repoChanges) folder() string { return relative(r.copy.slot.Project, r.base.WorkTree) }

// review adds the repository's branches, and revises the files by what git did to them.
func (r *repoChanges) review(ctx context.Context, ch *Changes) (err error) {
	if r.copied, err = r.copy.gitCopy().refs(r.base.Repo); err != nil {
		return err
	}
	if r.host, err = hostRefs(r.base.Repo); err != nil {
		return err
	}
	branches := r.movedBranches(ctx)
	var tips []string
	for _, b := range branches {
		tips = append(tips, b.New)
	}
	var damage error
	if tips != nil {
		r.objects, damage = r.copy.verify(ctx, *r.base, tips)
	}
	for _, b := range branches {
		fault := damage
		if fault == nil {
			fault = r.describe(ctx, &b)
		}
		if fault != nil {
			b.Commits, b.Conflict = []string{}, "the copy's commits fail git's checks: "+fault.Error()
		}
		ch.Branches, r.hasOwnWork = append(ch.Branches, b), r.hasOwnWork || fault != nil || len(b.Commits) > 0
	}
	if damage == nil {
		r.leaveCommitted(ctx, ch)
	}
	return r.noteLeftovers(ctx, ch)
}

func (r *repoChanges) movedBranches(ctx context.Context) (branches []Branch) {
	base, submodule := r.base.Refs, ""
	if r.folder() != "." {
		submodule = r.folder()
	}
	switched := r.copied[gitdir.Head] != base[gitdir.Head] && r.copied[gitdir.Head] != r.host[gitdir.Head]
	for _, ref := range slices.Sorted(maps.Keys(r.copied)) {
		b := Branch{Name: strings.TrimPrefix(ref, gitdir.BranchPrefix), Submodule: submodule, Old: base[ref], New: r.copied[ref], Commits: []string{}, ref: ref, repo: r}
		isHead := ref == gitdir.Head
		b.CheckedOut = switched && (ref == r.copied.Branch() || isHead)
		moved := b.New != b.Old && b.New != r.host[ref]
		switch {
		case ref == gitdir.Stash || (isHead && r.copied.Branch() != "") || (!moved && !b.CheckedOut):
			continue
		case isHead:
			if b.Old = base.Commit(); r.host[ref] != base[ref] {
				b.Conflict = "you have checked out something else meanwhile"
			} else if r.copy.gitCopy().isMidway(r.base.Repo) {
				b.Conflict = "a rebase is not finished; finish it in another run"
			}
		case moved && r.host[ref] != "" && r.host[ref] != b.Old:
			// The user has pulled what the command pushed, and gone on from there.
			if isAncestor(ctx, r.git(), b.New, r.host[ref]) {
				continue
			}
			b.Conflict = "you have moved it too; rename yours with `git branch -m`"
		case moved && r.base.CheckedOutElsewhere(ref):
			b.Conflict = "another worktree has it checked out"
		}
		branches = append(branches, b)
	}
	return branches
}

func isAncestor(ctx context.Context, git gitdir.Git, commit, of string) bool {
	_, err := git.Text(ctx, "", "merge-base", "--is-ancestor", commit, of)
	return err == nil
}

// treeChange is what a commit does to one path within the project.
type treeChange struct{ name, mode, id, status string }

// The modes of a treeChange that is no plain file.
const linkMode, submoduleMode = "120000", "160000"

// diffTrees takes a line for each commit, which may name another to compare it with in place of its parents.
func (r *repoChanges) diffTrees(ctx context.Context, git gitdir.Git, commits string) (all []treeChange, err error) {
	// git keeps a commit's paths in one array. A few trees that name each other can have billions, and this stops at a million.
	git.Env = []string{"GIT_ALLOC_LIMIT=8m"}
	raw, err := git.Text(ctx, commits, "diff-tree", "--stdin", "-r", "-z", "-m", "--root", "--no-commit-id", "--no-renames")
	if err != nil {
		return nil, err
	}
	for record := range slices.Chunk(gitdir.Names(raw), 2) {
		// The first has the two modes, the two ids and the status.
		fields := strings.Fields(record[0])
		all = append(all, treeChange{path.Join(r.folder(), record[len(record)-1]), fields[1], fields[3], fields[4]})
	}
	return all, nil
}

// describe lists a branch's new commits, and the paths in them that are held back.
func (r *repoChanges) describe(ctx context.Context, b *Branch) error {
	git, wanted := r.objects.Git, b.New+"\n"+r.objects.known
	log, err := git.Text(ctx, wanted, "log", "--stdin", "--no-show-signature", "-z", "--format=%h %s")
	if err != nil {
		return err
	}
	b.Commits = append(b.Commits, gitdir.Names(log)...)
	commits, err := git.Text(ctx, wanted, "rev-list", "--stdin")
	if err != nil {
		return err
	}
	if b.Old != "" && b.Old != b.New {
		// A branch can also be moved onto a stranger's commit that the host has already.
		b.Rewritten, commits = b.ref != gitdir.Head && !isAncestor(ctx, git, b.Old, b.New), commits+b.New+" "+b.Old+"\n"
	}
	changes, err := r.diffTrees(ctx, git, commits)
	if err != nil {
		return err
	}
	b.Held = map[string]string{}
	var added []string
	for _, change := range changes {
		name, target := change.name, ""
		switch change.mode {
		case submoduleMode:
			b.submodules = append(b.submodules, name)
		case linkMode:
			if target, err = git.Text(ctx, "", "cat-file", "blob", change.id); err != nil {
				return err
			}
		}
		if why := r.held.why(name, target); why != "" {
			b.Held[name] = why
		} else if r.copy.hides(name) {
			b.Held[name] = "a hidden path, which a checkout would overwrite"
		} else if old := r.copy.base.Files[name]; change.status == "A" && (old.Role != tracked || !old.Host.exists()) {
			added = append(added, name)
		}
	}
	ignoredNow, err := r.copy.ignoreRules().among(ctx, added)
	for name := range ignoredNow {
		b.Held[name] = "an ignored path, which a checkout would overwrite"
	}
	return err
}
