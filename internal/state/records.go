package state

import (
	"bytes"
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/state/store"
)

const (
	maxBatchBytes = 256 << 10
	// copyWait leaves a checkpoint time to be saved. What is left over goes with the next.
	copyWait = 3 * time.Second
	// fleetPoll is how often a stream looks for other nodes' records.
	fleetPoll = 250 * time.Millisecond
	// cutSetting, with a log's name, has what that log's copy lacks since it was pruned.
	cutSetting = "cut "
	// FleetLog is the Name of all logs together.
	FleetLog = "fleet"
)

// Record is an entry with the name of its log, if that is one of several. Its Seq is then its place among all of theirs.
type Record struct {
	audit.Entry
	Log string
}

// Records is where records are read: one log, or the copy of all that a fleet's store has.
type Records interface {
	// Name is "" for the only log of a state directory.
	Name() string
	// After, Before and OfMissions are audit.ReadAfter, ReadBefore and ReadMissions.
	After(ctx context.Context, seq uint64, follow bool, each func(Record) error) error
	Before(ctx context.Context, seq uint64, each func(Record) error) error
	OfMissions(ctx context.Context, ids []string, since time.Time, each func(Record) error) error
}

// OwnRecords returns this node's log.
func (db *DB) OwnRecords() Records {
	if !db.options.isFleet() {
		return ownRecords{dir: db.options.auditDir()}
	}
	return ownRecords{db.logName, db.options.auditDir()}
}

// AllRecords returns every node's. On a fleet they arrive with their checkpoint, within a second or so.
func (db *DB) AllRecords() Records {
	if !db.options.isFleet() {
		return db.OwnRecords()
	}
	return fleetRecords{db.Store}
}

type ownRecords struct{ name, dir string }

func (r ownRecords) Name() string { return r.name }

func unnamed(each func(Record) error) func(audit.Entry) error {
	return func(e audit.Entry) error { return each(Record{Entry: e}) }
}

func (r ownRecords) After(ctx context.Context, seq uint64, follow bool, each func(Record) error) error {
	return audit.ReadAfter(ctx, r.dir, seq, audit.Query{Follow: follow}, unnamed(each))
}

func (r ownRecords) Before(ctx context.Context, seq uint64, each func(Record) error) error {
	return audit.ReadBefore(ctx, r.dir, seq, unnamed(each))
}

func (r ownRecords) OfMissions(ctx context.Context, ids []string, since time.Time, each func(Record) error) error {
	return audit.ReadMissions(ctx, r.dir, ids, since, unnamed(each))
}

type fleetRecords struct{ store *store.Store }

func (fleetRecords) Name() string { return FleetLog }

func (r fleetRecords) After(ctx context.Context, seq uint64, follow bool, each func(Record) error) (err error) {
	for place := int64(seq); ; {
		if place, err = readOn(ctx, place, r.store.BatchesAfter, each); err != nil || !follow {
			return err
		}
		select {
		case <-time.After(fleetPoll):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (r fleetRecords) OfMissions(ctx context.Context, ids []string, _ time.Time, each func(Record) error) error {
	_, err := readOn(ctx, 0, func(place int64) ([]store.Batch, error) { return r.store.BatchesOfMissions(ids, place) }, func(record Record) error {
		if !slices.Contains(ids, record.MissionID) {
			return nil
		}
		return each(record)
	})
	return err
}

// readOn returns the last place that it has passed.
func readOn(ctx context.Context, place int64, next func(int64) ([]store.Batch, error), each func(Record) error) (int64, error) {
	for {
		batches, err := next(place)
		if err := cmp.Or(err, ctx.Err()); err != nil || len(batches) == 0 {
			return place, err
		}
		for _, batch := range batches {
			for _, record := range recordsIn(batch) {
				if int64(record.Seq) > place {
					if err := each(record); err != nil {
						return place, err
					}
				}
			}
			place = batch.LastPlace
		}
	}
}

func (r fleetRecords) Before(ctx context.Context, seq uint64, each func(Record) error) error {
	for place := cmp.Or(int64(seq), math.MaxInt64); ; {
		batches, err := r.store.BatchesBefore(place)
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		start := place
		for _, batch := range batches {
			for _, record := range slices.Backward(recordsIn(batch)) {
				if int64(record.Seq) < place {
					if err := each(record); err != nil {
						return err
					}
				}
			}
			place = min(place, batch.LastPlace+1-int64(bytes.Count(batch.Records, []byte("\n"))))
		}
		if place == start {
			return nil
		}
	}
}

// recordsIn leaves out what is not a record, which only an edit of the store can have put there.
func recordsIn(batch store.Batch) (records []Record) {
	place := batch.LastPlace - int64(bytes.Count(batch.Records, []byte("\n")))
	for line := range bytes.Lines(batch.Records) {
		place++
		if entry, err := audit.ParseEntry(bytes.TrimSuffix(line, []byte("\n"))); err == nil {
			entry.Seq = uint64(place)
			records = append(records, Record{entry, batch.Log})
		}
	}
	return records
}
