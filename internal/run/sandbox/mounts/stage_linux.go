package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// stageDir is where the parts of the view are put together. It exists on every
// host, and the new /proc covers it at the end, out of the command's reach.
const stageDir = "/proc"

// stageOptions bounds the memory that writes to hidden directories can take.
const stageOptions = "size=64m,nr_inodes=32k,mode=755"

type access uint64

const (
	writable access = 0
	readOnly access = unix.MOUNT_ATTR_RDONLY
)

// stage makes the files and directories that are mounted into the view.
type stage struct {
	made                int
	blankFile, blankDir string
}

func newStage() (*stage, error) {
	err := unix.Mount("tmpfs", stageDir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, stageOptions)
	if err != nil {
		return nil, fmt.Errorf("mount a tmpfs: %w", err)
	}
	s := &stage{}
	if s.blankFile, err = s.file(nil); err != nil {
		return nil, err
	}
	s.blankDir, err = s.dir(0o700)
	return s, err
}

func (s *stage) nextPath() string {
	s.made++
	return fmt.Sprintf("%s/stage-%d", stageDir, s.made)
}

func (s *stage) file(content []byte) (string, error) {
	path := s.nextPath()
	// Some tools object to a credential file that others may read, and there are no others.
	return path, os.WriteFile(path, content, 0o600)
}

func (s *stage) dir(mode fs.FileMode) (string, error) {
	path := s.nextPath()
	return path, os.Mkdir(path, mode)
}

// blank returns an empty file or directory, for read-only use.
func (s *stage) blank(dir bool) string {
	if dir {
		return s.blankDir
	}
	return s.blankFile
}

// copyOf mounts path on the stage too, where later mounts over it do not show.
func (s *stage) copyOf(path string) (string, error) {
	copied := s.nextPath()
	return copied, graft(path, copied)
}

// addEntry creates an empty file at path, with the directories that lead to it, in the view alone.
// byLink suits a large directory whose readers do not mind links, since each mount takes time.
func (s *stage) addEntry(path string, byLink bool) error {
	parent := filepath.Dir(path)
	for _, err := os.Lstat(parent); errors.Is(err, fs.ErrNotExist); _, err = os.Lstat(parent) {
		parent = filepath.Dir(parent)
	}
	if err := s.mirror(parent, byLink && parent == filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, nil, 0o644)
}

// mirror replaces a directory by one of the stage's that has the same entries.
func (s *stage) mirror(dir string, byLink bool) error {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return err
	}
	var own, found unix.Stat_t
	if err := errors.Join(unix.Stat(stageDir, &own), unix.Stat(dir, &found)); err != nil || own.Dev == found.Dev {
		return err
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	mirror, err := s.dir(0o755)
	if err != nil {
		return err
	}
	const original = ".host"
	if byLink {
		if err := graft(dir, filepath.Join(mirror, original)); err != nil {
			return err
		}
	}
	for _, entry := range entries {
		if name := entry.Name(); byLink && entry.Type().IsRegular() {
			err = os.Symlink(filepath.Join(original, name), filepath.Join(mirror, name))
		} else {
			// A symbolic link is mounted as the link that it is.
			err = graft(filepath.Join(dir, name), filepath.Join(mirror, name))
		}
		if err != nil && !unreachable(err) {
			return err
		}
	}
	return bind(mirror, dir, writable)
}

// graft is bind for a target on the stage, which it creates if need be.
func graft(source, target string) error {
	info, err := os.Lstat(source)
	if err != nil {
		return err
	}
	if _, missing := os.Lstat(target); missing != nil {
		if info.IsDir() {
			err = os.MkdirAll(target, 0o755)
		} else if err = os.MkdirAll(filepath.Dir(target), 0o755); err == nil {
			err = os.WriteFile(target, nil, 0o600)
		}
	}
	if err != nil {
		return err
	}
	return bind(source, target, writable)
}

// bind mounts source, with the mounts below it, on target. It follows neither
// if it is a symbolic link, so it can replace a link that leads nowhere.
func bind(source, target string, mode access) error {
	tree, err := cloneTree(source, mode)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return attach(tree, target)
}

// cloneTree returns the descriptor of a mount that is attached nowhere yet.
func cloneTree(source string, mode access) (int, error) {
	tree, err := unix.OpenTree(unix.AT_FDCWD, source,
		unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return -1, os.NewSyscallError("open_tree", err)
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: uint64(mode)}); err != nil {
		unix.Close(tree)
		return -1, os.NewSyscallError("mount_setattr", err)
	}
	return tree, nil
}

func attach(tree int, target string) error {
	return os.NewSyscallError("move_mount", unix.MoveMount(tree, "", unix.AT_FDCWD, target, unix.MOVE_MOUNT_F_EMPTY_PATH))
}
