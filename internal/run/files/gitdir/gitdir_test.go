package gitdir

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// tree writes files into a new directory. "ROOT" in a file stands for that directory.
func tree(t *testing.T, files map[string]string) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	for name, content := range files {
		path := filepath.Join(root, name)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(strings.ReplaceAll(content, "ROOT", root)), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	return root
}

func TestAPointerMustBeReturned(t *testing.T) {
	const head = "ref: refs/heads/main\n"
	root := tree(t, map[string]string{
		"main/.git/HEAD": head, "none/file": "",
		"linked/.git": "gitdir: ROOT/main/.git/worktrees/linked\n", "main/.git/worktrees/linked/HEAD": head, "main/.git/worktrees/linked/gitdir": "ROOT/linked/.git\n",
		"main/module/.git": "gitdir: ../.git/modules/a/b\n", "main/.git/modules/a/b/HEAD": head, "main/.git/modules/a/b/config": "[core]\n\trepositoryformatversion = 0\n\tworktree = ../../../../module\n",
		"thief/.git": "gitdir: ../main/.git\n", "twin/.git": "gitdir: ../main/.git/worktrees/linked\n",
		"forger/.git": "gitdir: own\n", "forger/own/HEAD": head, "forger/own/commondir": "ROOT/main/.git\n", "forger/own/gitdir": "ROOT/forger/.git\n",
	})
	for dir, want := range map[string]struct {
		common string
		err    error
	}{
		"main": {common: "main/.git"}, "linked": {common: "main/.git"}, "main/module": {common: "main/.git/modules/a/b"}, "forger": {common: "forger/own"},
		"thief": {err: ErrUnlinked}, "twin": {err: ErrUnlinked}, "none": {err: fs.ErrNotExist},
	} {
		repo, err := Find(filepath.Join(root, dir))
		if !errors.Is(err, want.err) || strings.TrimPrefix(repo.Common, root+"/") != want.common {
			t.Errorf("%s: got %+v, %v", dir, repo, err)
		}
		if modules := repo.Submodules(); dir == "main" && (len(modules) != 1 || modules[0].WorkTree != root+"/main/module") {
			t.Errorf("the submodules are %+v", modules)
		}
	}
}

func TestOnlyWellFormedRefsAreRead(t *testing.T) {
	one, two := strings.Repeat("1", 40), strings.Repeat("2", 40)
	refs, err := ReadRefs(tree(t, map[string]string{
		"HEAD": "ref: refs/heads/a/b\n", "refs/heads/a/b": two + "\n", "refs/heads/-f": one, "refs/heads/x.lock": one, "refs/heads/short": "111",
		"refs/heads/alias": "ref: refs/heads/a/b", "refs/tags/v1": one,
		"packed-refs": "# pack-refs\n" + one + " refs/heads/a/b\n" + one + " refs/heads/packed\n" + one + " refs/heads/../../config\n" + one + " refs/heads/a@{1}\n^" + two + "\n",
	}), ".", ".")
	if want := (Refs{Head: "ref: refs/heads/a/b", "refs/heads/a/b": two, "refs/heads/packed": one}); err != nil || !maps.Equal(refs, want) || refs.Commit() != two {
		t.Errorf("got %v, %v", refs, err)
	}
}
