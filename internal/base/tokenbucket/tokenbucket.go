// Package tokenbucket limits rates with the generic cell rate algorithm. Unlike
// golang.org/x/time/rate, it can charge more than a burst for work that is already done,
// and it takes the limit with each call, so a reloaded config needs to visit no bucket.
package tokenbucket

import (
	"sync/atomic"
	"time"
)

// MaxDebt bounds the wait that one charge can cause, so that a large charge under a
// tiny limit does not overflow.
const MaxDebt = 365 * 24 * time.Hour

// Limit earns Amount tokens in each Period. A full bucket has what is earned in Burst.
type Limit struct {
	Amount        int64
	Period, Burst time.Duration
}

func (l Limit) timeToEarn(tokens int64) time.Duration {
	return time.Duration(min(float64(tokens)*float64(l.Period)/float64(l.Amount), float64(MaxDebt)))
}

// Bucket is safe for concurrent use, and its zero value is full. Each now is the time
// since a start that the caller chooses and keeps to.
type Bucket struct {
	// fullAt is when everything that was taken will have been earned again.
	fullAt atomic.Int64
	// amount is that of the last Limit. A changed limit starts with a full bucket.
	amount atomic.Int64
}

// Take returns how long the caller must wait for its tokens. If that is longer than
// maxWait, nothing is taken.
func (b *Bucket) Take(l Limit, tokens int64, now, maxWait time.Duration) (wait time.Duration, ok bool) {
	if b.amount.Load() != l.Amount && b.amount.Swap(l.Amount) != l.Amount {
		b.fullAt.Store(0)
	}
	for cost := l.timeToEarn(tokens); ; {
		before := b.fullAt.Load()
		after := max(time.Duration(before), now) + cost
		if wait = max(0, after-now-l.Burst); wait > maxWait {
			return wait, false
		}
		if cost == 0 || b.fullAt.CompareAndSwap(before, int64(after)) {
			return wait, true
		}
	}
}

// Has reports whether the tokens could be taken without a wait, under an unchanged limit.
func (b *Bucket) Has(l Limit, tokens int64, now time.Duration) bool {
	return max(time.Duration(b.fullAt.Load())-now, 0)+l.timeToEarn(tokens) <= l.Burst
}

// IsFull reports a bucket that is the same as a new one, and so can be forgotten.
func (b *Bucket) IsFull(now time.Duration) bool { return time.Duration(b.fullAt.Load()) <= now }
