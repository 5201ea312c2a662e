package workcopy

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	maxEntries = 5_000_000
	maxDepth   = 200
)

// stamp is a file's metadata. It changes with the file, since no program can set Ctime. The zero
// value is for a file that is not there.
type stamp struct {
	Size, Mtime, Ctime int64
	Inode              uint64
	Mode               uint32
}

// stampOf keeps only the kind of a directory, and takes a pipe, a socket or a device for nothing.
func stampOf(stat *unix.Stat_t) stamp {
	switch mode := uint32(stat.Mode); mode & unix.S_IFMT { //nolint:unconvert // it is narrower on macOS
	case unix.S_IFDIR:
		return stamp{Mode: unix.S_IFDIR}
	case unix.S_IFREG, unix.S_IFLNK:
		// No set-ID bit crosses in either direction, and no file becomes writable by everyone.
		return stamp{stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), stat.Ino, mode & (unix.S_IFMT | 0o775)}
	}
	return stamp{}
}

func lstat(path string) stamp {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return stamp{}
	}
	return stampOf(&stat)
}

func (s stamp) exists() bool { return s.Mode != 0 }
func (s stamp) isDir() bool  { return s.Mode&unix.S_IFMT == unix.S_IFDIR }
func (s stamp) isLink() bool { return s.Mode&unix.S_IFMT == unix.S_IFLNK }

// isFile includes a link.
func (s stamp) isFile() bool { return s.exists() && !s.isDir() }

// listing has the files of a tree by their paths in it.
type listing map[string]stamp

// scanner lists a tree without following any link, even one that appears as it goes.
type scanner struct {
	// visit says whether a path is listed, and for a directory whether its entries are.
	visit func(name string, s stamp) (listed, entered bool)
	// own is for the copy, where a directory that the command has closed is opened again.
	own   bool
	found listing
}

func (s *scanner) scan(root string) (listing, error) {
	s.found = listing{}
	return s.found, s.enter(unix.AT_FDCWD, root, "", 0)
}

func (s *scanner) enter(parent int, name, prefix string, depth int) error {
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil && depth > 0 && !s.own {
		return nil // it has gone, or is not the user's to read
	} else if err != nil {
		return &fs.PathError{Op: "open", Path: prefix + name, Err: err}
	}
	dir := os.NewFile(uintptr(fd), prefix)
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	for i := 0; err == nil && i < len(names); i++ {
		var stat unix.Stat_t
		if unix.Fstatat(fd, names[i], &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || !stampOf(&stat).exists() {
			continue
		}
		name, found := prefix+names[i], stampOf(&stat)
		listed, entered := s.visit(name, found)
		if listed {
			s.found[name] = found
		}
		switch {
		case len(s.found) > maxEntries:
			err = fmt.Errorf("it has more than %d files; have git ignore its large folders", maxEntries)
		// What lies deeper is neither copied nor brought back.
		case listed && entered && found.isDir() && depth < maxDepth && len(name) < unix.PathMax/2:
			if s.own && stat.Mode&0o700 != 0o700 {
				_ = unix.Fchmodat(fd, names[i], 0o755, 0) // the open reports a failure
			}
			err = s.enter(fd, names[i], name+"/", depth+1)
		}
	}
	return err
}

// errMoved is for a file that is no longer the one that was listed.
var errMoved = errors.New("it changed just now")

// open returns a file's content, or a link's target. It checks that this is the file that was listed,
// so a link that has since taken the place of a folder leads nowhere.
func open(root, name string, listed stamp) (io.ReadCloser, error) {
	file := filepath.Join(root, name)
	if listed.isLink() {
		target, err := os.Readlink(file)
		return io.NopCloser(strings.NewReader(target)), err
	}
	fd, err := unix.Open(file, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || stampOf(&stat).Inode != listed.Inode {
		unix.Close(fd)
		return nil, &fs.PathError{Op: "open", Path: name, Err: errMoved}
	}
	return plainFile(fd), nil
}

// plainFile spares each of many small files the system calls with which os.File registers it for polling.
type plainFile int

func (f plainFile) Read(p []byte) (int, error) {
	n, err := unix.Read(int(f), p)
	if n <= 0 && err == nil && len(p) > 0 {
		err = io.EOF
	}
	return max(n, 0), err
}

func (f plainFile) Close() error { return unix.Close(int(f)) }

// version is what a file holds. The zero value is for one that is not there.
type version struct {
	Mode   uint32
	Digest [sha256.Size]byte
}

func versionOf(root, name string, listed stamp) (v version, err error) {
	if !listed.isFile() {
		return v, nil
	}
	content, err := open(root, name, listed)
	if err != nil {
		return v, err
	}
	defer content.Close()
	hash := sha256.New()
	_, err = io.Copy(hash, content)
	return version{listed.Mode, [sha256.Size]byte(hash.Sum(nil))}, err
}

// blocker returns the outermost folder of a path that is a file or a link under root, or "".
func blocker(root, name string) string {
	for end := range name {
		if name[end] == '/' && lstat(filepath.Join(root, name[:end])).isFile() {
			return name[:end]
		}
	}
	return ""
}

// inAny reports whether the path or one of its folders passes the test.
func inAny(name string, test func(string) bool) bool {
	for ; name != "."; name = path.Dir(name) {
		if test(name) {
			return true
		}
	}
	return false
}
