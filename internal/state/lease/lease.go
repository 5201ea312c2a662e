// Package lease lets a gateway decide from memory. It keeps a Session for each Mission that the
// gateway has met, cuts a session when its Mission changes, and cuts all when the gateway has
// not heard from the store for a whole lease. A revocation waits for that cut, or for the lease.
package lease

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/stall"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	defaultDuration = 2 * time.Second
	// renewalWait is how long traffic stalls on a lapsed lease before it is cut,
	// so that a gateway which was only slow or asleep loses nothing.
	renewalWait = 500 * time.Millisecond
	// localRenewalWait is the same for a SQLite store that has not failed, where only a busy machine delays a renewal.
	localRenewalWait = 30 * time.Second
	// clockJump is the least step of the wall clock that is reported.
	clockJump = 5 * time.Second
)

// Lease is one gateway's right to decide without asking the store.
type Lease struct {
	Sessions *Sessions

	db *state.DB
	// self and acknowledged belong to the goroutine that runs keep.
	self         store.Gateway
	acknowledged int64
	// renewedAt is taken before the read that the lease rests on.
	renewedAt atomic.Pointer[time.Time]
	// cutFor is the last value of renewedAt whose lease ran out and had all sessions cut.
	cutFor atomic.Pointer[time.Time]
	lapse  *time.Timer
	// lapsed is set when the log has told of a lapse, and not yet of its end.
	lapsed atomic.Bool
	// patient is set while localRenewalWait applies.
	patient atomic.Bool
	renewed broadcast

	stop    context.CancelFunc
	stopped sync.WaitGroup
}

// Take makes this process a gateway, which revocations wait for until Close. duration is 2 s
// when zero. meterOf returns nil for a family that has no limits.
func Take(ctx context.Context, db *state.DB, duration time.Duration, meterOf func(family string) Meter) (_ *Lease, err error) {
	l := &Lease{db: db, self: store.Gateway{ID: evidence.NewID("gw_"), Lease: cmp.Or(duration, defaultDuration)}}
	if l.Sessions, err = newSessions(l, meterOf); err != nil {
		return nil, err
	}
	l.renewedAt.Store(&time.Time{})
	l.lapse = time.AfterFunc(l.self.Lease, l.cutIfLapsed)
	if err := l.renew(ctx); err != nil {
		l.lapse.Stop()
		return nil, err
	}
	ctx, l.stop = context.WithCancel(context.WithoutCancel(ctx))
	// A renewal over a network may fail, so there it is tried sooner and more often.
	interval := l.self.Lease / 8
	if l.patient.Store(db.Store.IsLocal()); db.Store.IsLocal() {
		interval = l.self.Lease / 2
	}
	due := make(chan struct{}, 1)
	l.stopped.Go(func() {
		db.Store.Watch(ctx, interval, func() {
			select {
			case due <- struct{}{}:
			default:
			}
		})
	})
	l.stopped.Go(func() { l.keep(ctx, due) })
	l.stopped.Go(func() { sweep(ctx, db, l.Sessions) })
	return l, nil
}

// GatewayID names this gateway in records.
func (l *Lease) GatewayID() string { return l.self.ID }

// Close cuts every session and gives up the lease.
func (l *Lease) Close() error {
	l.stop()
	l.stopped.Wait()
	l.lapse.Stop()
	l.patient.Store(false)
	l.renewedAt.Store(&time.Time{})
	l.Sessions.cache.cutAll(mission.Refuse(mission.StaleState, "the gateway is shutting down").WithStatus(http.StatusServiceUnavailable))
	l.noteCut(l.renewedAt.Load())
	return l.db.Store.Leave(context.Background(), l.self)
}

func stale() error {
	return mission.Refuse(mission.StaleState, "the gateway cannot reach its store, so it does not know whether the Mission still stands").
		WithStatus(http.StatusServiceUnavailable)
}

// Valid reports whether the lease has time left.
func (l *Lease) Valid() bool { return l.validAt(time.Now()) }

func (l *Lease) validAt(now time.Time) bool {
	// The monotonic clock stands still in sleep, and the wall clock can be set
	// back, so the lease must be valid on both.
	since := *l.renewedAt.Load()
	return now.Sub(since) < l.self.Lease && now.Round(0).Sub(since) < l.self.Lease
}

