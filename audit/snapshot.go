package audit

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"syscall"
)

// snapshot is the part of the log that no writer will change again. Writers
// take back a failed write, and replace a torn line, only under the lock, so a
// reader needs it just long enough to see where the whole lines end.
type snapshot struct {
	files     []uint64
	newestEnd int64
	tornBytes int
}

func takeSnapshot(ctx context.Context, dir string) (snapshot, error) {
	unlock, err := lockDir(ctx, dir, syscall.LOCK_SH, standard.lockWait)
	if errors.Is(err, fs.ErrNotExist) {
		return snapshot{}, nil
	}
	if err != nil {
		return snapshot{}, err
	}
	defer unlock()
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
