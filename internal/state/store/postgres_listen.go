package store

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// A notification has no payload. A lost one only delays a change until the next poll.
	channel = "egress_pep_changes"
	// listenCheck is how long a silent connection is trusted to be alive.
	listenCheck = 10 * time.Second
	listenPause = 500 * time.Millisecond
)

func (*postgres) notify(tx Tx) error { return tx.exec("NOTIFY " + channel) }

func (*postgres) notifyCommitted() {}

func (p *postgres) listen(ctx context.Context, wake func()) {
	for {
		if conn, err := p.subscribe(ctx); err == nil {
			receiveNotifications(ctx, conn, wake)
			closeConn(conn)
		}
		select {
		case <-time.After(listenPause):
		case <-ctx.Done():
			return
		}
	}
}

func (p *postgres) subscribe(ctx context.Context) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	pooled, err := p.pool.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	conn := pooled.Hijack()
	if _, err := conn.Exec(ctx, "LISTEN "+channel); err != nil {
		closeConn(conn)
		return nil, err
	}
	return conn, nil
}

// receiveNotifications returns when the connection is lost, or ctx ends.
func receiveNotifications(ctx context.Context, conn *pgx.Conn, wake func()) {
	within := func(limit time.Duration, do func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return do(ctx)
	}
	await := func(ctx context.Context) error {
		_, err := conn.WaitForNotification(ctx)
		return err
	}
	for {
		// The first call covers what changed while nobody listened.
		wake()
		if within(listenCheck, await) != nil && within(answerWait, conn.Ping) != nil {
			return
		}
	}
}
