package mounts

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func FuzzResolveAgreesWithEvalSymlinks(f *testing.F) {
	root, err := filepath.EvalSymlinks(f.TempDir())
	if err != nil {
		f.Fatal(err)
	}
	// Deep enough that no path with the allowed number of ".." leaves the test's own files.
	const climbs = 4
	dir := root + strings.Repeat("/d", climbs)
	if err := errors.Join(os.MkdirAll(dir+"/a/b", 0o700), os.Symlink("a/b", dir+"/l"), os.Symlink(dir+"/a", dir+"/m"),
		os.Symlink("..", dir+"/a/u"), os.Symlink("o", dir+"/o")); err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{"a//b/.", "l/..", "l/../u/m/b", "../d/a", "o", "none/../a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		if strings.Count(path, "..") > climbs || len(path) > 40 {
			t.Skip()
		}
		want, err := filepath.EvalSymlinks(dir + "/" + path)
		if err != nil {
			return
		}
		if got, _, err := resolve(dir, "./"+path); err != nil || got != want {
			t.Fatalf("got %q, %v; want %q", got, err, want)
		}
	})
}
