package pep

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// strangerLogEvery keeps whoever can reach a port from filling the disk.
const strangerLogEvery = 10 * time.Second

// sourceFilter applies listen.allow_from, as the config has it at that moment.
type sourceFilter struct {
	gateway *Gateway
	// loggedAt is in Unix nanoseconds, and dropped counts from then.
	loggedAt, dropped atomic.Int64
}

func (f *sourceFilter) admits(source netip.Addr) bool {
	ranges := f.gateway.settings().config.Listen.AllowFrom
	if ranges == nil || slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(source.WithZone("")) }) {
		return true
	}
	f.dropped.Add(1)
	now, last := time.Now(), f.loggedAt.Load()
	if now.Sub(time.Unix(0, last)).Abs() >= strangerLogEvery && f.loggedAt.CompareAndSwap(last, now.UnixNano()) {
		f.gateway.logger.Warn("dropping traffic from outside listen.allow_from; if this is a sandbox, add its address there",
			zap.Stringer("source", source), zap.Int64("dropped", f.dropped.Swap(0)))
	}
	return false
}
