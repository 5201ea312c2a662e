package permits

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	defaultLease = 2 * time.Second
	sweepEvery   = time.Second
	// renewalWait is how long traffic stalls on a lapsed lease before it is cut,
	// so that a gateway which was only slow or asleep loses nothing.
	renewalWait = 500 * time.Millisecond
	// clockJump is the least step of the wall clock that is reported.
	clockJump = 5 * time.Second
)

// PointOptions configures a Point.
type PointOptions struct {
	// Lease is how long the Point may decide without hearing from the store. It
	// is 2 s when zero.
	Lease time.Duration
	// ApprovalWait is how long a request is held for a person.
	ApprovalWait time.Duration
	// ParsedBodyBytes bounds a body that must be parsed, or shown to a person.
	ParsedBodyBytes int64
	// MeterOf, if set, returns the Meter that a Mission shares with its whole family.
	MeterOf func(family string) Meter
	// OnApproval hears of each new approval, and OnVerdict of each request's or
	// query's end. Either may be nil. They must not block.
	OnApproval func(Approval)
	OnVerdict  func(Verdict)
	// AskOutside, if set, sends an AuthZEN evaluation to a decision point whose permit
	// each request then needs too, and returns the body of its answer.
	AskOutside func(ctx context.Context, evaluationID string, question []byte) ([]byte, error)
}

// Point decides for one gateway, from a snapshot that it holds under a lease.
type Point struct {
	authority *Authority
	store     *store.Store
	log       *audit.Log
	options   atomic.Pointer[PointOptions]
	permitKey func() ([]byte, error)

	// self, confirmed and revision belong to the goroutine that runs keepLease.
	self      store.Gateway
	confirmed int64
	// revision is the latest that this gateway has acted on.
	revision int64
	// leasedAt is taken before the read that the lease rests on.
	leasedAt atomic.Pointer[time.Time]
	lapse    *time.Timer
	// lapsed is set when the log has told of a lapse, and not yet of its end.
	lapsed  atomic.Bool
	renewed broadcast
	changed broadcast

	snapshot
	till till

	stop    context.CancelFunc
	stopped sync.WaitGroup
}

// Lease makes this process a gateway, which revocations wait for until Close.
func (a *Authority) Lease(ctx context.Context, options PointOptions) (*Point, error) {
	log, err := a.openLog()
	if err != nil {
		return nil, err
	}
	p := &Point{
		authority: a, store: a.store, log: log,
		permitKey: sync.OnceValues(a.loadPermitKey),
		self:      store.Gateway{ID: evidence.NewID("gw_"), Lease: cmp.Or(options.Lease, defaultLease)},
	}
	p.Reconfigure(options)
	p.makeMaps()
	if p.revision, err = a.store.Revision(); err != nil {
		return nil, err
	}
	p.leasedAt.Store(&time.Time{})
	p.lapse = time.AfterFunc(p.self.Lease, p.cutIfLapsed)
	if err := p.renew(ctx); err != nil {
		p.lapse.Stop()
		return nil, err
	}
	ctx, p.stop = context.WithCancel(context.WithoutCancel(ctx))
	due := make(chan struct{}, 1)
	p.stopped.Go(func() {
		a.store.Watch(ctx, p.self.Lease/8, func() {
			select {
			case due <- struct{}{}:
			default:
			}
		})
	})
	p.stopped.Go(func() { p.keepLease(ctx, due) })
	p.stopped.Go(func() { p.keepSweeping(ctx) })
	return p, nil
}

// Close cuts every session and gives up the lease.
func (p *Point) Close() error {
	p.stop()
	p.stopped.Wait()
	p.lapse.Stop()
	p.leasedAt.Store(&time.Time{})
	p.cutAll(mission.Refuse(mission.StaleState, "the gateway is shutting down").WithStatus(503))
	return p.store.ForgetGateway(context.Background(), p.self)
}

func (p *Point) apply(ctx context.Context, edit func(*change) error) error {
	return p.authority.apply(ctx, edit)
}

var errStale = &mission.Refusal{
	Reason: mission.StaleState,
	Detail: "the gateway cannot reach its store, so it does not know whether the Mission still stands",
	Status: 503,
}

// Ready reports whether the Point holds its lease.
func (p *Point) Ready() bool { return p.readyAt(time.Now()) }

func (p *Point) readyAt(now time.Time) bool {
	// The monotonic clock stands still in sleep, and the wall clock can be set
	// back, so the lease must hold on both.
	since := *p.leasedAt.Load()
	return now.Sub(since) < p.self.Lease && now.Round(0).Sub(since) < p.self.Lease
}

// leased is Ready, with a short wait for a renewal.
func (p *Point) leased() error {
	if p.Ready() {
		return nil
	}
	patience := time.NewTimer(renewalWait)
	defer patience.Stop()
	for {
		renewed := p.renewed.next()
		if p.Ready() {
			return nil
		}
		select {
		case <-renewed:
		case <-patience.C:
			return errStale
		}
	}
}

