// Package guard keeps a command from creating a path that is missing, which no mount could cover.
package guard

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
)

// Reserve makes an empty directory at each path that is missing, for a sandbox to cover. release removes
// those that it made, unless another run is using them. A path that the user could not make is passed over.
func Reserve(paths []string) (release func()) {
	var held []*os.File
	var made []string
	for _, path := range paths {
		// A run that is ending may remove the directory just before it is locked.
		for range 10 {
			made = append(made, makeDirs(path)...)
			dir, err := lock(path)
			if err == nil {
				held = append(held, dir)
			}
			if !errors.Is(err, errRemoved) {
				break
			}
		}
	}
	return func() {
		for _, dir := range held {
			filelock.Release(dir)
		}
		for _, path := range slices.Backward(made) {
			// Removing it would also take away the mount that another sandbox has on it.
			if dir, err := os.Open(path); err == nil {
				if filelock.Try(dir, filelock.Exclusive) == nil {
					_ = os.Remove(path) // it stays if anything has been put in it
				}
				filelock.Release(dir)
			}
		}
	}
}

var errRemoved = errors.New("the directory is being removed")

func lock(path string) (*os.File, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return nil, fs.ErrInvalid
	}
	dir, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errRemoved
	} else if err != nil {
		return nil, err
	}
	busy := filelock.Try(dir, filelock.Shared)
	opened, _ := dir.Stat()
	if named, err := os.Stat(path); busy != nil || err != nil || !os.SameFile(opened, named) {
		filelock.Release(dir)
		return nil, errRemoved
	}
	return dir, nil
}

// makeDirs returns those that it made, the outermost first.
func makeDirs(path string) (made []string) {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if made = makeDirs(filepath.Dir(path)); os.Mkdir(path, 0o700) == nil {
		made = append(made, path)
	}
	return made
}
