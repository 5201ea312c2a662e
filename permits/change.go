package permits

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/state/store"
)

const (
	// A gateway that is well confirms within a few polls, so later ones are slower.
	settlePoll, slowestSettlePoll = time.Millisecond, 20 * time.Millisecond
	// rollCallWait is how long a change waits for a store that went away right after the commit.
	rollCallWait = 10 * time.Second
)

// change is one transaction, with what must follow its commit.
type change struct {
	store.Tx
	now    time.Time
	events []audit.Event
	// settle waits until every gateway has acted on the change.
	settle bool
	// purge wipes deleted request content from the store's journal.
	purge bool
}

func (c *change) record(e audit.Event) { c.events = append(c.events, e) }

var errUnrecorded = errors.New("the change is in force, but the audit log did not take its record")

// apply commits a change, records it, and waits for the gateways if it asks.
func (a *Authority) apply(ctx context.Context, edit func(*change) error) error {
	var c *change
	var revision int64
	transact := func(tx store.Tx) (err error) {
		c = &change{Tx: tx, now: time.Now().UTC()}
		if err := edit(c); err != nil || !c.settle {
			return err
		}
		revision, err = tx.Revision()
		return err
	}
	err := a.store.Write(ctx, transact)
	// Else an agent that could not be stopped would carry on once there is room again.
	for errors.Is(err, store.ErrFull) && c != nil && c.settle && a.store.DrawOnReserve() {
		err = a.store.Write(ctx, transact)
	}
	if err != nil {
		return err
	}
	err = a.commitEvents(context.WithoutCancel(ctx), c.events)
	if c.settle {
		err = errors.Join(err, a.settle(ctx, revision))
	}
	if c.purge {
		if err := a.store.Purge(context.WithoutCancel(ctx)); err != nil {
			a.logger.Warn("a deleted request stays in the store's journal until it is overwritten", zap.Error(err))
		}
	}
	return err
}

func (a *Authority) commitEvents(ctx context.Context, events []audit.Event) error {
	const perCommit = 500
	for batch := range slices.Chunk(events, perCommit) {
		log, err := a.openLog()
		if err == nil {
			err = log.Commit(ctx, batch...)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errUnrecorded, err)
		}
	}
	return nil
}

// settle returns once each gateway has confirmed a committed revision, or the lease
// that it held has run out.
//
// A change commits first and lists the gateways second; a gateway beats first and reads
// second. So a lease that rests on a read which missed the change is in the list, and
// began before it was made. No clock but this process's own is needed. A list from inside
// the transaction would not do, since a beat may come between it and the commit.
func (a *Authority) settle(ctx context.Context, revision int64) error {
	waiting, err := a.rollCall(ctx, revision)
	listed := time.Now()
	for pause := settlePoll; err == nil && len(waiting) > 0; pause = min(pause+pause/4, slowestSettlePoll) {
		if err = sleep(ctx, pause); err == nil {
			waiting = a.stillBehind(ctx, revision, waiting, listed)
		}
	}
	if err != nil {
		return fmt.Errorf("the change is stored, but a gateway has not confirmed it yet: %w", err)
	}
	return nil
}

func (a *Authority) rollCall(ctx context.Context, revision int64) ([]store.Gateway, error) {
	for deadline := time.Now().Add(rollCallWait); ; {
		behind, err := a.store.GatewaysBehind(revision)
		if err == nil || time.Now().After(deadline) || sleep(ctx, slowestSettlePoll) != nil {
			return behind, err
		}
	}
}

func (a *Authority) stillBehind(ctx context.Context, revision int64, waiting []store.Gateway, listed time.Time) []store.Gateway {
	// A failed read confirms nothing; the leases still run out.
	behind, err := a.store.GatewaysBehind(revision)
	return slices.DeleteFunc(waiting, func(g store.Gateway) bool {
		if err == nil && !slices.ContainsFunc(behind, func(b store.Gateway) bool { return b.ID == g.ID }) {
			return true
		}
		lapsed := time.Since(listed) > g.Lease+g.Lease/50
		if lapsed && err == nil {
			_ = a.store.ForgetGateway(ctx, g) // if it stays, it only delays the next change
		}
		return lapsed
	})
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
