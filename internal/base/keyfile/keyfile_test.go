package keyfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestRacingCreatorsAgree(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "keys")
	keys := make([]string, 8)
	var generating, racing sync.WaitGroup
	generating.Add(len(keys))
	for i := range keys {
		racing.Go(func() {
			key, err := LoadOrCreate(filepath.Join(dir, "key"), func() ([]byte, error) {
				generating.Done()
				generating.Wait()
				return fmt.Append(nil, i), nil
			})
			if keys[i] = string(key); err != nil {
				t.Error(err)
			}
		})
	}
	racing.Wait()
	if files, _ := os.ReadDir(dir); len(slices.Compact(slices.Clone(keys))) != 1 || len(files) != 1 {
		t.Errorf("keys %q, files %v", keys, files)
	}
	expectFile(t, filepath.Join(dir, "key"), keys[0], 0o600)
}

func expectFile(t *testing.T, path, content string, mode fs.FileMode) {
	t.Helper()
	info, err := os.Stat(path)
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(path); string(got) != content || info.Mode().Perm() != mode {
		t.Errorf("got %q with mode %s", got, info.Mode())
	}
}

func TestUnfitKeyIsRefusedAndKept(t *testing.T) {
	for _, c := range []struct {
		content string
		mode    fs.FileMode
		want    string
	}{{"key", 0o640, "chmod 600"}, {"", 0o600, "empty"}} {
		path := filepath.Join(t.TempDir(), "key")
		if err := errors.Join(os.WriteFile(path, []byte(c.content), 0o600), os.Chmod(path, c.mode)); err != nil {
			t.Fatal(err)
		}
		if _, err := LoadOrCreate(path, func() ([]byte, error) { return []byte("new"), nil }); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
		expectFile(t, path, c.content, c.mode)
	}
}

func TestFailedGenerationLeavesNoFile(t *testing.T) {
	path, failure := filepath.Join(t.TempDir(), "key"), errors.New("no entropy")
	_, err := LoadOrCreate(path, func() ([]byte, error) { return nil, failure })
	if _, loadErr := Load(path); !errors.Is(err, failure) || !errors.Is(loadErr, fs.ErrNotExist) {
		t.Errorf("got %v, then %v", err, loadErr)
	}
}

func TestReplace(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	if err := ReplacePublic(path, []byte("certificate")); err != nil {
		t.Fatal(err)
	}
	expectFile(t, path, "certificate", 0o644)
	if err := Replace(path, []byte("key")); err != nil {
		t.Fatal(err)
	}
	expectFile(t, path, "key", 0o600)
}
