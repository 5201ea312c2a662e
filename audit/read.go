package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"time"
)

// Entry is a record as read back.
type Entry struct {
	Seq             uint64
	Time            time.Time
	Type, MissionID string
	// Line is the whole record, without its newline. The caller may keep it.
	Line json.RawMessage
}

// Query selects records.
type Query struct {
	// MissionID, if set, leaves out the records of other Missions and of none.
	MissionID string
	// Follow waits for more records until the context ends.
	Follow bool
}

// Read passes the log's records to each, in order, and stops at its first
// error. A directory that does not exist is an empty log. When ctx ends, Read
// returns its error, also under Follow.
//
// Read checks no MAC; [Verify] does. It goes on past a line that is not a
// record, and returns a [*BrokenError] for the first such line at the end.
func Read(ctx context.Context, dir string, q Query, each func(Entry) error) error {
	return ReadAll(ctx, []string{dir}, q, func(_ int, e Entry) error { return each(e) })
}

type reader struct {
	dir     string
	query   Query
	each    func(Entry) error
	scanner scanner

	file   uint64
	offset int64
	line   int
	seq    uint64
	broken *BrokenError
}

func (r *reader) catchUp(ctx context.Context) error {
	view, err := takeSnapshot(ctx, r.dir)
	if err != nil {
		return err
	}
	for _, file := range view.files {
		if file > r.file {
			r.file, r.offset, r.line = file, 0, 0
		}
		if file < r.file || view.end(file) <= r.offset {
			continue
		}
		err := r.scanner.scan(filePath(r.dir, file), r.offset, view.end(file), func(l line) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return r.deliver(l)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) deliver(l line) error {
	r.offset += l.size
	r.line++
	rec, err := parseLine(l.text)
	if l.flaw != nil {
		err = l.flaw
	}
	wanted := r.query.MissionID == "" || r.query.MissionID == rec.MissionID
	if err == nil && wanted && !json.Valid(l.text) {
		err = errMalformed
	}
	if err != nil {
		r.skip(err)
		return nil
	}
	r.seq = rec.Seq
	if !wanted {
		return nil
	}
	rec.Line = bytes.Clone(rec.Line)
	return r.each(rec.Entry)
}

func (r *reader) skip(why error) {
	if r.broken == nil {
		r.broken = &BrokenError{File: filePath(r.dir, r.file), Line: r.line, Seq: r.seq + 1, Reason: why.Error()}
	}
}

// poll reads once or, under Follow, again and again until an error or the end of ctx.
func (q Query) poll(ctx context.Context, read func() error) error {
	err := read()
	for err == nil && q.Follow {
		select {
		case <-time.After(followInterval):
			err = read()
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}
