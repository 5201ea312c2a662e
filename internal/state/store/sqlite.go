package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/egress-pep/egress-pep/internal/base/nostop"
)

const (
	// FileName is the SQLite store's file in the state directory.
	FileName = "state.db"

	lockRetry  = time.Millisecond
	maxReaders = 4
	// sqlitePoll is how soon a change by another process is noticed.
	sqlitePoll = 15 * time.Millisecond
)

var errLocked = fmt.Errorf("the store stayed locked for %s; find the process that holds %s", lockWait, FileName)

// sqliteFile is the engine of one machine.
type sqliteFile struct {
	path string
	// pools changes only in Reopen.
	pools      atomic.Pointer[sqlitePools]
	writeQueue writeQueue

	// reopening guards the rest.
	reopening sync.Mutex
	checkedAt time.Time
	lastSeen  fileSet
	// reopenErr is why the files in lastSeen could not be opened.
	reopenErr error
	// otherStore is a database that proved to be another store.
	otherStore os.FileInfo
}

// sqlitePools are the connections to one set of files.
type sqlitePools struct {
	readers, writer *sql.DB
	files           fileSet
	// closed is set by checkpointAndClose.
	closed atomic.Bool
}

// Open opens the SQLite store in dir, creating and migrating it as needed.
func Open(ctx context.Context, dir string) (*Store, error) {
	path, err := filepath.Abs(filepath.Join(dir, FileName))
	if err != nil {
		return nil, err
	}
	if err := createPrivately(path); err != nil {
		return nil, fmt.Errorf("cannot use the state directory: %w; choose another with --state-dir", err)
	}
	s, err := connect(ctx, path)
	if err != nil {
		return nil, err
	}
	return newStore(s), nil
}

func connect(ctx context.Context, path string) (*sqliteFile, error) {
	// The writer does its own waiting, so that Ctrl-Z can stop it between tries.
	writer, err := openPool(path, 1, "secure_delete(on)", "foreign_keys(on)")
	if err != nil {
		return nil, err
	}
	readers, err := openPool(path, maxReaders, "busy_timeout(2000)", "query_only(on)")
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	s := &sqliteFile{path: path, writeQueue: newWriteQueue()}
	pools := &sqlitePools{readers: readers, writer: writer}
	s.pools.Store(pools)
	if pools.files[databaseFile], err = os.Stat(path); err == nil {
		// Even a reader needs room for the journal's index.
		for err = s.migrate(ctx); errors.Is(err, ErrFull) && s.drawOnReserve(); {
			err = s.migrate(ctx)
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the store %s: %w", path, err), s.close())
	}
	// The journal is there by now, and stays for as long as the writer's connection does.
	found := statFiles(path)
	pools.files[journalFile], pools.files[indexFile] = found[journalFile], found[indexFile]
	return s, nil
}

// createPrivately makes the file before SQLite does, which copies its mode to
// the journal files.
func createPrivately(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if err := refuseOrphanJournal(path); err != nil {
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

func (s *sqliteFile) close() error {
	pools := s.pools.Load()
	if pools.files.hasSecondJournal(statFiles(s.path)) {
		// Closing would checkpoint our journal, and delete the one that the others use.
		return nil
	}
	return pools.close()
}

func (p *sqlitePools) close() error {
	// The last connection to close locks the file while it checkpoints the journal.
	defer nostop.Delay()()
	return errors.Join(p.readers.Close(), p.writer.Close())
}

func (s *sqliteFile) query(query string, args []any, next func() []any) error {
	pools, err := s.currentPools()
	if err != nil {
		return err
	}
	return sqliteConn{pools.readers}.query(query, args, next)
}

func (s *sqliteFile) migrate(ctx context.Context) error {
	var version int
	readVersion := func(tx Tx) error { return tx.scan("PRAGMA user_version", nil, &version) }
	err := s.exclusively(ctx, func(tx Tx) error {
		if err := tx.exec("PRAGMA journal_mode = WAL"); err != nil {
			return err
		}
		return readVersion(tx)
	})
	if err != nil || version == formatVersion() {
		return err
	}
	return s.write(ctx, func(tx Tx) error {
		// Another process may have migrated in the meantime.
		if err := readVersion(tx); err != nil {
			return err
		}
		if err := migrateFrom(version, func(script string) error { return tx.exec(script) }); err != nil {
			return err
		}
		return tx.exec(fmt.Sprintf("PRAGMA user_version = %d", formatVersion()))
	})
}

func (s *sqliteFile) write(ctx context.Context, change func(Tx) error) error {
	return s.transact(ctx, "FULL", change)
}

func (s *sqliteFile) writeUnordered(ctx context.Context, kind lifetime, query string, args ...any) error {
	// A gateway's row needs no fsync: a power cut that loses it ends the gateway too.
	durability := map[lifetime]string{permanent: "FULL", whileRunning: "NORMAL"}[kind]
	return s.transact(ctx, durability, func(tx Tx) error { return tx.exec(query, args...) })
}

// SQLite cannot tell one process of another's change.
func (*sqliteFile) notify(Tx) error                { return nil }
func (*sqliteFile) listen(context.Context, func()) {}
func (*sqliteFile) pollInterval() time.Duration    { return sqlitePoll }

func (s *sqliteFile) transact(ctx context.Context, durability string, change func(Tx) error) error {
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
func (s *sqliteFile) exclusively(ctx context.Context, use func(Tx) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, lockWait, errLocked)
	defer cancel()
	if err := s.writeQueue.take(ctx); err != nil {
		return err
	}
	defer s.writeQueue.release()
	for {
		if err := s.attempt(use); !isBusy(err) {
			return s.explainFull(err)
		}
		select {
		case <-time.After(lockRetry):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *sqliteFile) attempt(use func(Tx) error) error {
	pools, err := s.currentPools()
	if err != nil {
		return err
	}
	defer nostop.Delay()()
	conn, err := pools.writer.Conn(context.Background())
	if err != nil {
		return err
	}
	defer conn.Close()
	return use(newTx(sqliteConn{conn}))
}

func isBusy(err error) bool {
	const primaryCode = 0xff
	failure, ok := errors.AsType[*sqlite.Error](err)
	return ok && failure.Code()&primaryCode == sqlite3.SQLITE_BUSY
}

// sqliteConn runs statements without a deadline: they are short and local, and an
// interrupted one could leave a transaction open.
type sqliteConn struct {
	db interface {
		ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
		QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	}
}

func (c sqliteConn) exec(query string, args []any) error {
	_, err := c.db.ExecContext(context.Background(), query, args...)
	return err
}

func (c sqliteConn) query(query string, args []any, next func() []any) error {
	rows, err := c.db.QueryContext(context.Background(), query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(next()...); err != nil {
			return err
		}
	}
	return rows.Err()
}
