package guard

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAReservationLastsUntilItsLastRunEnds(t *testing.T) {
	dir := t.TempDir()
	paths := []string{filepath.Join(dir, "a/b"), filepath.Join(dir, "a/c")}
	left := func() int {
		found, _ := filepath.Glob(dir + "/a/*")
		return len(found)
	}
	first, second := Reserve(paths), Reserve(paths[:1])
	if left() != 2 {
		t.Fatal("the paths were not made")
	}
	if first(); left() != 1 {
		t.Fatalf("%d paths are left for the second run, want 1", left())
	}
	second()

	other := t.TempDir()
	Reserve([]string{filepath.Join(other, "a/b")})()
	if entries, _ := os.ReadDir(other); len(entries) > 0 {
		t.Errorf("a run on its own left %v", entries)
	}
}
