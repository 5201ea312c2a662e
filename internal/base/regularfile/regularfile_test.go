package regularfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

func TestRead(t *testing.T) {
	dir := t.TempDir()
	file, pipe := filepath.Join(dir, "file"), filepath.Join(dir, "pipe")
	if err := errors.Join(os.WriteFile(file, []byte("abcdef"), 0o600), syscall.Mkfifo(pipe, 0o600)); err != nil {
		t.Fatal(err)
	}
	for limit, want := range map[int64]string{4: "abcd", 100: "abcdef"} {
		if got, err := Read(file, limit); string(got) != want || err != nil {
			t.Errorf("with a limit of %d: got %q, %v; want %q", limit, got, err, want)
		}
	}
	for path, want := range map[string]error{pipe: ErrNotRegular, dir: ErrNotRegular, file + "-gone": fs.ErrNotExist} {
		if _, err := Read(path, 4); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", path, err, want)
		}
	}
}
