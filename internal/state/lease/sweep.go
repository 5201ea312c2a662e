package lease

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/state"
)

// sweep writes down what has expired, until ctx ends.
func sweep(ctx context.Context, db *state.DB, sessions *Sessions) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for last := time.Now(); ; {
		db.Runs.EndAbandoned(ctx)
		// A disk that has no room for it is reported by the writes that fail.
		_ = db.Store.FillReserve()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		now := time.Now()
		// Round(0) drops the monotonic reading, so this compares the two clocks.
		if jump := now.Round(0).Sub(last) - now.Sub(last); jump.Abs() > clockJump {
			db.Logger.Warn("the clock jumped, or the machine slept; Missions, approvals and permits may have expired by it", zap.Stringer("by", jump.Round(time.Second)))
		}
		last = now
		// Expiry is enforced without these writes, and the next sweep tries again.
		_ = db.Sweep(ctx)
		for _, id := range sessions.cache.dropEnded() {
			_ = db.Apply(ctx, func(c *state.Change) error { return c.Expire(id) })
		}
	}
}
