package limit

import (
	"context"
	"sync/atomic"
	"time"
)

// gauge counts what is in use. The limit comes with each call, so a reload needs no
// bookkeeping: what was taken under the old one is given back as usual.
type gauge struct {
	used atomic.Int64
	// freed is set while someone waits, and closed by the next give.
	freed atomic.Pointer[chan struct{}]
}

func (g *gauge) take(amount, limit int64) bool {
	for {
		used := g.used.Load()
		if amount > limit-used {
			return false
		}
		if g.used.CompareAndSwap(used, used+amount) {
			return true
		}
	}
}

func (g *gauge) give(amount int64) {
	g.used.Add(-amount)
	if g.freed.Load() != nil {
		if freed := g.freed.Swap(nil); freed != nil {
			close(*freed)
		}
	}
}

// await is take, with a wait for room.
func (g *gauge) await(ctx context.Context, amount, limit int64, wait time.Duration) bool {
	if g.take(amount, limit) {
		return true
	}
	patience := time.NewTimer(wait)
	defer patience.Stop()
	for {
		// Asked for before the try, so that no give falls between the two.
		freed := g.nextGive()
		if g.take(amount, limit) {
			return true
		}
		select {
		case <-freed:
		case <-patience.C:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

func (g *gauge) nextGive() <-chan struct{} {
	for {
		if freed := g.freed.Load(); freed != nil {
			return *freed
		}
		if fresh := make(chan struct{}); g.freed.CompareAndSwap(nil, &fresh) {
			return fresh
		}
	}
}
