package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/internal/base/nostop"
	"github.com/egress-pep/egress-pep/internal/base/stall"
)

const (
	lockFileName = "lock"
	draftPrefix  = "draft."
)

// errLockLost means that the work under a lock must be done again.
var errLockLost = errors.New("another process took over the log's lock")

// logLock is a turn at the log: a flock on the file "lock" or, until there is one, on the directory.
//
// A frozen holder cannot be made to let go, so a waiter replaces the lock's file, and then fences
// the old holder off: it removes all drafts, and replaces the newest file with a copy. For that to
// be enough, a holder keeps three rules. It makes or replaces a file only through install. It calls
// check between opening a file and writing to it. And it counts on a write only if check passes after it.
type logLock struct {
	dir      string
	file     *os.File
	identity os.FileInfo
}

func lockPath(dir string) string {
	path := filepath.Join(dir, lockFileName)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return dir
	}
	return path
}

func heartbeat(dir string) stall.Heartbeat {
	return stall.Heartbeat(filepath.Join(dir, writersDirName))
}

// underLock runs use with the lock. If the holder has stalled, a writer takes the lock over,
// and a reader gets filelock.ErrBusy.
func underLock(ctx context.Context, dir string, mode filelock.Mode, use func(logLock) error) error {
	waiter := stall.Waiter{Heartbeat: heartbeat(dir)}
	for stalled := false; ; {
		err := tryUnderLock(dir, mode, stalled, use)
		if !errors.Is(err, filelock.ErrBusy) && !errors.Is(err, errLockLost) {
			return err
		}
		if stalled, err = waiter.Pause(ctx); err != nil {
			return err
		} else if stalled && mode == filelock.Shared {
			return filelock.ErrBusy
		}
	}
}

func tryUnderLock(dir string, mode filelock.Mode, takeOver bool, use func(logLock) error) (err error) {
	defer nostop.Delay()()
	l := logLock{dir: dir}
	if takeOver {
		l.file, err = l.newDraft()
	} else {
		l.file, err = os.Open(lockPath(dir))
	}
	if err != nil {
		return err
	}
	defer filelock.Release(l.file)
	if err := filelock.Try(l.file, mode); err != nil {
		return err
	}
	if mode == filelock.Exclusive {
		defer heartbeat(dir).Start()()
	}
	if takeOver && os.Rename(l.file.Name(), filepath.Join(dir, lockFileName)) != nil {
		_ = os.Remove(l.file.Name()) // most likely, another waiter has
		return errLockLost
	}
	if l.identity, err = l.file.Stat(); err != nil {
		return err
	}
	if err := l.check(); err != nil {
		return err
	}
	// A lock's file is empty until someone has finished the fence.
	if mode == filelock.Exclusive && !l.identity.IsDir() && l.identity.Size() == 0 {
		err = l.fence()
	}
	if err == nil {
		err = use(l)
	}
	if err != nil && l.check() != nil {
		return errLockLost // which may be why it failed
	}
	return err
}

func (l logLock) check() error {
	if current, err := os.Stat(lockPath(l.dir)); err != nil || !os.SameFile(current, l.identity) {
		return errLockLost
	}
	return nil
}

func (l logLock) fence() error {
	writers := filepath.Join(l.dir, writersDirName)
	entries, err := os.ReadDir(writers)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), draftPrefix) {
			if err := os.Remove(filepath.Join(writers, entry.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	files, err := listFiles(l.dir)
	if err == nil && len(files) > 0 {
		err = l.replaceWithCopy(filePath(l.dir, files[len(files)-1]))
	}
	if err != nil {
		return err
	}
	// By name, this could mark a later lock's file. So it is opened first, and then checked.
	marked, err := l.open(filepath.Join(l.dir, lockFileName))
	if err != nil {
		return err
	}
	return errors.Join(marked.Truncate(1), marked.Close())
}

func (l logLock) replaceWithCopy(path string) error {
	original, err := os.Open(path)
	if err != nil {
		return err
	}
	defer original.Close()
	return l.install(path, func(draft *os.File) error {
		// The old holder may thaw meanwhile, and its last write must not be copied in part.
		for copied := int64(1); copied > 0; {
			if copied, err = io.Copy(draft, original); err != nil {
				return err
			}
			if err := draft.Sync(); err != nil {
				return err
			}
		}
		return nil
	})
}

func (l logLock) newDraft() (*os.File, error) {
	return os.CreateTemp(filepath.Join(l.dir, writersDirName), draftPrefix)
}

// install gives a new file its name, whole or not at all. The draft is there before the check, so
// whoever takes the lock over after that removes it, and a late rename fails.
func (l logLock) install(path string, fill func(draft *os.File) error) error {
	draft, err := l.newDraft()
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	if err := errors.Join(fill(draft), draft.Close(), l.check()); err != nil {
		return err
	}
	if err := os.Rename(draft.Name(), path); errors.Is(err, fs.ErrNotExist) {
		return errLockLost // a holder that was itself taken over may have removed the draft
	} else if err != nil {
		return err
	}
	return keyfile.SyncDir(l.dir)
}

// open returns a file for writing. If the lock is taken over later, it is no longer the log's.
func (l logLock) open(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return nil, err
	}
	if err := l.check(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func lockedTooLong(dir string, wait fmt.Stringer) error {
	return fmt.Errorf("other processes have kept %s locked for %s; check its disk", dir, wait)
}
