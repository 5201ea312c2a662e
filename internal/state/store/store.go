// Package store is the SQL state that processes share: SQLite for those of one state
// directory, PostgreSQL for a fleet. It holds rows and makes changes atomic; the rules
// live in permits.
//
// Both databases give the same guarantees. Calls of Write run one at a time across all
// processes, and each sees all before it. A read sees every write that has returned.
package store

import (
	"context"
	"errors"
	"time"
)

// lockWait is how long a write to PostgreSQL waits for its turn.
const lockWait = 10 * time.Second

// ClockSkew is how far ahead of this process's clock another's may have been. What is
// dated later shows a clock that was set back, and its age cannot be told.
const ClockSkew = time.Minute

// ErrNotFound means that no row has the given key.
var ErrNotFound = errors.New("not found")

// querier reads. next returns where the columns of one more row go.
type querier interface {
	query(query string, args []any, next func() []any) error
}

// transaction may batch the statements of exec, and report its error from a later call.
type transaction interface {
	querier
	exec(query string, args []any) error
}

// engine is what differs between the databases.
type engine interface {
	querier
	write(ctx context.Context, change func(Tx) error) error
	// writeUnordered runs one statement that need not be ordered with other writes, and
	// does no harm if it runs twice, or late.
	writeUnordered(ctx context.Context, query string, args ...any) error
	// notify has every process's listen call wake once the transaction commits.
	notify(Tx) error
	// notifyCommitted does the same from outside the transaction. An engine needs only one of the two.
	notifyCommitted()
	listen(ctx context.Context, wake func())
	pollInterval() time.Duration
	close() error
}

// Reader has the queries. Inside a transaction it sees that transaction's writes.
type Reader struct{ db querier }

// Tx has the changes, which are valid inside Store.Write only.
type Tx struct {
	Reader
	open transaction
	// announced is the transaction's revision, or 0 while it has none.
	announced *int64
}

func newTx(open transaction) Tx { return Tx{Reader{open}, open, new(int64)} }

// Store is safe for concurrent use.
type Store struct {
	Reader
	engine   engine
	watchers watchers
	// gateways is nil on PostgreSQL.
	gateways *gatewayFiles
}

func newStore(e engine) *Store { return &Store{Reader: Reader{e}, engine: e} }

// IsLocal reports a SQLite store, which no network can keep a process from reading.
func (s *Store) IsLocal() bool { return s.gateways != nil }

// Close closes the store.
func (s *Store) Close() error { return s.engine.close() }

// Write runs change in a transaction that excludes every other Write, and returns
// once it is on disk. change must not block, and may run more than once, but only its
// last run can commit. After any error but ErrInDoubt, nothing has changed.
func (s *Store) Write(ctx context.Context, change func(Tx) error) error {
	announced := false
	err := s.engine.write(ctx, func(tx Tx) error {
		err := change(tx)
		if announced = *tx.announced != 0; err != nil || !announced {
			return err
		}
		return s.engine.notify(tx)
	})
	if err == nil && announced {
		s.watchers.wake()
		s.engine.notifyCommitted()
	}
	return err
}

// writeQueue queues this process's writers in order of arrival.
type writeQueue chan struct{}

func newWriteQueue() writeQueue { return make(writeQueue, 1) }

func (t writeQueue) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t writeQueue) release() { <-t }

func (tx Tx) exec(query string, args ...any) error { return tx.open.exec(query, args) }

// scan reads a query that has at most one row.
func (r Reader) scan(query string, args []any, into ...any) error {
	found := false
	err := r.db.query(query, args, func() []any {
		found = true
		return into
	})
	if err == nil && !found {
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
	var all []T
	err := r.db.query(query, args, func() []any {
		all = append(all, *new(T))
		return fields(&all[len(all)-1])
	})
	if err != nil {
		return nil, err
	}
	return all, nil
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
