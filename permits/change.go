package permits

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/store"
)

const settlePoll = 2 * time.Millisecond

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
	var behind []store.Gateway
	err := a.store.Write(ctx, func(tx store.Tx) (err error) {
		c = &change{Tx: tx, now: time.Now().UTC()}
		if err := edit(c); err != nil || !c.settle {
			return err
		}
		if revision, err = tx.Revision(); err == nil {
			behind, err = tx.GatewaysBehind(revision)
		}
		return err
	})
	if err != nil {
		return err
	}
	committed := time.Now()
	err = errors.Join(a.commitEvents(context.WithoutCancel(ctx), c.events), a.settle(ctx, revision, behind, committed))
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

// settle returns once each gateway has confirmed the revision, or the lease that
// it held at the commit has run out. Any later lease has seen the change, so no
// clock but this process's own is needed.
func (a *Authority) settle(ctx context.Context, revision int64, waiting []store.Gateway, committed time.Time) error {
	for len(waiting) > 0 {
		select {
		case <-time.After(settlePoll):
		case <-ctx.Done():
			return fmt.Errorf("the change is stored, but a gateway has not confirmed it yet: %w", ctx.Err())
		}
		// A failed read confirms nothing; the leases still run out.
		behind, err := a.store.GatewaysBehind(revision)
		waiting = slices.DeleteFunc(waiting, func(g store.Gateway) bool {
			if err == nil && !slices.ContainsFunc(behind, func(b store.Gateway) bool { return b.ID == g.ID }) {
				return true
			}
			lapsed := time.Since(committed) > g.Lease+g.Lease/50
			if lapsed {
				_ = a.store.ForgetGateway(ctx, g) // if it stays, it only delays the next change
			}
			return lapsed
		})
	}
	return nil
}
