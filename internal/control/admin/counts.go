package admin

import (
	"strconv"
	"time"
)

const (
	buckets        = 60
	defaultSeconds = 900
	maxSeconds     = 366 * 24 * 3600
)

// decisionCounts is the number of decisions over time.
type decisionCounts struct {
	// From is the start of the first step. The last one is under way.
	From        time.Time `json:"from"`
	StepSeconds int64     `json:"step_seconds"`
	Permit      []int64   `json:"permit"`
	Deny        []int64   `json:"deny"`
	// KnownSince is set when earlier decisions are not counted: for now, if Reading is set too.
	KnownSince time.Time `json:"known_since,omitzero"`
	Reading    bool      `json:"reading"`
}

func (s *server) countDecisions(c *call) error {
	q := &c.query
	filter, seconds := s.readFilter(q, decisionTypes), defaultSeconds
	if text := q.text("seconds"); text != "" {
		if seconds, _ = strconv.Atoi(text); seconds < buckets || seconds > maxSeconds {
			q.fail("seconds", "choose from 60 to "+strconv.Itoa(maxSeconds))
		}
	}
	if q.err != nil {
		return q.err
	}
	x, err := s.ensureIndex(c.request.Context())
	if err != nil {
		return err
	}
	return answer(c, x.count(filter, time.Now(), int64(seconds+buckets-1)/buckets), nil)
}

func (x *index) count(filter recordFilter, now time.Time, step int64) decisionCounts {
	from := (now.Unix()/step + 1 - buckets) * step
	counts := decisionCounts{From: time.Unix(from, 0).UTC(), StepSeconds: step, Permit: make([]int64, buckets), Deny: make([]int64, buckets), Reading: true}
	select {
	case <-x.read:
		counts.Reading = false
	default:
	}
	seen := x.search(filter, func(row indexedDecision) bool {
		at := int64(row.at) - from
		switch bucket := at / step; {
		case at < 0 || bucket >= buckets:
		case row.weight > 0:
			counts.Permit[bucket] += int64(row.weight)
		default:
			counts.Deny[bucket] -= int64(row.weight)
		}
		return at > -int64(maxTimeSkew/time.Second)
	})
	if seen.floor > 0 {
		counts.KnownSince = seen.since.UTC()
	}
	return counts
}
