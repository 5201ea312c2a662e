package limit

import (
	"context"
	"sync"
	"time"
)

// queuedGauge is a gauge that serves waiters in order of arrival, so that small amounts
// cannot keep a large one waiting.
type queuedGauge struct {
	gauge
	once sync.Once
	// first is filled by the one waiter that may take. A channel wakes its senders in order.
	first chan struct{}
}

// await is take, with a wait for earlier waiters and for room. With no wait, it skips the queue.
func (q *queuedGauge) await(ctx context.Context, amount, limit int64, wait time.Duration) bool {
	if wait == 0 {
		return q.take(amount, limit)
	}
	q.once.Do(func() { q.first = make(chan struct{}, 1) })
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	select {
	case q.first <- struct{}{}:
		defer func() { <-q.first }()
		return q.gauge.await(ctx, amount, limit, wait)
	case <-ctx.Done():
		return false
	}
}
