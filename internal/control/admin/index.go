package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"hash/maphash"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state"
)

const (
	// maxIndexed decisions take 64 MB, and up to twice that while they turn over.
	maxIndexed = 2_000_000
	// indexIdle is how long an index outlives its last use.
	indexIdle = 5 * time.Minute
	// indexWait is how long a first caller waits for the log to be read.
	indexWait = 300 * time.Millisecond
)

// indexedDecision is a decision, small enough for millions to be kept and searched.
type indexedDecision struct {
	seq uint64
	// evaluation is a hash that joins a permit to a later refusal of its request, and is 0 for other records.
	evaluation uint64
	// at is in Unix seconds.
	at uint32
	// mission and host are hashes, since an agent chooses hosts at will.
	mission, host uint32
	// weight is the number of decisions that the record stands for, negative for refusals. It is 0
	// for a permit whose request was then refused.
	weight int32
}

// index holds the log's latest decisions. It is built from the newest record back, so it is
// of use at once, and follows the log until nobody has asked for a while.
type index struct {
	seed maphash.Seed
	// limit is maxIndexed, but for tests.
	limit int
	idle  *time.Timer
	// read closes when the past has been read, and ended when the index is dropped.
	read  chan struct{}
	ended context.Context

	// mu guards the rest.
	mu sync.RWMutex
	// older runs back in time from the start, and newer forward.
	older, newer []indexedDecision
	// Every decision after floor and up to head is in the index.
	floor, head uint64
	// refused has the evaluations whose refusal has been read, and whose permit is further back.
	refused map[uint64]bool
	// since is the time of the oldest record that has been read.
	since time.Time
	// damage is the first gap that was met.
	damage *audit.BrokenError
	// full is set once the limit has been met, and floor can only rise.
	full bool
}

func startIndex(from state.Records, head uint64, limit int) *index {
	ctx, end := context.WithCancelCause(context.Background())
	x := &index{seed: maphash.MakeSeed(), limit: limit, read: make(chan struct{}), ended: ctx, refused: map[uint64]bool{}, floor: head, head: head, since: time.Now()}
	x.idle = time.AfterFunc(indexIdle, func() { end(nil) })
	context.AfterFunc(ctx, x.drop)
	go func() { end(from.After(ctx, head, true, x.addNewer)) }()
	go func() {
		defer close(x.read)
		switch err := from.Before(ctx, head+1, x.addOlder); {
		case err == nil:
			x.reachStart()
		case !errors.Is(err, errEnough):
			end(err)
		}
	}()
	return x
}

func (x *index) drop() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.older, x.newer, x.full, x.floor, x.since = nil, nil, true, x.head, time.Now()
}

func (x *index) hash(text string) uint32 { return uint32(maphash.String(x.seed, text)) }

// rowOf returns a weight of 0 for a record that is no decision.
func (x *index) rowOf(e audit.Entry) indexedDecision {
	if !isDecision(e) {
		return indexedDecision{}
	}
	view := viewOf(e)
	row := indexedDecision{e.Seq, 0, uint32(e.Time.Unix()), x.hash(e.MissionID), x.hash(strings.ToLower(view.Host)), 1}
	if e.Type == typeRepeated {
		var flood struct{ Count uint64 }
		_ = json.Unmarshal(e.Line, &flood) // one that cannot be read counts once
		row.weight = int32(min(max(flood.Count, 1), math.MaxInt32))
	}
	if e.Type == evidence.TypeExecution || (e.Type == evidence.TypeDecision && view.Outcome == evidence.Permit) {
		row.evaluation = maphash.String(x.seed, view.EvaluationID)
	}
	if view.Outcome != evidence.Permit {
		row.weight = -row.weight
	}
	return row
}

func (x *index) addOlder(e state.Record) error {
	row := x.rowOf(e.Entry)
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.full = x.full || len(x.older)+len(x.newer) >= x.limit; x.full {
		return errEnough
	}
	if e.Type == evidence.TypeExecution && row.weight != 0 {
		x.refused[row.evaluation] = true
	} else if row.weight > 0 && x.refused[row.evaluation] {
		delete(x.refused, row.evaluation)
		row.weight = 0
	}
	x.noteGap(e, e.Seq, x.floor+1)
	if x.floor, x.since = e.Seq-1, e.Time; row.weight != 0 {
		x.older = append(x.older, row)
	}
	return nil
}

