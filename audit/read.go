package audit

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"os"
	"slices"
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

// ParseEntry reads a record's line, which it keeps. It checks no MAC.
func ParseEntry(line []byte) (Entry, error) {
	r, err := parseLine(line)
	if err == nil && !json.Valid(line) {
		err = errMalformed
	}
	return r.Entry, err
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

// ReadMissions is [Read] for the records of several Missions, none of which is older than since.
func ReadMissions(ctx context.Context, dir string, ids []string, since time.Time, each func(Entry) error) error {
	r := reader{dir: dir, missions: slices.Sorted(slices.Values(ids)), since: since, each: each, scanner: newScanner()}
	if err := r.catchUp(ctx); err != nil || r.broken == nil {
		return err
	}
	return r.broken
}

type reader struct {
	dir     string
	query   Query
	each    func(Entry) error
	scanner scanner
	// missions is sorted, and nil for all.
	missions []string
	since    time.Time

	file   uint64
	offset int64
	line   int
	seq    uint64
	broken *BrokenError
}

func (r *reader) catchUp(ctx context.Context) error {
	if r.query.MissionID != "" {
		r.missions = []string{r.query.MissionID}
	}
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
		if r.missions != nil && r.offset == 0 {
			if err := r.readIndexed(ctx, view.end(file)); err != nil {
				return err
			}
		}
		if err := r.readTo(ctx, view.end(file)); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) readTo(ctx context.Context, end int64) error {
	return r.scanner.scan(filePath(r.dir, r.file), r.offset, end, func(l line) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return r.deliver(l)
	})
}

// readIndexed reads as much of a file as its index covers. Lines cannot be counted after that.
func (r *reader) readIndexed(ctx context.Context, end int64) error {
	info, err := os.Stat(filePath(r.dir, r.file))
	if err != nil {
		return err
	}
	if end = min(end, info.Size()); info.ModTime().Before(r.since) {
		r.offset = end
		return nil
	}
	ranges, covered, err := r.scanner.rangesOf(ctx, r.dir, r.file, end, r.missions)
	if covered > 0 {
		r.line = math.MinInt
	}
	for i := 0; err == nil && i < len(ranges); i++ {
		if r.offset = max(r.offset, ranges[i].from); r.offset < ranges[i].to {
			err = r.readTo(ctx, ranges[i].to)
		}
	}
	r.offset = covered
	return err
}

func (r *reader) deliver(l line) error {
	r.offset += l.size
	r.line++
	rec, err := parseLine(l.text)
	if l.flaw != nil {
		err = l.flaw
	}
	_, wanted := slices.BinarySearch(r.missions, rec.MissionID)
	wanted = wanted || r.missions == nil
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
		r.broken = &BrokenError{File: filePath(r.dir, r.file), Line: max(0, r.line), Seq: r.seq + 1, Reason: why.Error()}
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
