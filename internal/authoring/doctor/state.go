package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/state/store"
)

const (
	checkState = "state"
	checkKeys  = "keys"

	anotherStateDir = "give it to this user, or choose another with --state-dir"
	maxKeyFiles     = 10_000
)

// State checks that the state directory is usable by this user, and by no other.
func State(ctx context.Context, dir string) Finding {
	info, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return creatable(checkState, dir, anotherStateDir)
	}
	if err == nil {
		err = checkOwnDir(dir, info)
	}
	if err == nil {
		err = checkStore(ctx, dir)
	}
	if err != nil {
		return Failure(checkState, err, anotherStateDir)
	}
	if info.Mode().Perm()&0o077 != 0 {
		return Finding{checkState, Warning, "other users can look into " + dir, "run chmod 700 on it"}
	}
	return Passed(checkState, "%s is private and writable", dir)
}

func creatable(check, dir, remedy string) Finding {
	parent := dir
	for parent != filepath.Dir(parent) && !exists.Entry(parent) {
		parent = filepath.Dir(parent)
	}
	if err := unix.Access(parent, unix.W_OK|unix.X_OK); err != nil {
		return Failure(check, fmt.Errorf("%s cannot be created in %s: %w", dir, parent, err), remedy)
	}
	return Passed(check, "%s will be created on first use", dir)
}

func checkOwnDir(dir string, info fs.FileInfo) error {
	owner, known := info.Sys().(*syscall.Stat_t)
	switch {
	case !info.IsDir():
		return fmt.Errorf("%s is not a directory; move it away, or name another", dir)
	case known && int(owner.Uid) != os.Geteuid():
		return fmt.Errorf("%s belongs to uid %d, who could approve Missions", dir, owner.Uid)
	case info.Mode().Perm()&0o022 != 0:
		return fmt.Errorf("other users can write to %s, and so approve Missions; run chmod 700 on it", dir)
	}
	if err := unix.Access(dir, unix.R_OK|unix.W_OK|unix.X_OK); err != nil {
		return fmt.Errorf("%s is not writable: %w; run chmod 700 on it, or choose another with --state-dir", dir, err)
	}
	return nil
}

func checkStore(ctx context.Context, dir string) error {
	path := filepath.Join(dir, store.FileName)
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Perm()&0o077 != 0:
		return fmt.Errorf("%s is open to other users; run chmod 600 on it", path)
	}
	opened, err := store.Open(ctx, dir)
	if err != nil {
		return fmt.Errorf("%w; use the version of egress-pep that wrote it, restore it from a backup, or choose another --state-dir", err)
	}
	return opened.Close()
}

// Keys finds a key file that the gateway would refuse when it came to use it.
func Keys(dir string) Finding {
	const remedy = "give it to this user, or change keys_dir in the config"
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return creatable(checkKeys, dir, remedy)
	}
	seen := 0
	// The final separator follows a link to the directory.
	err := filepath.WalkDir(dir+string(filepath.Separator), func(path string, _ fs.DirEntry, err error) error {
		if seen++; seen > maxKeyFiles {
			return fs.SkipAll
		}
		if err != nil {
			return err
		}
		return checkKeyFile(path)
	})
	if err != nil {
		return Failure(checkKeys, err, remedy)
	}
	return Passed(checkKeys, "the keys in %s are private", dir)
}

func checkKeyFile(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir() && info.Mode().Perm()&0o022 != 0:
		return fmt.Errorf("other users can replace the keys in %s; run chmod 700 on it", path)
	case info.Mode().IsRegular() && info.Size() > 0 && info.Mode().Perm()&0o077 != 0:
		return fmt.Errorf("%s is open to other users; run chmod 600 on it", path)
	}
	if err := unix.Access(path, unix.R_OK); err != nil {
		return fmt.Errorf("%s cannot be read: %w", path, err)
	}
	return nil
}