// awaitValid is Valid, with a short wait for a renewal.
func (l *Lease) awaitValid() error {
	for waited := renewalWait; !l.Valid() && !l.renewedWithin(renewalWait); waited += renewalWait {
		if !l.patient.Load() || waited >= localRenewalWait {
			return stale()
		}
	}
	return nil
}

func (l *Lease) renewedWithin(wait time.Duration) bool {
	ctx, cancel := stall.WithTimeout(context.Background(), wait, nil)
	defer cancel()
	for {
		renewed := l.renewed.next()
		if l.Valid() || ctx.Err() != nil {
			return l.Valid()
		}
		select {
		case <-renewed:
		case <-ctx.Done():
		}
	}
}

func (l *Lease) cutIfLapsed() {
	// This comes first, so that a renewal just after the wait is not taken for the one that lapsed.
	renewedAt := l.renewedAt.Load()
	if err := l.awaitValid(); err != nil {
		// A renewal that is still waiting has not failed yet, and so has logged nothing.
		l.db.Logger.Error("the lease has run out, since the store is slow, damaged or out of reach; streams are cut, and requests refused until it is renewed")
		l.lapsed.Store(true)
		l.Sessions.cache.cutAll(err)
		l.noteCut(renewedAt)
	}
}

// keep renews the lease. It may be stuck in the store for a while, so a timer cuts on a lapse.
func (l *Lease) keep(ctx context.Context, due <-chan struct{}) {
	reported := ""
	for ctx.Err() == nil {
		select {
		case <-due:
		case <-ctx.Done():
			return
		}
		err := l.refresh(ctx)
		if errors.Is(err, store.ErrLost) {
			if err = l.reopenStore(ctx); err == nil {
				err = l.refresh(ctx)
			}
		}
		l.patient.Store(err == nil && l.db.Store.IsLocal())
		switch {
		// A lost store's remedy changes with what is put in its place.
		case err != nil && ctx.Err() == nil && (reported == "" || (errors.Is(err, store.ErrLost) && err.Error() != reported)):
			l.db.Logger.Error("cannot renew the lease; requests are refused once it runs out", zap.Error(err))
			reported = err.Error()
		case err == nil && (l.lapsed.Swap(false) || reported != ""):
			l.db.Logger.Info("the lease is renewed")
			reported = ""
		}
	}
}

// refresh acts on the store's changes and confirms them, and renews the lease if that is due.
func (l *Lease) refresh(ctx context.Context) (err error) {
	if !l.Valid() || time.Since(*l.renewedAt.Load()) > l.self.Lease/4 {
		err = l.renew(ctx)
	} else {
		err = l.Sessions.catchUp()
	}
	if err == nil && l.Sessions.revision != l.acknowledged {
		err = l.renew(ctx)
	}
	return err
}

// renew sends the heartbeat first and reads second. A revocation that the read misses then
// finds the heartbeat, and waits for this lease.
func (l *Lease) renew(ctx context.Context) error {
	started, applied := time.Now(), l.Sessions.revision
	l.self.Beats++
	if err := l.db.Store.Beat(ctx, l.self, applied); err != nil {
		// A revocation that can still be read cuts now, and not only when the lease runs out.
		return cmp.Or(l.Sessions.catchUp(), err)
	}
	l.acknowledged = applied
	if err := l.Sessions.catchUp(); err != nil {
		return err
	}
	l.renewedAt.Store(&started)
	l.lapse.Reset(l.self.Lease - time.Since(started))
	l.renewed.wake()
	return nil
}

// reopenStore ends the lease at once: a revocation that is made in other files would not find
// this gateway there, and so would not wait for it.
func (l *Lease) reopenStore(ctx context.Context) error {
	l.patient.Store(false)
	l.renewedAt.Store(&time.Time{})
	l.lapse.Stop()
	l.Sessions.loading <- struct{}{}
	l.Sessions.cache.reset()
	<-l.Sessions.loading
	l.noteCut(l.renewedAt.Load())
	replaced, err := l.db.Store.Reopen(ctx, l.db.Issuer)
	if replaced {
		l.db.Logger.Error("the store was replaced by a copy, which is now in use; changes since it was made, revocations among them, are lost; make them again")
	}
	return err
}