// noteGap needs mu. A fleet's places have gaps where one node has pruned more than another.
func (x *index) noteGap(at state.Record, older, newer uint64) {
	if at.Log == "" {
		x.damage = cmp.Or(x.damage, gapBetween(older, newer))
	}
}

func (x *index) reachStart() {
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.full {
		x.floor = 0
	}
}

func (x *index) addNewer(e state.Record) error {
	row := x.rowOf(e.Entry)
	x.mu.Lock()
	defer x.mu.Unlock()
	x.noteGap(e, x.head, e.Seq)
	if x.head = e.Seq; row.weight == 0 {
		return nil
	}
	if e.Type == evidence.TypeExecution {
		x.cancelPermit(row.evaluation)
	}
	if len(x.older)+len(x.newer) >= x.limit {
		var dropped indexedDecision
		if last := len(x.older) - 1; last >= 0 {
			dropped, x.older = x.older[last], x.older[:last]
		} else {
			dropped, x.older, x.newer = x.newer[0], nil, x.newer[1:]
		}
		x.full, x.floor, x.since = true, dropped.seq, time.Unix(int64(dropped.at), 0)
	}
	x.newer = append(x.newer, row)
	return nil
}

// cancelPermit needs mu. A permit that has not been read yet is left to addOlder.
func (x *index) cancelPermit(evaluation uint64) {
	for i := range min(len(x.newer)+len(x.older), lookAhead) {
		if row := x.fromNewest(i); row.evaluation == evaluation && row.weight > 0 {
			row.weight = 0
			return
		}
	}
	select {
	case <-x.read:
	default:
		x.refused[evaluation] = true
	}
}

// fromNewest needs mu.
func (x *index) fromNewest(i int) *indexedDecision {
	if i < len(x.newer) {
		return &x.newer[len(x.newer)-1-i]
	}
	return &x.older[i-len(x.newer)]
}

// coverage is the part of the log that a search of the index saw.
type coverage struct {
	floor, head uint64
	since       time.Time
	damage      *audit.BrokenError
}

// search passes on, newest first, the decisions that may fit the filter's mission, host
// and outcome, until each returns false.
func (x *index) search(f recordFilter, each func(indexedDecision) bool) coverage {
	x.idle.Reset(indexIdle)
	mission, host := x.hash(f.mission), x.hash(f.host)
	descendants := map[uint32]bool{}
	for _, id := range f.descendants {
		descendants[x.hash(id)] = true
	}
	anyMission, anyHost, anyOutcome, permits := f.mission == "", f.host == "", f.outcome == "", f.outcome == evidence.Permit
	x.mu.RLock()
	defer x.mu.RUnlock()
	for i := range len(x.newer) + len(x.older) {
		row := *x.fromNewest(i)
		if row.weight != 0 && (anyMission || row.mission == mission || descendants[row.mission]) && (anyHost || row.host == host) && (anyOutcome || (row.weight > 0) == permits) && !each(row) {
			break
		}
	}
	return coverage{x.floor, x.head, x.since, x.damage}
}

// indexSlot holds a server's index, if it has one.
type indexSlot struct {
	mu    sync.Mutex
	index *index
}

// current returns nil unless an index is being kept.
func (s *indexSlot) current() *index {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.index != nil && s.index.ended.Err() != nil {
		s.index = nil
	}
	return s.index
}

// ensureIndex starts an index if there is none. A short log is whole by its return.
func (s *server) ensureIndex(ctx context.Context) (*index, error) {
	if x := s.indexes.current(); x != nil {
		return x, nil
	}
	newest, err := head(ctx, s.recordsFor(true))
	if err != nil {
		return nil, err
	}
	s.indexes.mu.Lock()
	if s.indexes.index == nil {
		s.indexes.index = startIndex(s.recordsFor(true), newest, maxIndexed)
	}
	x := s.indexes.index
	s.indexes.mu.Unlock()
	select {
	case <-x.read:
	case <-time.After(indexWait):
	}
	return x, context.Cause(x.ended)
}
