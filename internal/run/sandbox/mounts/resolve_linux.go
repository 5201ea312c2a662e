package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

const maxSymlinks = 40 // as in the kernel

var errUnreachable = errors.New("no such file, or not accessible")

// resolve follows path to its target. It also returns each directory entry
// that it passed: replacing any of them would make path lead elsewhere.
func resolve(workDir, path string) (target string, entries []string, err error) {
	if !filepath.IsAbs(path) {
		path = workDir + "/" + path
	}
	target = "/"
	remaining := strings.Split(path, "/")
	for links := 0; len(remaining) > 0; {
		entry := filepath.Join(target, remaining[0])
		remaining = remaining[1:]
		info, err := os.Lstat(entry)
		if err != nil {
			return "", nil, lookupFailure(target, err)
		}
		entries = append(entries, entry)
		if info.Mode()&fs.ModeSymlink == 0 {
			target = entry
			continue
		}
		if links++; links > maxSymlinks {
			return "", nil, errUnreachable
		}
		link, err := os.Readlink(entry)
		if err != nil {
			return "", nil, err
		}
		if filepath.IsAbs(link) {
			target = "/"
		}
		remaining = append(strings.Split(link, "/"), remaining...)
	}
	return target, entries, nil
}

// lookupFailure decides whether the command would fail in dir just as we did.
func lookupFailure(dir string, err error) error {
	switch {
	case errors.Is(err, fs.ErrPermission) && owned(dir):
		return fmt.Errorf("%s cannot be searched, yet the command could change that; run `chmod u+x` on it", dir)
	case unreachable(err):
		return errUnreachable
	default:
		return err
	}
}

func unreachable(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.EACCES)
}

// immovable reports whether the command could not rename entry in any case.
func immovable(entry string) bool {
	parent := filepath.Dir(entry)
	return entry == "/" || within(entry, "/proc") || !owned(parent) && unix.Access(parent, unix.W_OK) != nil
}

func owned(path string) bool {
	var stat unix.Stat_t
	return unix.Stat(path, &stat) == nil && int(stat.Uid) == os.Geteuid()
}

func within(path, dir string) bool { return view.Within(path, dir) }

// outside removes the paths that are within any of dirs.
func outside(paths, dirs []string) []string {
	return slices.DeleteFunc(paths, func(path string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool { return within(path, dir) })
	})
}
