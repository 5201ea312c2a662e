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
	"syscall"
	"time"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/egress-pep/egress-pep/internal/base/nostop"
	"github.com/egress-pep/egress-pep/internal/base/stall"
)

const (
	// FileName is the SQLite store's file in the state directory.
	FileName = "state.db"

	maxReaders = 4
	// sqliteWait is how long a call waits for processes that are running. It waits far less for a frozen one.
	sqliteWait = 30 * time.Second
)

var errLocked = fmt.Errorf("the store stayed locked for %s; find the process that holds %s", sqliteWait, FileName)

// sqliteFile is the engine of one machine.
type sqliteFile struct {
	path string
	// pools changes in Reopen, and after a takeover.
	pools      atomic.Pointer[sqlitePools]
	writeQueue writeQueue
	closed     atomic.Bool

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
	// path is the database itself, which the store's path may be a link to.
	path    string
	lineage uint64
	// opened gains the journal's files once they are there.
	opened atomic.Pointer[fileSet]
	// closed is set by checkpointAndClose.
	closed atomic.Bool
}

func (p *sqlitePools) files() fileSet { return *p.opened.Load() }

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
	_ = os.Mkdir(s.beside(claimsName), 0o700) // a revocation must not fail for want of room
	opened := newStore(s)
	opened.gateways = &gatewayFiles{store: s, own: map[string]*ownGateway{}}
	return opened, nil
}

