package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

// confine makes the host's tree read-only and mounts the view's layers. It comes before all other mounts.
func (p Plan) confine() error {
	// Each source is taken while it is still writable, and before another layer covers it.
	trees := make([]int, len(p.View))
	for i, layer := range p.View {
		var err error
		if trees[i], err = newTree(layer); err != nil {
			return fmt.Errorf("show %s: %w", layer.Path, err)
		}
	}
	if err := setReadOnly(unix.AT_FDCWD, "/", unix.AT_RECURSIVE); err != nil {
		return fmt.Errorf("make the host's files read-only: %w", err)
	}
	for i, layer := range p.View {
		if err := place(layer, trees[i], p.View[:i]); err != nil {
			return fmt.Errorf("mount %s: %w", layer.Path, err)
		}
	}
	for i, layer := range p.View {
		if layer.Kind == view.Empty {
			if err := setReadOnly(trees[i], "", unix.AT_EMPTY_PATH); err != nil {
				return fmt.Errorf("make %s read-only: %w", layer.Path, err)
			}
		}
		unix.Close(trees[i])
	}
	return nil
}

func setReadOnly(dir int, path string, flags uint) error {
	return unix.MountSetattr(dir, path, flags, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}

// newTree returns the descriptor of a layer's mount, or -1 for a link.
func newTree(layer view.Layer) (int, error) {
	switch layer.Kind {
	case view.Empty, view.Scratch:
		return newFileSystem("tmpfs", [][2]string{{"mode", "755"}})
	case view.Link:
		return -1, nil
	case view.Writable:
		return cloneTree(layer.Source, writable)
	case view.Tools, view.Cache:
		// An overlay fails above another mount, and on some file systems, such as a container's.
		if tree, err := newOverlay(layer); err == nil {
			return tree, nil
		}
		if layer.Kind == view.Cache {
			return cloneTree(filepath.Join(layer.Changes, view.UpperName), writable)
		}
	}
	return cloneTree(layer.Source, readOnly)
}

func newOverlay(layer view.Layer) (int, error) {
	// Without volatile, the end of the sandbox would wait for the whole disk to be synced.
	options := [][2]string{{"userxattr"}, {"volatile"}}
	for name, path := range map[string]string{
		"lowerdir": layer.Source, "upperdir": filepath.Join(layer.Changes, view.UpperName), "workdir": filepath.Join(layer.Changes, view.WorkName),
	} {
		// A descriptor's name needs no escaping.
		fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return -1, err
		}
		defer unix.Close(fd)
		options = append(options, [2]string{name, fmt.Sprint("/proc/self/fd/", fd)})
	}
	return newFileSystem("overlay", options)
}

func newFileSystem(kind string, options [][2]string) (int, error) {
	context, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(context)
	for _, option := range options {
		if option[1] == "" {
			err = errors.Join(err, unix.FsconfigSetFlag(context, option[0]))
		} else {
			err = errors.Join(err, unix.FsconfigSetString(context, option[0], option[1]))
		}
	}
	if err := errors.Join(err, unix.FsconfigCreate(context)); err != nil {
		return -1, os.NewSyscallError("fsconfig", err)
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
}

// place attaches a layer among those that are mounted already.
func place(layer view.Layer, tree int, mounted view.View) error {
	at := ""
	for name := range strings.SplitSeq(strings.Trim(filepath.Dir(layer.Path), "/"), "/") {
		at += "/" + name
		if err := makeEntry(filepath.Clean(at), fs.ModeDir, mounted); err != nil {
			return err
		}
	}
	if layer.Kind == view.Link {
		// One that an earlier run left in a kept directory may be out of date.
		if err := os.Remove(layer.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return os.Symlink(layer.Source, layer.Path)
	}
	var stat unix.Stat_t
	if err := unix.Fstat(tree, &stat); err != nil {
		return err
	}
	kind := fs.FileMode(0)
	if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		kind = fs.ModeDir
	}
	if err := makeEntry(layer.Path, kind, mounted); err != nil {
		return err
	}
	return attach(tree, layer.Path)
}

// makeEntry sees to it that a directory or a file is at the path. It never follows what an earlier
// command left there, and never changes the host's own files.
func makeEntry(path string, kind fs.FileMode, mounted view.View) error {
	info, err := os.Lstat(path)
	if err == nil && info.Mode()&(fs.ModeDir|fs.ModeSymlink) == kind {
		return nil
	}
	if mounted.At(path).IsHost() {
		return fmt.Errorf("%s is missing, or has changed just now", path)
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; an earlier run left it there, so start with --fresh", err)
	}
	if kind == fs.ModeDir {
		return os.Mkdir(path, 0o755)
	}
	return os.WriteFile(path, nil, 0o600)
}

// redirect covers each file with a link to a copy of its own. Programs that save a file by renaming
// another onto it follow the link first, which they could not do with a mount of the copy.
func (p Plan) redirect(s *stage) error {
	for i, file := range p.Redirected {
		private, link := fmt.Sprintf("%s/copy-%d", OwnDir, i), s.nextPath()
		if err := errors.Join(os.WriteFile(private, file.Content, 0o600), os.Symlink(private, link), bind(link, file.Path, readOnly)); err != nil {
			return fmt.Errorf("protect %s: %w", file.Path, err)
		}
	}
	return nil
}
