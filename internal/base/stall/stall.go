// Package stall deals with processes that are frozen, as by SIGSTOP, a debugger or a cgroup
// freezer. It tells a waiter when a lock's holder has stopped running, and keeps a freeze from
// using up the frozen process's own timeouts. Nothing is safe because of it: a wrong guess costs
// time only.
package stall

import (
	"context"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"time"
)

const (
	// Patience is how long a holder may go without a sign of life.
	Patience = time.Second
	step     = Patience / 4
)

// repeat calls do after each pause, until it returns false or stop is called.
func repeat(pause time.Duration, do func() bool) (stop func()) {
	var stopped atomic.Bool
	var timer atomic.Pointer[time.Timer]
	timer.Store(time.AfterFunc(time.Hour, func() {
		if !stopped.Load() && do() {
			timer.Load().Reset(pause)
		}
	}))
	timer.Load().Reset(pause)
	return func() {
		stopped.Store(true)
		timer.Load().Stop()
	}
}

// WithTimeout is context.WithTimeoutCause, but counts the time in short steps. A freeze of any
// length uses up only one of them.
func WithTimeout(ctx context.Context, limit time.Duration, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	steps := max(2, limit/step)
	stop := repeat(limit/steps, func() bool {
		if steps--; steps == 0 {
			cancel(cause)
		}
		return steps > 0
	})
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// Heartbeat is a path whose time of change shows that the holders of a lock are running.
type Heartbeat string

// Start is for a holder, which calls stop when it lets go.
func (h Heartbeat) Start() (stop func()) {
	beat := func() bool {
		_ = os.Chtimes(string(h), time.Time{}, time.Now()) // at worst, the lock is taken over needlessly
		return true
	}
	beat()
	return repeat(step, beat)
}

// Waiter is one wait for a lock.
type Waiter struct {
	Heartbeat Heartbeat

	tries         int
	lastBeat      time.Time
	looked, quiet time.Time
}

// Pause sleeps between two tries, and reports whether the holder has stalled. Its error is the
// cause of ctx's end.
func (w *Waiter) Pause(ctx context.Context) (stalled bool, err error) {
	// The pauses grow, so that many waiters leave the holder time to run on a busy core.
	w.tries++
	pause := min(time.Duration(w.tries*w.tries)*100*time.Microsecond, 100*time.Millisecond)
	select {
	case <-time.After(pause/2 + rand.N(pause/2)):
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	var beat time.Time
	if info, err := os.Stat(string(w.Heartbeat)); err == nil {
		beat = info.ModTime()
	}
	now := time.Now()
	// A waiter that was itself kept from running cannot judge the holder.
	if !beat.Equal(w.lastBeat) || now.Sub(w.looked) > Patience {
		w.quiet = now
	}
	if w.lastBeat, w.looked = beat, now; now.Sub(w.quiet) < Patience {
		return false, nil
	}
	w.quiet = now
	return true, nil
}
