// Package filelock takes advisory locks on files and directories with flock(2). The
// kernel drops such a lock when its process ends, so none is ever stale.
package filelock

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/nostop"
)

// Mode is the kind of lock.
type Mode int

// Any number of shared locks may exist at once, or one exclusive lock.
const (
	Shared    Mode = syscall.LOCK_SH
	Exclusive Mode = syscall.LOCK_EX
)

// ErrBusy means that another open file has a conflicting lock.
var ErrBusy = errors.New("it is locked")

// Try takes a lock without waiting. The lock lasts until the file is closed.
func Try(file *os.File, mode Mode) error {
	switch err := syscall.Flock(int(file.Fd()), int(mode)|syscall.LOCK_NB); {
	case errors.Is(err, syscall.EWOULDBLOCK), errors.Is(err, syscall.EINTR):
		return ErrBusy
	case err != nil:
		return fmt.Errorf("lock %s: %w; keep the state directory on a local file system", file.Name(), err)
	}
	return nil
}

// Create makes a file that has an exclusive lock from the moment it has its name, so that
// Abandoned tells when its process has ended. A process id could not: ids are reused, and differ
// between namespaces. The draft's name begins with a dot.
func Create(path string, content []byte) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new")
	if err != nil {
		return nil, err
	}
	if _, err = file.Write(content); err == nil {
		err = Try(file, Exclusive)
	}
	if err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(file.Name()), file.Close())
	}
	return file, nil
}

// Abandoned reports a file from Create that is still there, and no longer locked. In doubt it
// reports false.
func Abandoned(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	// Shared, so that two who ask do not take each other for the owner.
	if strings.HasPrefix(filepath.Base(path), ".") || Try(file, Shared) != nil {
		return false
	}
	// The owner may have removed it between the open and the lock.
	_, err = os.Lstat(path)
	return err == nil
}

// Release lets go of any lock, and closes the file.
func Release(file *os.File) {
	// Closing is not enough: a child between fork and exec shares the lock.
	_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
	_ = file.Close()
}

// Wait takes a lock, or returns the cause of ctx's end. Ctrl-Z is delayed until unlock,
// because a stopped process would block all others. Wait owns the file, and closes it
// on failure or in unlock.
func Wait(ctx context.Context, file *os.File, mode Mode) (unlock func(), err error) {
	return wait(ctx, file, mode, nostop.Delay)
}

// WaitNested is Wait for a caller that is already delaying Ctrl-Z, since delays must not nest.
func WaitNested(ctx context.Context, file *os.File, mode Mode) (unlock func(), err error) {
	return wait(ctx, file, mode, func() func() { return func() {} })
}

// wait polls, because a blocking flock can be neither bounded nor cancelled.
func wait(ctx context.Context, file *os.File, mode Mode, delayStop func() (release func())) (unlock func(), err error) {
	for pause := 100 * time.Microsecond; ; pause = min(2*pause, 2*time.Millisecond) {
		// Read first, so that a process which was stopped past its deadline still gets a try.
		ended := context.Cause(ctx)
		release := delayStop()
		if err = Try(file, mode); err == nil {
			return func() {
				Release(file)
				release()
			}, nil
		}
		release()
		if errors.Is(err, ErrBusy) {
			err = ended
		}
		if err != nil {
			_ = file.Close()
			return nil, err
		}
		time.Sleep(pause/2 + rand.N(pause/2))
	}
}
