package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"
)

// The reserve is a file that only takes up room, so that a revocation can have some
// on a full disk. It is freed in steps, because other programs would take any surplus.
const (
	reserveName  = "state.reserve"
	reserveBytes = 2 << 20
	reserveStep  = 128 << 10
)

// ErrFull means that the disk of a SQLite store has no room for a change.
var ErrFull = errors.New("the disk is full")

func (s *sqliteFile) explainFull(err error) error {
	failure, ok := errors.AsType[*sqlite.Error](err)
	if ok && (failure.Code() == sqlite3.SQLITE_FULL || failure.Code() == sqlite3.SQLITE_IOERR_SHMSIZE) {
		return fmt.Errorf("%w, so the store took no change; free space in %s", ErrFull, filepath.Dir(s.path))
	}
	return err
}

func (s *sqliteFile) reservePath() string { return filepath.Join(filepath.Dir(s.path), reserveName) }

// FillReserve sets room aside for DrawOnReserve, as far as the disk has any.
func (s *Store) FillReserve() error {
	file, isLocal := s.engine.(*sqliteFile)
	if !isLocal {
		return nil
	}
	var size int64
	if info, err := os.Stat(file.reservePath()); err == nil {
		size = info.Size()
	}
	if size >= reserveBytes {
		return nil
	}
	if _, err := file.currentPools(); err != nil {
		return err
	}
	reserve, err := os.OpenFile(file.reservePath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	// Zeros would take no room on a file system that compresses.
	_, err = io.CopyN(reserve, rand.Reader, reserveBytes-size)
	return errors.Join(err, reserve.Close())
}

// DrawOnReserve frees some room after ErrFull, and reports whether there was any.
func (s *Store) DrawOnReserve() bool {
	file, isLocal := s.engine.(*sqliteFile)
	return isLocal && file.drawOnReserve()
}

func (s *sqliteFile) drawOnReserve() bool {
	info, err := os.Stat(s.reservePath())
	return err == nil && info.Size() > 0 && os.Truncate(s.reservePath(), max(0, info.Size()-reserveStep)) == nil
}
