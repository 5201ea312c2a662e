package state

import (
	"context"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
)

// Pruned says what Prune deleted.
type Pruned struct {
	Missions int64 `json:"missions"`
	// Log is nil if no record was.
	Log *audit.Cut `json:"log"`
	// HeldBack is when the Mission began for whose sake older records than the retention were kept.
	HeldBack time.Time `json:"held_back_since,omitzero"`
}

// Prune deletes the Missions that ended, and this node's records that were written, longer ago than so. 0 keeps all.
func (db *DB) Prune(ctx context.Context, missions, records time.Duration, actor string) (pruned Pruned, err error) {
	if _, err := db.Log(); err != nil {
		return pruned, err
	}
	if err := db.Sweep(ctx); err != nil {
		return pruned, err
	}
	// The log comes first, so that the record of the rest stays in it.
	if records > 0 {
		err = db.pruneLog(ctx, time.Now().Add(-records).Truncate(time.Millisecond), actor, &pruned)
	}
	if missions > 0 && err == nil {
		pruned.Missions, err = db.pruneMissions(ctx, time.Now().Add(-missions), actor)
	}
	return pruned, err
}

// pruneMissions takes a few at a time, so that no revocation waits long.
func (db *DB) pruneMissions(ctx context.Context, before time.Time, actor string) (total int64, err error) {
	for {
		// What has ended stays so, and so may be looked for outside the transaction.
		families, err := db.Store.EndedFamilies(before)
		if err != nil || len(families) == 0 {
			return total, err
		}
		var deleted int64
		err = db.Apply(ctx, func(c *Change) error {
			deleted, c.purge = 0, true
			for _, id := range families {
				count, err := c.DeleteFamily(id)
				if deleted += count; err != nil {
					return err
				}
			}
			c.Record(evidence.Event(evidence.TypeStorePrune, "", evidence.StorePrune{Families: families, Actor: actor}))
			return nil
		})
		if err != nil {
			return total, err
		}
		total += deleted
	}
}

func (db *DB) pruneLog(ctx context.Context, wanted time.Time, actor string, pruned *Pruned) error {
	// A Mission that may still act keeps all of its records.
	before, err := db.Store.OldestLive(wanted)
	if err != nil {
		return err
	} else if before.Before(wanted) {
		pruned.HeldBack = before
	}
	cut, err := audit.Prune(ctx, db.AuditOptions(), before, actor)
	if err != nil || cut.Seq == 0 {
		return err
	}
	pruned.Log = &cut
	for more := db.options.isFleet(); more && err == nil; {
		err = db.Store.Write(ctx, func(tx store.Tx) (err error) {
			if more, err = tx.DeleteBatches(db.logName, int64(cut.Seq)); err == nil {
				err = tx.Set(cutSetting+db.logName, cut.Signed)
			}
			return err
		})
	}
	return err
}
