// Package store is the SQL state that every process on a state directory
// shares. It holds rows and makes changes atomic; the rules live in permits.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/egress-pep/egress-pep/internal/nostop"
)

const (
	// FileName is the store's file in the state directory.
	FileName = "state.db"

	lockWait   = 10 * time.Second
	lockRetry  = time.Millisecond
	maxReaders = 4
)

var (
	// ErrNotFound means that no row has the given key.
	ErrNotFound = errors.New("not found")
	errLocked   = fmt.Errorf("the store stayed locked for %s; find the process that holds %s", lockWait, FileName)
)

type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Reader has the queries. Inside a transaction it sees that transaction's writes.
type Reader struct{ db querier }

// Tx has the changes, which are valid inside Store.Write only.
type Tx struct{ Reader }

// Store is safe for concurrent use.
type Store struct {
	Reader
	readers *sql.DB
	writer  *sql.DB
	// turn queues this process's writers in order of arrival.
	turn chan struct{}

	path string
	file os.FileInfo
}

// Open opens the store in dir, creating and migrating it as needed.
func Open(ctx context.Context, dir string) (*Store, error) {
	path, err := filepath.Abs(filepath.Join(dir, FileName))
	if err != nil {
		return nil, err
	}
	if err := createPrivately(path); err != nil {
		return nil, fmt.Errorf("cannot use the state directory: %w; choose another with --state-dir", err)
	}
	// The writer does its own waiting, so that Ctrl-Z can stop it between tries.
	writer, err := openPool(path, 1, "secure_delete(on)", "foreign_keys(on)")
	if err != nil {
		return nil, err
	}
	readers, err := openPool(path, maxReaders, "busy_timeout(2000)", "query_only(on)")
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	s := &Store{Reader: Reader{readers}, readers: readers, writer: writer, turn: make(chan struct{}, 1), path: path}
	if s.file, err = os.Stat(path); err == nil {
		err = s.migrate(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the store %s: %w", path, err), s.Close())
	}
	return s, nil
}

// createPrivately makes the file before SQLite does, which copies its mode to
// the journal files.
func createPrivately(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// Closing a second handle on an open database would drop this process's locks.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if errors.Is(err, os.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func openPool(path string, size int, pragmas ...string) (*sql.DB, error) {
	source := url.URL{Scheme: "file", Path: path, RawQuery: url.Values{"_pragma": pragmas, "mode": {"rw"}}.Encode()}
	pool, err := sql.Open("sqlite", source.String())
	if err != nil {
		return nil, err
	}
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	return pool, nil
}

// Close closes the store.
func (s *Store) Close() error {
	// The last connection to close locks the file while it folds the journal in.
	defer nostop.Hold()()
	return errors.Join(s.readers.Close(), s.writer.Close())
}

// Write runs change in a transaction that excludes every other writer, and
// returns once it is on disk. change must not block, and may run more than once.
func (s *Store) Write(ctx context.Context, change func(Tx) error) error {
	return s.transact(ctx, "FULL", change)
}

// writeVolatile is Write for rows that mean nothing after a power cut.
func (s *Store) writeVolatile(ctx context.Context, change func(Tx) error) error {
	return s.transact(ctx, "NORMAL", change)
}

func (s *Store) transact(ctx context.Context, durability string, change func(Tx) error) error {
	return s.exclusively(ctx, func(tx Tx) error {
		if err := tx.exec("PRAGMA synchronous = " + durability + "; BEGIN IMMEDIATE"); err != nil {
			return err
		}
		err := change(tx)
		if err == nil {
			err = tx.exec("COMMIT")
		}
		if err != nil {
			_ = tx.exec("ROLLBACK") // fails only if SQLite has rolled back already
		}
		return err
	})
}

// exclusively retries use while another process has the lock. It polls far more
// often than SQLite would, so that a busy gateway cannot starve a revocation.
func (s *Store) exclusively(ctx context.Context, use func(Tx) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, lockWait, errLocked)
	defer cancel()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for {
		if err := s.attempt(use); !isBusy(err) {
			return err
		}
		select {
		case <-time.After(lockRetry):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *Store) attempt(use func(Tx) error) error {
	// SQLite would go on with a deleted file, where no revocation can reach it.
	if now, err := os.Stat(s.path); err != nil || !os.SameFile(now, s.file) {
		return fmt.Errorf("the store %s was removed or replaced; put it back, or restart", s.path)
	}
	defer nostop.Hold()()
	conn, err := s.writer.Conn(context.Background())
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(Tx{Reader{conn}})
}

func isBusy(err error) bool {
	const primaryCode = 0xff
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && failure.Code()&primaryCode == sqlite3.SQLITE_BUSY
}

// Statements are short and local, and an interrupted one could leave a
// transaction open, so they run without a deadline of their own.

func (tx Tx) exec(query string, args ...any) error {
	_, err := tx.db.ExecContext(context.Background(), query, args...)
	return err
}

func (r Reader) scan(query string, args []any, into ...any) error {
	err := r.db.QueryRowContext(context.Background(), query, args...).Scan(into...)
	if errors.Is(err, sql.ErrNoRows) {
		return ErrNotFound
	}
	return err
}

func (r Reader) exists(query string, args ...any) (found bool, err error) {
	err = r.scan("SELECT EXISTS ("+query+")", args, &found)
	return found, err
}

// collect reads every row into a T; fields returns where its columns go.
func collect[T any](r Reader, fields func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := r.db.QueryContext(context.Background(), query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var all []T
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

func first[T any](rows []T, err error) (row T, _ error) {
	if err != nil {
		return row, err
	}
	if len(rows) == 0 {
		return row, ErrNotFound
	}
	return rows[0], nil
}
