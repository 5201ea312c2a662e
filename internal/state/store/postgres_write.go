package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/egress-pep/egress-pep/internal/base/nostop"
)

// ErrInDoubt means that the store was lost between a commit and its answer, and did
// not come back in time to say how it ended.
var ErrInDoubt = errors.New("the change may or may not be stored")

// One advisory lock serializes all writes, in order of arrival. It is released
// after the commit has become visible, and READ COMMITTED gives each later statement a
// new snapshot, so its next holder sees all that went before.
const (
	lockClass, lockObject = "1701278309", "7366000"
	takeLock              = "SELECT pg_advisory_xact_lock(" + lockClass + ", " + lockObject + ")"
)

// evictStalled ends the session of a client that has the lock and has stalled. The
// server's own timeout covers only a client that falls silent between two exchanges.
var evictStalled = fmt.Sprintf(`SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
	WHERE locktype = 'advisory' AND granted AND classid = %s AND objid = %s AND objsubid = 2
	AND datname = current_database() AND usename = session_user
	AND wait_event_type = 'Client' AND state_change < clock_timestamp() - interval '%d ms'`, lockClass, lockObject, stallLimit.Milliseconds())

var errWriteWait = fmt.Errorf("the store took no write for %s; check that its server is up, and look in pg_locks for who holds its advisory lock", lockWait)

// write leaves a receipt in each transaction. When a commit's answer is lost, the next
// holder of the lock can tell by it whether to run the change again.
func (p *postgres) write(ctx context.Context, change func(Tx) error) error {
	inDoubt := false
	err := p.exclusively(ctx, func(t *postgresTx) error {
		if inDoubt {
			stored, err := Reader{t}.exists("SELECT 1 FROM store_receipts WHERE writer = $1 AND serial = $2", p.writer, p.serial)
			if inDoubt = err != nil; inDoubt || stored {
				return err
			}
		}
		if err := change(newTx(t)); err != nil {
			return err
		}
		// The commit goes out only under the lock, or a delayed one could follow the check above.
		if err := t.begin(); err != nil {
			return err
		}
		p.serial++
		t.batch.Queue(`INSERT INTO store_receipts VALUES ($1, $2, now())
			ON CONFLICT (writer) DO UPDATE SET serial = $2, written = now()`, p.writer, p.serial)
		err := t.commit()
		inDoubt = err != nil && t.conn.IsClosed()
		return err
	}, &inDoubt)
	if inDoubt {
		return fmt.Errorf("%w: %w, then repeat the command", ErrInDoubt, err)
	}
	return err
}

// exclusively retries use while the lock is taken or the server is away. The end of ctx
// stops the retries, unless mustFinish is set by then.
func (p *postgres) exclusively(ctx context.Context, use func(*postgresTx) error, mustFinish *bool) error {
	deadline := time.Now().Add(lockWait)
	waiting, cancel := context.WithDeadlineCause(ctx, deadline, errWriteWait)
	defer cancel()
	if err := p.writeQueue.take(waiting); err != nil {
		return err
	}
	defer p.writeQueue.release()
	for {
		again, err := p.attempt(use)
		locked := sqlState(err) == stateLockTimeout
		switch late := time.Now().After(deadline); {
		case !again:
			return err
		case late && locked:
			return errWriteWait
		case late:
			return err
		case ctx.Err() != nil && !*mustFinish:
			return context.Cause(ctx)
		case locked:
			_ = p.writeUnordered(context.WithoutCancel(ctx), evictStalled) // the next try shows whether it helped
		default:
			time.Sleep(reconnectPause)
		}
	}
}

func (p *postgres) attempt(use func(*postgresTx) error) (again bool, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), answerWait)
	defer cancel()
	conn, err := p.pool.Acquire(ctx)
	if err != nil {
		return true, p.storeError(err)
	}
	defer nostop.Delay()()
	t := &postgresTx{conn: conn.Conn(), storeError: p.storeError, batch: &pgx.Batch{}}
	t.batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED")
	t.batch.Queue(takeLock)
	err = use(t)
	t.rollBack()
	lost := p.release(conn, t.failed)
	if t.failed != nil {
		return lost || sqlState(t.failed) == stateLockTimeout, t.failed
	}
	return false, err
}

// dropReceipts removes this process's receipt, and those that crashed ones left.
func (p *postgres) dropReceipts() {
	ctx, cancel := context.WithTimeout(context.Background(), lockTry)
	defer cancel()
	if p.writeQueue.take(ctx) != nil {
		return
	}
	defer p.writeQueue.release()
	if p.serial > 0 {
		// If this fails, a later process removes them.
		_ = p.writeUnordered(ctx, "DELETE FROM store_receipts WHERE writer = $1 OR written < now() - interval '30 days'", p.writer)
	}
}

// postgresTx sends statements only when an answer is needed, so that the lock is held
// for few round trips.
type postgresTx struct {
	conn       *pgx.Conn
	storeError func(error) error
	batch      *pgx.Batch
	begun      bool
	// failed is the first error, after which nothing more is sent.
	failed error
}

// maxBatch bounds the statements of one exchange.
const maxBatch = 256

func (t *postgresTx) exec(query string, args []any) error {
	if t.batch.Queue(query, validText(args)...); t.batch.Len() >= maxBatch {
		return t.flush()
	}
	return t.failed
}

func (t *postgresTx) query(query string, args []any, next func() []any) error {
	t.batch.Queue(query, validText(args)...).Query(func(rows pgx.Rows) error {
		_, err := readRows(rows, next)
		return err
	})
	return t.flush()
}

// script runs several statements that have no parameters.
func (t *postgresTx) script(statements string) error {
	if err := t.flush(); err != nil {
		return err
	}
	return t.exchange(func(ctx context.Context) error { return t.conn.PgConn().Exec(ctx, statements).Close() })
}

// begin returns once the transaction has the lock.
func (t *postgresTx) begin() error {
	if t.begun {
		return t.failed
	}
	return t.flush()
}

func (t *postgresTx) commit() error {
	t.batch.Queue("COMMIT")
	return t.flush()
}

func (t *postgresTx) flush() error {
	batch := t.batch
	if t.batch, t.begun = (&pgx.Batch{}), true; batch.Len() == 0 {
		return t.failed
	}
	return t.exchange(func(ctx context.Context) error { return t.conn.SendBatch(ctx, batch).Close() })
}

// exchange is not ended by the caller's context, which would leave commits in doubt.
func (t *postgresTx) exchange(talk func(context.Context) error) error {
	if t.failed == nil {
		ctx, cancel := context.WithTimeout(context.Background(), answerWait)
		defer cancel()
		t.failed = t.storeError(talk(ctx))
	}
	return t.failed
}

// rollBack ends a transaction that is still open.
func (t *postgresTx) rollBack() {
	const idle = 'I'
	if t.conn.IsClosed() || t.conn.PgConn().TxStatus() == idle {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), answerWait)
	defer cancel()
	if _, err := t.conn.Exec(ctx, "ROLLBACK"); err != nil {
		closeConn(t.conn)
	}
}
