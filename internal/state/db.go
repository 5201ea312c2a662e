// Package state is what the processes of one state directory or fleet share, with the rules for
// changing it: each change is one transaction, is recorded in the audit log, and can wait until
// every gateway has acted on it.
package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
)

// Options says where the state is.
type Options struct {
	StateDir, KeysDir string
	// DatabaseURL makes this a node of a fleet. Password, if set, is asked at each connection.
	DatabaseURL string
	Password    func() (string, error)
	// Existing refuses to create a store.
	Existing bool
	Logger   *zap.Logger
}

// DB is one process's handle on the store, the audit log and the keys. It is safe for concurrent use.
type DB struct {
	Store *store.Store
	Keys  Keys
	Runs  Runs
	// Issuer names the store in digests, permits and records.
	Issuer string
	Logger *zap.Logger

	options Options
	// The log opens on first use, so that a broken log cannot block a revocation.
	logMu sync.Mutex
	log   *audit.Log
	// logName is empty if nameErr says why.
	logName string
	nameErr error
	// keysLost keeps one loss of the keys from being logged at each check.
	keysLost atomic.Bool
}

// Handle lets an exported type carry a DB that only this module can reach, through Of.
type Handle struct{ db *DB }

func (h Handle) handle() *DB { return h.db }

// Of returns the DB of a type that embeds a Handle.
func Of(owner interface{ handle() *DB }) *DB { return owner.handle() }

// Handle returns the DB as a Handle.
func (db *DB) Handle() Handle { return Handle{db} }

// Open opens the state, creating what is missing.
func Open(ctx context.Context, options Options) (*DB, error) {
	shared, err := options.openStore(ctx)
	if err != nil {
		return nil, err
	}
	issuer, err := shared.SetOnce(ctx, store.Issuer, evidence.NewID("urn:egress-pep:"))
	if err != nil {
		return nil, errors.Join(err, shared.Close())
	}
	db := &DB{Store: shared, Keys: Keys{options.KeysDir, shared, options.isFleet()}, Issuer: issuer, Logger: cmp.Or(options.Logger, zap.NewNop()), options: options}
	db.Runs.db = db
	db.logName, db.nameErr = options.nameLog()
	return db, nil
}

// Close writes out the audit log and closes the store.
func (db *DB) Close() (err error) {
	db.Runs.close()
	db.logMu.Lock()
	defer db.logMu.Unlock()
	if db.log != nil {
		err = db.log.Close()
	}
	return errors.Join(err, db.Store.Close())
}

// HasKeys reports whether the keys are there, and logs their loss. It looks for the audit log's, since
// any command may make the directory and a CA anew.
func (db *DB) HasKeys() bool {
	_, err := os.Stat(filepath.Join(db.options.KeysDir, "audit-keys.json"))
	lost := errors.Is(err, fs.ErrNotExist)
	if wasLost := db.keysLost.Swap(lost); lost && !wasLost {
		db.Logger.Error("the keys are lost; put the directory back, or restore it from a backup, before a restart", zap.String("path", db.options.KeysDir))
	}
	return !lost
}

// AuditOptions locates this state directory's log.
func (db *DB) AuditOptions() audit.Options {
	options := audit.Options{Dir: db.options.auditDir(), KeysDir: db.options.KeysDir, Name: db.logName, Anchor: db.Store, Logger: db.Logger}
	if db.options.isFleet() {
		options.Anchor = copyingAnchor{db.Store, db}
	}
	return options
}

// Log opens the audit log. Call it before all that a node may do only with its fleet's keys.
func (db *DB) Log() (*audit.Log, error) {
	db.logMu.Lock()
	defer db.logMu.Unlock()
	if db.log != nil || db.nameErr != nil {
		return db.log, db.nameErr
	}
	if err := db.Keys.Check(); err != nil {
		return nil, err
	}
	log, err := audit.Open(db.AuditOptions())
	if err != nil {
		return nil, err
	}
	if err := db.joinFleet(context.Background()); err != nil {
		return nil, errors.Join(err, log.Close())
	}
	db.log = log
	return log, nil
}

// joinFleet lists this node's log before it has a record, so that it is missed even if
// it never gets to save a checkpoint.
func (db *DB) joinFleet(ctx context.Context) error {
	if !db.options.isFleet() {
		return nil
	}
	if err := db.Keys.Share(ctx); err != nil {
		return err
	}
	return db.Store.SaveCheckpoint(ctx, db.logName, 0, "")
}

// localLog names the only log of a SQLite store.
const localLog = "local"

func (o Options) isFleet() bool { return o.DatabaseURL != "" }

func (o Options) auditDir() string { return filepath.Join(o.StateDir, "audit") }

func (o Options) hasLocalStore() bool {
	info, err := os.Stat(filepath.Join(o.StateDir, store.FileName))
	return err == nil && info.Mode().IsRegular()
}

func (o Options) openStore(ctx context.Context) (*store.Store, error) {
	if o.isFleet() {
		address, err := store.ParseAddress(o.DatabaseURL)
		if err != nil {
			return nil, err
		}
		return store.OpenPostgres(ctx, store.Postgres{Address: address, Password: o.Password, Existing: o.Existing})
	}
	// The log is looked at first: a process that starts beside this one makes the store before it.
	logFiles, _ := fs.Glob(os.DirFS(o.auditDir()), "*.jsonl")
	if !o.hasLocalStore() {
		// A new store here would pass for the fleet's, with nothing in it to revoke.
		if name, _ := audit.Name(o.auditDir()); name != "" {
			return nil, fmt.Errorf("%s belongs to a node of a fleet, and no store is configured; name the fleet's config with --config, or choose another --state-dir", o.StateDir)
		}
		path := filepath.Join(o.StateDir, store.FileName)
		if o.Existing && len(logFiles) > 0 {
			return nil, fmt.Errorf("%s has no store, though it has an audit log; restore %s from a backup", o.StateDir, path)
		}
		if o.Existing {
			return nil, fmt.Errorf("%s has no store; check --state-dir and EGRESS_PEP_STATE_DIR", o.StateDir)
		}
		if len(logFiles) > 0 && o.Logger != nil {
			o.Logger.Warn("the store is missing beside its audit log, and a new one has none of its Missions; to get them back, stop and restore it from a backup", zap.String("path", path))
		}
	}
	return store.Open(ctx, o.StateDir)
}

func (o Options) nameLog() (string, error) {
	if !o.isFleet() {
		return localLog, nil
	}
	if o.hasLocalStore() {
		return "", fmt.Errorf("%s has a SQLite store, and its log cannot also be a fleet's; choose another --state-dir", o.StateDir)
	}
	name, err := audit.EnsureName(o.auditDir())
	if err != nil {
		return "", fmt.Errorf("cannot use the state directory: %w", err)
	}
	return name, nil
}
