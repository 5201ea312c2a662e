package audit

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/tokenbucket"
)

const (
	maxMissions             = 16384
	maxLikenesses           = 16384
	maxLikenessesPerMission = 64

	// A large record costs more, so that the rates bound bytes as well.
	bytesPerToken = 4096
)

// The most records that are listed at once. docs/reference/audit-log.md gives the rates.
const (
	likenessBurst = 100
	missionBurst  = 1000
)

var (
	likenessRate = recordsPerSecond(2, likenessBurst)
	missionRate  = recordsPerSecond(20, missionBurst)
)

func recordsPerSecond(rate, burst int64) tokenbucket.Limit {
	return tokenbucket.Limit{Amount: rate, Period: time.Second, Burst: time.Duration(burst) * time.Second / time.Duration(rate)}
}

// tally is the allowance of one source of events, and a count of those that were left out.
type tally struct {
	allowance tokenbucket.Bucket

	count       uint64
	first, last time.Time
}

func (t *tally) omit(now time.Time) {
	if t.count == 0 {
		t.first = now
	}
	t.count, t.last = t.count+1, now
}

// summarize appends the "repeated" record that is due, if any.
func (t *tally) summarize(out []body, missionID string, k kind, now time.Time) []body {
	if t.count == 0 {
		return out
	}
	members := fmt.Appendf(nil, `"count":%d,"first":"%s","last":"%s"`, t.count, timestamp(t.first), timestamp(t.last))
	if k != (kind{}) {
		members = fmt.Appendf(members, `,"repeated_type":%s,"likeness":%s`, quote(k.eventType), quote(k.likeness))
	}
	t.count = 0
	return append(out, newBody(now, typeRepeated, missionID, members))
}

type kind struct{ eventType, likeness string }

// missionTally is a Mission's allowance. It also counts the events whose kind did not fit in the table.
type missionTally struct {
	tally
	kinds map[kind]*kindTally
	// paidKinds counts the kinds that draw on this allowance, across the whole family.
	paidKinds int
}

type kindTally struct {
	tally
	payer *missionTally
}

// repeats decides which repeatable events are listed, and counts the others.
type repeats struct {
	mu       sync.Mutex // guards what follows
	missions map[string]*missionTally
	// families lists the Missions that draw on another's allowance.
	families map[string]relation
	kinds    int
	closed   bool
	// started and latest are the first and the latest time seen.
	started, latest time.Time
}

type relation struct {
	family string
	// calls counts the calls of Relate that have not ended.
	calls int
}

// Relate has a Mission's repeatable events draw on the allowance of its family's first
// Mission, until end is called, so that children do not multiply it.
func (l *Log) Relate(missionID, family string) (end func()) {
	l.repeats.relate(missionID, family, 1)
	return func() { l.repeats.relate(missionID, family, -1) }
}

func (r *repeats) relate(missionID, family string, change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.families == nil {
		r.families = map[string]relation{}
	}
	if calls := r.families[missionID].calls + change; calls > 0 {
		r.families[missionID] = relation{family, calls}
	} else {
		delete(r.families, missionID)
	}
}

// elapsed is the buckets' clock. It never runs backwards, though callers read the time
// before they get the lock.
func (r *repeats) elapsed(now time.Time) time.Duration {
	if r.started.IsZero() {
		r.started = now
	}
	if now.After(r.latest) {
		r.latest = now
	}
	return r.latest.Sub(r.started)
}

// shouldList reports whether to list an event. If not, the event has been counted.
func (r *repeats) shouldList(missionID string, k kind, size int, now time.Time) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return false, errClosed
	}
	cost, elapsed := min(int64(1+size/bytesPerToken), likenessBurst), r.elapsed(now)
	mission := r.mission(missionID)
	payer := mission
	if related, has := r.families[missionID]; has {
		payer = r.mission(related.family)
	}
	if payer == nil {
		payer = r.mission("")
	}
	var own *tally
	if mission != nil {
		own = r.kind(mission, payer, k)
	} else {
		mission = r.mission("")
	}
	listed := payer.allowance.Has(missionRate, cost, elapsed) && (own == nil || own.allowance.Has(likenessRate, cost, elapsed))
	switch {
	case listed && own != nil:
		own.allowance.Take(likenessRate, cost, elapsed, 0)
		payer.allowance.Take(missionRate, cost, elapsed, 0)
	case listed:
		payer.allowance.Take(missionRate, cost, elapsed, 0)
	case own != nil:
		own.omit(now)
	default:
		mission.omit(now)
	}
	return listed, nil
}

// mission returns nil when the table is full. There is always room for "".
func (r *repeats) mission(id string) *missionTally {
	m := r.missions[id]
	if m == nil && (id == "" || len(r.missions) < maxMissions) {
		m = &missionTally{kinds: map[kind]*kindTally{}}
		r.missions[strings.Clone(id)] = m
	}
	return m
}

// kind returns nil when the table is full.
func (r *repeats) kind(m, payer *missionTally, k kind) *tally {
	if len(k.likeness) > maxLabelBytes {
		k.likeness = strings.ToValidUTF8(k.likeness[:maxLabelBytes], "")
	}
	t := m.kinds[k]
	if t == nil && payer.paidKinds < maxLikenessesPerMission && r.kinds < maxLikenesses {
		t = &kindTally{payer: payer}
		payer.paidKinds++
		// Cloned, or a short key could pin a large request in memory.
		m.kinds[kind{strings.Clone(k.eventType), strings.Clone(k.likeness)}] = t
		r.kinds++
	}
	if t == nil {
		return nil
	}
	return &t.tally
}

// summarize returns the counts as records, and forgets floods that are over.
func (r *repeats) summarize(now time.Time) []body {
	r.mu.Lock()
	defer r.mu.Unlock()
	var out []body
	for id, mission := range r.missions {
		for k, t := range mission.kinds {
			out = t.summarize(out, id, k, now)
			if t.allowance.IsFull(r.elapsed(now)) {
				delete(mission.kinds, k)
				r.kinds--
				t.payer.paidKinds--
			}
		}
		out = mission.summarize(out, id, kind{}, now)
		if mission.allowance.IsFull(r.elapsed(now)) && len(mission.kinds) == 0 && mission.paidKinds == 0 {
			delete(r.missions, id)
		}
	}
	return out
}

func (r *repeats) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
}
