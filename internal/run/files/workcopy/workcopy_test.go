package workcopy

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/run/files/gitdir"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
)

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestALinkThatMayLeadOut(t *testing.T) {
	for target, want := range map[string]bool{
		"b": false, "../b": false, "./c/d": false, "..": false,
		"/etc/passwd": true, "../..": true, "../../p/b": true, "c/../../..": true, "other-link/../b": true, "../.git/hooks": true,
	} {
		if got := leadsOut("a/link", target); got != want {
			t.Errorf("%s: got %t", target, got)
		}
	}
}

func newSlot(t testing.TB, project string) *kept.Slot {
	slot, err := kept.Acquire(t.TempDir(), project, true)
	must(t, err)
	t.Cleanup(slot.Unlock)
	return slot
}

func refresh(t testing.TB, slot *kept.Slot, repos ...gitdir.Repo) *Copy {
	c, err := Open(slot)
	must(t, err)
	_, err = c.Refresh(t.Context(), repos, Rules{})
	must(t, err)
	return c
}

// edit makes a few random changes below a folder. Its paths are so few that they often change their kind.
func edit(random *rand.Rand, dir string) {
	for range 1 + random.IntN(5) {
		path := dir
		for range 1 + random.IntN(3) {
			if lstat(path).isFile() {
				_ = os.Remove(path)
			}
			_ = os.Mkdir(path, 0o755)
			path = filepath.Join(path, string(rune('a'+random.IntN(2))))
		}
		switch _ = os.RemoveAll(path); random.IntN(4) {
		case 0:
			_ = os.Symlink("b", path)
		case 1, 2:
			_ = os.WriteFile(path, fmt.Append(nil, random.IntN(3)), []os.FileMode{0o644, 0o755}[random.IntN(2)])
		}
	}
}

func contents(t *testing.T, dir string) string {
	found, err := (&scanner{visit: func(string, stamp) (bool, bool) { return true, true }}).scan(dir)
	must(t, err)
	versions := map[string]version{}
	for name, listed := range found {
		if listed.isFile() {
			versions[name], err = versionOf(dir, name, listed)
			must(t, err)
		}
	}
	return fmt.Sprintf("%x", versions)
}

func TestEditsOnBothSidesEndUpOnBoth(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	project := t.TempDir()
	slot := newSlot(t, project)
	for round := range 100 {
		copied := refresh(t, slot).Dir()
		if contents(t, copied) != contents(t, project) {
			t.Fatalf("round %d: the refreshed copy differs from the project", round)
		}
		// The two swap folders, so that each also edits what the other made.
		agents, users := fmt.Sprint(round%2), fmt.Sprint(1-round%2)
		must(t, os.MkdirAll(filepath.Join(copied, agents), 0o755), os.MkdirAll(filepath.Join(project, users), 0o755))
		edit(random, filepath.Join(copied, agents))
		edit(random, filepath.Join(project, users))
		wantAgents, wantUsers := contents(t, filepath.Join(copied, agents)), contents(t, filepath.Join(project, users))
		if random.IntN(2) == 0 {
			refresh(t, slot)
		}
		must(t, Review(t.Context(), slot, func(c *Copy, changes *Changes) error {
			taken, rest, err := changes.Split(Choice{})
			return errors.Join(err, c.Apply(t.Context(), taken, rest))
		}), os.MkdirAll(filepath.Join(project, agents), 0o755))
		if contents(t, filepath.Join(project, agents)) != wantAgents || contents(t, filepath.Join(project, users)) != wantUsers {
			t.Fatalf("round %d: an edit was lost", round)
		}
	}
}

func TestARefreshThatWasCutShortIsNotTheCommandsWork(t *testing.T) {
	project := t.TempDir()
	must(t, os.WriteFile(filepath.Join(project, "a"), []byte("whole"), 0o644))
	slot := newSlot(t, project)
	c := refresh(t, slot)
	must(t, os.WriteFile(c.path(unfinishedName), []byte("a"), 0o600), os.Truncate(filepath.Join(c.Dir(), "a"), 2))
	must(t, Review(t.Context(), slot, func(_ *Copy, changes *Changes) error {
		if !changes.Empty() {
			t.Errorf("got the changes %+v", changes.Files)
		}
		return nil
	}))
	if contents(t, refresh(t, slot).Dir()) != contents(t, project) {
		t.Error("the next refresh did not finish it")
	}
}

// BenchmarkCopy works on a repository of 50,000 files of 4 KB, in 2,500 folders.
func BenchmarkCopy(b *testing.B) {
	project := b.TempDir()
	for i := range 50_000 {
		path := filepath.Join(project, fmt.Sprintf("%d/%d/%d.txt", i/1000, i/20, i))
		must(b, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(strings.Repeat(fmt.Sprintf("%9d\n", i), 400)), 0o644))
	}
	must(b, exec.CommandContext(b.Context(), "sh", "-ec", `cd "$0"; git init -q; git add .; git -c user.name=a -c user.email=a@a -c gc.auto=0 commit -qm a; git repack -adq`, project).Run())
	repo, err := gitdir.Find(project)
	must(b, err)
	b.Run("cp -a", func(b *testing.B) {
		for b.Loop() {
			must(b, exec.CommandContext(b.Context(), "cp", "-a", project, b.TempDir()).Run())
		}
	})
	b.Run("first", func(b *testing.B) {
		for b.Loop() {
			refresh(b, newSlot(b, project), repo)
		}
	})
	slot := newSlot(b, project)
	refresh(b, slot, repo)
	b.Run("later", func(b *testing.B) {
		for b.Loop() {
			must(b, os.WriteFile(filepath.Join(project, "edited"), fmt.Append(nil, rand.Int()), 0o644))
			refresh(b, slot, repo)
		}
	})
	b.Run("review", func(b *testing.B) {
		for b.Loop() {
			must(b, Review(b.Context(), slot, func(*Copy, *Changes) error { return nil }))
		}
	})
}
