package store

// Batch is a run of one log's records, in the copy that a fleet shares.
type Batch struct {
	// LastPlace numbers its last record among those of all logs.
	LastPlace         int64
	Log               string
	FirstSeq, LastSeq int64
	// Records has whole lines.
	Records []byte
}

// batchesAtOnce bounds the memory of one read.
const batchesAtOnce = " LIMIT 4"

func (r Reader) batches(where string, args ...any) ([]Batch, error) {
	return collect(r, func(b *Batch) []any { return []any{&b.LastPlace, &b.Log, &b.FirstSeq, &b.LastSeq, &b.Records} },
		"SELECT last_place, log, first_seq, last_seq, records FROM record_batches "+where+batchesAtOnce, args...)
}

// BatchesAfter returns the next few that have records after a place.
func (r Reader) BatchesAfter(place int64) ([]Batch, error) {
	return r.batches("WHERE last_place > $1 ORDER BY last_place", place)
}

// BatchesBefore returns the last few that have records before a place, newest first.
func (r Reader) BatchesBefore(place int64) ([]Batch, error) {
	return r.batches("WHERE last_place <= COALESCE((SELECT MIN(last_place) FROM record_batches WHERE last_place >= $1), $1) ORDER BY last_place DESC", place-1)
}

// BatchesOfLog is BatchesAfter for one log, by its own numbers.
func (r Reader) BatchesOfLog(log string, seq int64) ([]Batch, error) {
	return r.batches("WHERE log = $1 AND last_seq > $2 ORDER BY last_seq", log, seq)
}

// BatchesOfMissions is BatchesAfter for those that have a record of one of the Missions.
func (r Reader) BatchesOfMissions(ids []string, place int64) ([]Batch, error) {
	var s selection
	where := "WHERE last_place IN (SELECT DISTINCT last_place FROM batch_missions WHERE mission IN " + bindAll(&s, ids) +
		" AND last_place > " + s.bind(place) + " ORDER BY last_place" + batchesAtOnce + ") ORDER BY last_place"
	return r.batches(where, s.args...)
}

// CopiedSeq returns the number of a log's last record that has been copied.
func (r Reader) CopiedSeq(log string) (seq int64, err error) {
	err = r.scan("SELECT COALESCE(MAX(last_seq), 0) FROM record_batches WHERE log = $1", []any{log}, &seq)
	return seq, err
}

// CheckpointSeq returns the number of the record that a log's checkpoint signs.
func (r Reader) CheckpointSeq(log string) (seq int64, err error) {
	err = r.scan("SELECT seq FROM checkpoints WHERE log = $1", []any{log}, &seq)
	return seq, err
}

// AppendBatch gives a batch of so many records the next places.
func (tx Tx) AppendBatch(b Batch, count int, missions []string) error {
	err := tx.scan("SELECT COALESCE(MAX(last_place), 0) FROM record_batches", nil, &b.LastPlace)
	if b.LastPlace += int64(count); err == nil {
		err = tx.exec("INSERT INTO record_batches VALUES ($1, $2, $3, $4, $5)", b.LastPlace, b.Log, b.FirstSeq, b.LastSeq, b.Records)
	}
	for i := 0; err == nil && i < len(missions); i++ {
		err = tx.exec("INSERT INTO batch_missions VALUES ($1, $2)", missions[i], b.LastPlace)
	}
	return err
}

// DeleteBatches deletes some that end by a log's record, and reports whether there were any. The log's newest
// stays, so that no place is given twice.
func (tx Tx) DeleteBatches(log string, seq int64) (bool, error) {
	const old = `(SELECT last_place FROM record_batches WHERE log = $1 AND last_seq <= $2
		AND last_seq < (SELECT MAX(last_seq) FROM record_batches WHERE log = $1) ORDER BY last_seq LIMIT 500)`
	found, err := tx.exists("SELECT 1 FROM "+old+" AS old LIMIT 1", log, seq)
	for _, table := range []string{"batch_missions", "record_batches"} {
		if found && err == nil {
			err = tx.exec("DELETE FROM "+table+" WHERE last_place IN "+old, log, seq)
		}
	}
	return found, err
}
