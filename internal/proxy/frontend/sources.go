package frontend

import (
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// droppedLogEvery keeps whoever can reach a port from filling the disk.
const droppedLogEvery = 10 * time.Second

// sourceFilter applies listen.allow_from, as the config has it at that moment.
type sourceFilter struct {
	server *Server
	// loggedAt is in Unix nanoseconds, and dropped counts from then.
	loggedAt, dropped atomic.Int64
}

func (f *sourceFilter) allows(source netip.Addr) bool {
	ranges := f.server.Settings().Config.Listen.AllowFrom
	if ranges == nil || slices.ContainsFunc(ranges, func(p netip.Prefix) bool { return p.Contains(source.WithZone("")) }) {
		return true
	}
	f.dropped.Add(1)
	now, last := time.Now(), f.loggedAt.Load()
	if now.Sub(time.Unix(0, last)).Abs() >= droppedLogEvery && f.loggedAt.CompareAndSwap(last, now.UnixNano()) {
		f.server.Logger.Warn("dropping traffic from outside listen.allow_from; if this is a sandbox, add its address there",
			zap.Stringer("source", source), zap.Int64("dropped", f.dropped.Swap(0)))
	}
	return false
}
