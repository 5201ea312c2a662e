package state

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

// Change is one transaction, with what must follow its commit.
type Change struct {
	store.Tx
	Now time.Time
	// AwaitAcks has Apply wait until every gateway has acted on the change.
	AwaitAcks bool

	issuer string
	events []audit.Event
	// purge wipes deleted request content from the store's journal.
	purge bool
}

// Record adds an event, which is written to the audit log if the change commits.
func (c *Change) Record(e audit.Event) { c.events = append(c.events, e) }

// ErrUnrecorded means that a change is in force, though the audit log lacks its record.
var ErrUnrecorded = errors.New("the change is in force, but the audit log did not take its record")

// Apply commits a change, records it, and waits for the gateways if it asks.
func (db *DB) Apply(ctx context.Context, edit func(*Change) error) error {
	var c *Change
	var revision int64
	transact := func(tx store.Tx) (err error) {
		c = &Change{Tx: tx, Now: time.Now().UTC(), issuer: db.Issuer}
		if err := edit(c); err != nil || !c.AwaitAcks {
			return err
		}
		revision, err = tx.Revision()
		return err
	}
	err := db.Store.Write(ctx, transact)
	// A revocation must succeed on a full disk, or the agent would carry on once there is room again.
	for errors.Is(err, store.ErrFull) && c != nil && c.AwaitAcks && db.Store.DrawOnReserve() {
		err = db.Store.Write(ctx, transact)
	}
	if err != nil {
		return err
	}
	err = db.commitEvents(context.WithoutCancel(ctx), c.events)
	if c.AwaitAcks {
		err = errors.Join(err, AwaitAcks(ctx, db.Store, revision))
	}
	if c.purge {
		if err := db.Store.Purge(context.WithoutCancel(ctx)); err != nil {
			db.Logger.Warn("a deleted request stays in the store's journal until it is overwritten", zap.Error(err))
		}
	}
	return err
}

func (db *DB) commitEvents(ctx context.Context, events []audit.Event) error {
	const perCommit = 500
	for batch := range slices.Chunk(events, perCommit) {
		log, err := db.Log()
		if err == nil {
			err = log.Commit(ctx, batch...)
		}
		if err != nil {
			return fmt.Errorf("%w: %w", ErrUnrecorded, err)
		}
	}
	return nil
}
