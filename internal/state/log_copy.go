package state

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/state/store"
)

// copyingAnchor copies a node's records to its fleet's store, ahead of each checkpoint. No request waits for that.
type copyingAnchor struct {
	*store.Store
	db *DB
}

var errCopied, errOvertaken = errors.New("all is copied"), errors.New("another process of this state directory has copied some")

// SaveCheckpoint does so even if the copy is behind.
func (a copyingAnchor) SaveCheckpoint(ctx context.Context, log string, seq uint64, signed string) error {
	copying, cancel := context.WithTimeout(ctx, copyWait)
	defer cancel()
	err := errOvertaken
	for errors.Is(err, errOvertaken) {
		err = a.copyUpTo(copying, log, int64(seq))
	}
	if err != nil && !errors.Is(err, errCopied) {
		a.db.Logger.Warn("other nodes do not see all of this one's records yet", zap.Error(err))
	}
	return a.Store.SaveCheckpoint(ctx, log, seq, signed)
}

func (a copyingAnchor) copyUpTo(ctx context.Context, log string, last int64) error {
	copied, err := a.CopiedSeq(log)
	if err != nil || copied >= last {
		return err
	}
	batch, count, missions := store.Batch{Log: log}, 0, map[string]bool{}
	return audit.ReadAfter(ctx, a.db.options.auditDir(), uint64(copied), audit.Query{}, func(e audit.Entry) error {
		batch.FirstSeq, batch.LastSeq = cmp.Or(batch.FirstSeq, int64(e.Seq)), int64(e.Seq)
		batch.Records, count, missions[e.MissionID] = append(append(batch.Records, e.Line...), '\n'), count+1, true
		if len(batch.Records) < maxBatchBytes && batch.LastSeq < last {
			return nil
		}
		err := a.Write(ctx, func(tx store.Tx) error {
			if now, err := tx.CopiedSeq(log); err != nil || now != copied {
				return cmp.Or(err, errOvertaken)
			}
			return tx.AppendBatch(batch, count, slices.Collect(maps.Keys(missions)))
		})
		if copied = batch.LastSeq; err == nil && copied >= last {
			return errCopied
		}
		batch, count, missions = store.Batch{Log: log}, 0, map[string]bool{}
		return err
	})
}

// FetchLog writes the store's copy of another node's log to dir. It reports false if that does not reach the log's
// checkpoint, which the caller has read before.
func (db *DB) FetchLog(name, dir string, checkpointSeq int64) (bool, error) {
	copied, err := db.Store.CopiedSeq(name)
	cut, cutErr := db.Store.Setting(cutSetting + name)
	if err := cmp.Or(err, cutErr); err != nil || copied < checkpointSeq {
		return false, err
	}
	return true, audit.WriteCopy(dir, name, cut, func(yield func([]byte, error) bool) {
		for seq := int64(0); seq < copied; {
			batches, err := db.Store.BatchesOfLog(name, seq)
			if err != nil || len(batches) == 0 {
				yield(nil, cmp.Or(err, errors.New("the log was pruned meanwhile; try again")))
				return
			}
			for _, batch := range batches {
				for line := range bytes.Lines(batch.Records) {
					if !yield(bytes.TrimSuffix(line, []byte("\n")), nil) {
						return
					}
				}
				seq = batch.LastSeq
			}
		}
	})
}
