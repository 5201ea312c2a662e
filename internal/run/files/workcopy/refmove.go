package workcopy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
)

const reflogMessage = "egress-pep changes apply"

// refMove is what Apply does to one of the host's repositories.
type refMove struct {
	git  gitdir.Git
	repo *repoChanges
	// after is what the host's refs become.
	after gitdir.Refs
}

// planMove checks out what the command left checked out, since the files are that commit's. It does
// not if the user has moved HEAD meanwhile, whose own commits would then look undone.
func planMove(r *repoChanges, taken []Branch) *refMove {
	m, base := &refMove{r.git(), r, maps.Clone(r.host)}, r.base.Refs
	for _, b := range taken {
		if b.repo == r && b.New != b.Old && b.ref != gitdir.Head {
			m.after[b.ref] = b.New
		}
	}
	// The second is for an Apply that was cut short after it had moved the branch.
	stayed := r.host[gitdir.Head] == base[gitdir.Head] && (r.host.Commit() == base.Commit() || r.host.Commit() == r.copied[r.host.Branch()])
	if slices.ContainsFunc(taken, func(b Branch) bool {
		return b.repo == r && b.CheckedOut && (b.ref == gitdir.Head || (stayed && m.after[b.ref] == b.New && !r.base.CheckedOutElsewhere(b.ref)))
	}) {
		m.after[gitdir.Head] = r.copied[gitdir.Head]
	}
	return m
}

// check has git try the move, and changes nothing.
func (m *refMove) check(ctx context.Context) error {
	if maps.Equal(m.repo.host, m.after) {
		return nil
	}
	// The host does not have the new commits yet.
	git := m.git
	git.Env = []string{"GIT_OBJECT_DIRECTORY=" + m.repo.objects.Dir + "/objects"}
	if err := m.updateIndex(ctx, git, "--dry-run"); err != nil {
		return fmt.Errorf("what you have staged is in the way of the new commits, so unstage it with `git restore --staged`: %w", err)
	}
	return m.updateBranches(ctx, git, "abort")
}

// updateIndex moves the index from the old commit to the new, and keeps what the user has staged. It reads no file.
func (m *refMove) updateIndex(ctx context.Context, git gitdir.Git, options ...string) error {
	from, to := m.repo.host.Commit(), m.after.Commit()
	if from == to || to == "" {
		return nil
	}
	trees := slices.DeleteFunc([]string{from, to}, func(id string) bool { return id == "" })
	_, err := git.Text(ctx, "", slices.Concat([]string{"read-tree", "-i", "-m", "--no-recurse-submodules"}, options, trees)...)
	return err
}

// updateBranches moves all or none, and each only if it is still where it was. end is "commit" or "abort".
func (m *refMove) updateBranches(ctx context.Context, git gitdir.Git, end string) error {
	orders := []byte("start\n")
	for ref, id := range m.after {
		if ref != gitdir.Head && id != m.repo.host[ref] {
			orders = fmt.Appendf(orders, "update %s %s %s\n", ref, id, cmp.Or(m.repo.host[ref], strings.Repeat("0", len(id))))
		}
	}
	_, err := git.Text(ctx, string(orders)+"prepare\n"+end+"\n", "update-ref", "--stdin", "--no-deref", "--create-reflog", "-m", reflogMessage)
	return err
}

// carryOut goes in an order in which each step can be repeated.
func (m *refMove) carryOut(ctx context.Context) error {
	host := m.repo.host
	if maps.Equal(host, m.after) {
		return nil
	}
	if err := m.repo.objects.importInto(ctx, m.git); err != nil {
		return err
	}
	if err := m.updateIndex(ctx, m.git); err != nil {
		return err
	}
	if err := m.updateBranches(ctx, m.git, "commit"); err != nil {
		return err
	}
	for ref, id := range m.after {
		if ref != gitdir.Head && id != host[ref] {
			m.repo.base.Refs[ref] = id
		}
	}
	var err error
	if branch := m.after.Branch(); branch != host.Branch() && branch != "" {
		_, err = m.git.Text(ctx, "", "symbolic-ref", "-m", reflogMessage, gitdir.Head, branch)
	} else if m.after[gitdir.Head] != host[gitdir.Head] {
		_, err = m.git.Text(ctx, "", "update-ref", "--no-deref", "-m", reflogMessage, gitdir.Head, m.after[gitdir.Head])
	}
	return err
}