func (p *Point) cutIfLapsed() {
	if err := p.leased(); err != nil {
		// A renewal that waits for a lock has not failed yet, and so has said nothing.
		p.authority.logger.Error("the lease has run out, since the store is locked, slow or out of reach; streams are cut, and requests refused until it is renewed")
		p.lapsed.Store(true)
		p.cutAll(err)
	}
}

// regainStore does not wait for the lease to run out: a revocation that is made in
// other files would not find this gateway there, and so would not wait for it.
func (p *Point) regainStore(ctx context.Context) error {
	p.leasedAt.Store(&time.Time{})
	p.lapse.Stop()
	p.reading <- struct{}{}
	p.forgetAliases()
	p.cutAll(errStale)
	<-p.reading
	replaced, err := p.store.Reopen(ctx, p.authority.issuer)
	if replaced {
		p.authority.logger.Error("the store was replaced by a copy, which is now in use; changes since it was made, revocations among them, are lost; make them again")
	}
	return err
}

// keepLease may be stuck in the store for a while, so it is not what cuts on a lapse.
func (p *Point) keepLease(ctx context.Context, due <-chan struct{}) {
	reported := ""
	for ctx.Err() == nil {
		select {
		case <-due:
		case <-ctx.Done():
			return
		}
		revision, err := p.catchUp()
		if errors.Is(err, store.ErrLost) {
			if err = p.regainStore(ctx); err == nil {
				revision, err = p.catchUp()
			}
		}
		if err == nil && (revision != p.confirmed || !p.Ready() || time.Since(*p.leasedAt.Load()) > p.self.Lease/4) {
			err = p.renew(ctx)
		}
		switch {
		// A lost store's remedy changes with what is put in its place.
		case err != nil && ctx.Err() == nil && (reported == "" || (errors.Is(err, store.ErrLost) && err.Error() != reported)):
			p.authority.logger.Error("cannot renew the lease; requests are refused once it runs out", zap.Error(err))
			reported = err.Error()
		case err == nil && (p.lapsed.Swap(false) || reported != ""):
			p.authority.logger.Info("the lease is renewed")
			reported = ""
		}
	}
}

// renew beats first and reads second. A revocation that the read misses then
// finds the beat, and waits for this lease.
func (p *Point) renew(ctx context.Context) error {
	started, applied := time.Now(), p.revision
	p.self.Beats++
	if err := p.store.Beat(ctx, p.self, applied); err != nil {
		return err
	}
	p.confirmed = applied
	if _, err := p.catchUp(); err != nil {
		return err
	}
	p.leasedAt.Store(&started)
	p.lapse.Reset(p.self.Lease - time.Since(started))
	p.renewed.wake()
	return nil
}

func (p *Point) keepSweeping(ctx context.Context) {
	ticker := time.NewTicker(sweepEvery)
	defer ticker.Stop()
	for last := time.Now(); ; {
		// A disk that has no room for it is reported by the writes that fail.
		_ = p.store.FillReserve()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		last = p.reportClockJump(last)
		// Expiry holds without this write, and the next sweep tries again.
		_ = p.authority.sweep(ctx)
		for _, id := range p.dropEnded() {
			_ = p.apply(ctx, func(c *change) error { return c.expire(id) })
		}
	}
}

// reportClockJump compares the wall clock with the monotonic one, and returns the time.
func (p *Point) reportClockJump(since time.Time) time.Time {
	now := time.Now()
	if jump := now.Round(0).Sub(since) - now.Sub(since); jump.Abs() > clockJump {
		p.authority.logger.Warn("the clock jumped, or the machine slept; Missions, approvals and permits may have expired by it",
			zap.Stringer("by", jump.Round(time.Second)))
	}
	return now
}

// AwaitEnd returns once a Mission has ended, which includes being replaced.
func (p *Point) AwaitEnd(ctx context.Context, id string) (mission.Record, error) {
	var known store.Mission
	for {
		changed := p.changed.next()
		// While the store is out of reach, the last known expiry still counts.
		if row, err := findMission(p.store.Reader, id); err == nil {
			known = row
		} else if known.ID == "" || errors.Is(err, ErrNotFound) {
			return mission.Record{}, err
		}
		if known.StateAt(time.Now()).Ended() {
			return p.authority.describe(known)
		}
		select {
		case <-changed:
		case <-time.After(min(sweepEvery, time.Until(known.ExpiresAt))):
		case <-ctx.Done():
			return mission.Record{}, ctx.Err()
		}
	}
}

// broadcast wakes everyone who asked for next before wake was called.
type broadcast struct {
	mu      sync.Mutex
	waiting chan struct{}
}

func (b *broadcast) next() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting == nil {
		b.waiting = make(chan struct{})
	}
	return b.waiting
}

func (b *broadcast) wake() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waiting != nil {
		close(b.waiting)
		b.waiting = nil
	}
}
