package limit

import (
	"context"
	"sync/atomic"
	"time"
)

// pace is so much in a period. As much as burst is worth may be used at once.
type pace struct {
	amount        int64
	period, burst time.Duration
}

func perSecond(amount int64) pace { return pace{amount, time.Second, 10 * time.Second} }
func perMinute(amount int64) pace { return pace{amount, time.Minute, time.Minute} }
func perHour(amount int64) pace   { return pace{amount, time.Hour, time.Hour} }

// longestDebt keeps a large charge under a tiny limit from overflowing.
const longestDebt = 365 * 24 * time.Hour

func (p pace) timeFor(amount int64) time.Duration {
	return time.Duration(min(float64(amount)*float64(p.period)/float64(p.amount), float64(longestDebt)))
}

// rate is a token bucket in one word (the generic cell rate algorithm).
type rate struct {
	// paidAt is when all that was taken will have been earned, on the Table's clock.
	paidAt atomic.Int64
	// amount is that of the last pace. A new limit starts with a full bucket.
	amount atomic.Int64
}

// take returns how long the caller must wait for its turn. If that is longer than
// patience, nothing is taken.
func (r *rate) take(p pace, amount int64, now, patience time.Duration) (wait time.Duration, ok bool) {
	if r.amount.Load() != p.amount && r.amount.Swap(p.amount) != p.amount {
		r.paidAt.Store(0)
	}
	for cost := p.timeFor(amount); ; {
		before := r.paidAt.Load()
		after := max(time.Duration(before), now) + cost
		if wait = max(0, after-now-p.burst); wait > patience {
			return wait, false
		}
		if cost == 0 || r.paidAt.CompareAndSwap(before, int64(after)) {
			return wait, true
		}
	}
}

func sleep(ctx context.Context, wait time.Duration) error {
	if wait == 0 {
		return nil
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
