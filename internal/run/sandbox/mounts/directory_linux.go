package mounts

import (
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

// Directory is writable content that stands in for the directory at each of Paths.
// A mount needs an entry to sit on, and the sandbox makes none among the user's files.
// So a path that does not exist is covered once the command makes it, by [Awaited.Make].
type Directory struct {
	Paths []string
	// Files have paths that are relative to the directory.
	Files []File
}

// Awaited holds the mounts for those paths of a [Directory] that do not exist yet.
type Awaited struct {
	mu    sync.Mutex
	trees map[string]int
}

func (a *Awaited) place(s *stage, d Directory) error {
	source, err := s.dir(0o700)
	if err != nil {
		return err
	}
	for _, file := range d.Files {
		if err := os.WriteFile(filepath.Join(source, file.Path), file.Content, 0o600); err != nil {
			return err
		}
	}
	a.trees = map[string]int{}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(d.Paths))) {
		if target, missing := filepath.EvalSymlinks(path); missing != nil {
			a.trees[path], err = cloneTree(source, writable)
		} else if info, statErr := os.Stat(target); statErr == nil && info.IsDir() {
			err = bind(source, target, writable)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Any reports whether a path is still awaited.
func (a *Awaited) Any() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.trees) > 0
}

// Make creates and covers the directory if it is an awaited one, and reports whether it did.
func (a *Awaited) Make(path string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	tree, awaited := a.trees[path]
	if !awaited {
		return false
	}
	// Another sandbox may have made it meanwhile. The mount fails on anything but a directory.
	_ = unix.Mkdir(path, 0o700)
	if attach(tree, path) != nil {
		return false
	}
	delete(a.trees, path)
	unix.Close(tree)
	return true
}
