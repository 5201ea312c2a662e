package lease

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/state"
)

const (
	sweepEvery = time.Second
	// storeSweepEvery is for what takes queries, which would be most of an idle gateway's work.
	storeSweepEvery = 5 * time.Second
)

// sweep writes down what has expired, until ctx ends.
func sweep(ctx context.Context, db *state.DB, sessions *Sessions) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	var swept time.Time
	for last := time.Now(); ; {
		if time.Since(swept) >= storeSweepEvery {
			swept = last
			db.Runs.EndAbandoned(ctx)
			// Expiry is enforced without these writes, and a disk that has no room is reported by others.
			_, _ = db.Sweep(ctx), db.Store.FillReserve()
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		now := time.Now()
		// Round(0) drops the monotonic reading, so this compares the two clocks.
		if jump := now.Round(0).Sub(last) - now.Sub(last); jump.Abs() > clockJump {
			db.Logger.Warn("the clock jumped, or the machine slept; Missions, approvals and permits may have expired by it", zap.Stringer("by", jump.Round(time.Second)))
			swept = time.Time{}
			sessions.changed.wake()
		}
		last = now
		for _, id := range sessions.cache.dropEnded() {
			_ = db.Apply(ctx, func(c *state.Change) error { return c.Expire(id) })
		}
	}
}