func connect(ctx context.Context, path string) (*sqliteFile, error) {
	pools, err := openPools(path)
	if err != nil {
		return nil, fmt.Errorf("cannot open the store %s: %w; restore it from a backup, or remove %s* to start afresh", path, err, FileName)
	}
	s := &sqliteFile{path: path, writeQueue: newWriteQueue()}
	s.pools.Store(pools)
	// Even a reader needs room for the journal's index.
	for err = s.migrate(ctx); errors.Is(err, ErrFull) && s.drawOnReserve(); {
		err = s.migrate(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the store %s: %w", path, err), s.close())
	}
	return s, nil
}

// openPools takes no lock, since a pool connects on first use. No connection has a busy
// timeout: retry does the waiting, so that Ctrl-Z can stop it and a frozen holder is noticed.
func openPools(link string) (*sqlitePools, error) {
	p := &sqlitePools{path: resolve(link)}
	database, err := os.Lstat(p.path)
	if resolve(link) != p.path {
		return openPools(link)
	}
	if err != nil {
		return nil, err
	}
	p.opened.Store(&fileSet{databaseFile: database})
	var isCopy bool
	if p.lineage, isCopy = lineageOf(filepath.Base(p.path)); !isCopy {
		p.lineage = database.Sys().(*syscall.Stat_t).Ino
	}
	if p.writer, err = openPool(p.path, 1, "secure_delete(on)", "foreign_keys(on)"); err != nil {
		return nil, err
	}
	if p.readers, err = openPool(p.path, maxReaders, "query_only(on)"); err != nil {
		return nil, errors.Join(err, p.writer.Close())
	}
	return p, nil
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
	s.closed.Store(true)
	pools := s.pools.Load()
	if pools.files().hasSecondJournal(statFiles(resolve(s.path))) {
		// Closing would checkpoint our journal, and delete the one that the others use.
		return nil
	}
	// The last connection to close locks the file while it checkpoints the journal.
	defer nostop.Delay()()
	return pools.close()
}

func (p *sqlitePools) close() error { return errors.Join(p.readers.Close(), p.writer.Close()) }

// query takes no row from a database that was replaced before the read began.
func (s *sqliteFile) query(query string, args []any, next func() []any) error {
	var rows *sql.Rows
	err := s.retry(context.Background(), func(pools *sqlitePools) (err error) {
		if rows, err = pools.readers.QueryContext(context.Background(), query, args...); err != nil { //nolint:rowserrcheck // scanRows does
			return err
		}
		if resolve(s.path) != pools.path {
			return errors.Join(errOvertaken, rows.Close())
		}
		return nil
	})
	if err != nil {
		return err
	}
	return s.explain(scanRows(rows, next))
}

func (s *sqliteFile) migrate(ctx context.Context) error {
	var version int
	readVersion := func(tx Tx) error { return tx.scan("PRAGMA user_version", nil, &version) }
	err := s.exclusively(ctx, func(tx Tx, _ *sqlitePools) error {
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

func (s *sqliteFile) writeUnordered(ctx context.Context, query string, args ...any) error {
	return s.write(ctx, func(tx Tx) error { return tx.exec(query, args...) })
}

func (s *sqliteFile) write(ctx context.Context, change func(Tx) error) error {
	var committedTo *sqlitePools
	var commit commitID
	transact := func(tx Tx, pools *sqlitePools) error {
		if err := tx.exec("PRAGMA synchronous = FULL; BEGIN IMMEDIATE"); err != nil {
			return err
		}
		defer s.heartbeat().Start()()
		// A connection that was opened late may have followed the link.
		err := errOvertaken
		if committedTo = pools; resolve(s.path) == pools.path {
			err = change(tx)
		}
		if err == nil {
			commit, err = numberCommit(tx)
		}
		if err == nil {
			err = tx.exec("COMMIT")
		}
		if err != nil {
			_ = tx.exec("ROLLBACK") // fails only if SQLite has rolled back already
		}
		return err
	}
	for {
		if err := s.exclusively(ctx, transact); err != nil {
			return err
		}
		if err := s.confirm(committedTo, commit); !errors.Is(err, errOvertaken) {
			s.boundJournal(ctx, committedTo, maxJournalBytes)
			return err
		}
	}
}

// exclusively runs use on this process's one connection for writing.
func (s *sqliteFile) exclusively(ctx context.Context, use func(Tx, *sqlitePools) error) error {
	ctx, cancel := stall.WithTimeout(ctx, sqliteWait, errLocked)
	defer cancel()
	if err := s.writeQueue.take(ctx); err != nil {
		return err
	}
	defer s.writeQueue.release()
	return s.retry(ctx, func(pools *sqlitePools) error {
		defer nostop.Delay()()
		conn, err := pools.writer.Conn(context.Background())
		if err != nil {
			return err
		}
		defer conn.Close()
		return use(newTx(sqliteConn{conn}), pools)
	})
}

// retry repeats attempt while another process has a lock that it needs, and takes the store over if that one is frozen.
func (s *sqliteFile) retry(ctx context.Context, attempt func(*sqlitePools) error) error {
	var waiter *stall.Waiter
	var takeoverErr error
	for {
		pools, err := s.currentPools()
		if err != nil {
			return err
		}
		if err = attempt(pools); err == nil {
			pools.noteJournal()
			return nil
		}
		if errors.Is(err, errOvertaken) || resolve(s.path) != pools.path {
			continue
		}
		// SQLite gives PROTOCOL after it has waited 10 s by itself, for a process that was frozen in the journal's index.
		code := primaryCode(err)
		if code != sqlite3.SQLITE_BUSY && code != sqlite3.SQLITE_PROTOCOL {
			return s.explain(err)
		}
		if waiter == nil {
			limited, cancel := stall.WithTimeout(ctx, sqliteWait, errLocked)
			defer cancel()
			ctx, waiter = limited, &stall.Waiter{Heartbeat: s.heartbeat()}
		}
		if stalled, err := waiter.Pause(ctx); err != nil {
			return errors.Join(err, takeoverErr)
		} else if stalled || code == sqlite3.SQLITE_PROTOCOL {
			takeoverErr = s.takeOver(ctx, pools)
		}
	}
}

func primaryCode(err error) int {
	const mask = 0xff
	if failure, ok := errors.AsType[*sqlite.Error](err); ok {
		return failure.Code() & mask
	}
	return sqlite3.SQLITE_OK
}

// explain adds the path and the remedy to the faults that a person must mend.
func (s *sqliteFile) explain(err error) error {
	if code := primaryCode(err); code == sqlite3.SQLITE_CORRUPT || code == sqlite3.SQLITE_NOTADB {
		return fmt.Errorf("%s is damaged: %w; stop its gateways, and restore it from a backup, or move %s* away to start afresh", s.path, err, FileName)
	}
	return s.explainFull(err)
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
	return scanRows(rows, next)
}

func scanRows(rows *sql.Rows, next func() []any) error {
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(next()...); err != nil {
			return err
		}
	}
	return rows.Err()
}
