package audit

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
	"github.com/egress-pep/egress-pep/internal/base/stall"
)

// snapshot is the part of the log that no writer will change again. Writers
// undo a failed write, and replace a torn line, only under the lock, so a
// reader needs it just long enough to see where the whole lines end.
type snapshot struct {
	files       []uint64
	newestEnd   int64
	tornBytes   int
	deadWriters int
}

// takeSnapshot is for readers, which have no use for deadWriters.
func takeSnapshot(ctx context.Context, dir string) (snapshot, error) {
	return underReadLock(ctx, dir, findEnd)
}

// takeFullSnapshot sees the records and the dead writers at one moment, so that
// a crash counts as recorded or as unrecorded, and never as both.
func takeFullSnapshot(ctx context.Context, dir string) (snapshot, error) {
	return underReadLock(ctx, dir, func(dir string) (snapshot, error) {
		view, endErr := findEnd(dir)
		dead, err := findDeadWriters(dir)
		view.deadWriters = len(dead)
		return view, errors.Join(endErr, err)
	})
}

func underReadLock(ctx context.Context, dir string, look func(dir string) (snapshot, error)) (view snapshot, err error) {
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		return snapshot{}, nil
	}
	limited, cancel := stall.WithTimeout(ctx, standard.lockWait, lockedTooLong(dir, standard.lockWait))
	defer cancel()
	err = underLock(limited, dir, filelock.Shared, func(lock logLock) (err error) {
		view, err = look(dir)
		return errors.Join(err, lock.check())
	})
	if errors.Is(err, filelock.ErrBusy) {
		// The holder is frozen, so the files stand still without the lock.
		return look(dir)
	}
	return view, err
}

func findEnd(dir string) (snapshot, error) {
	files, err := listFiles(dir)
	if err != nil || len(files) == 0 {
		return snapshot{}, err
	}
	t, err := readTail(filePath(dir, files[len(files)-1]))
	// A line that is too long is reported by the scan, which knows its number.
	if err != nil && !errors.Is(err, errTooLong) {
		return snapshot{}, err
	}
	return snapshot{files: files, newestEnd: t.end, tornBytes: len(t.torn)}, nil
}

// end says how far a file is to be read.
func (s snapshot) end(file uint64) int64 {
	if file == s.files[len(s.files)-1] {
		return s.newestEnd
	}
	return math.MaxInt64
}
