package lease

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/record/requestlog"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// hooksEach is the fewest hooks that are worth a goroutine of their own.
	hooksEach       = 64
	settlingPerHook = 10 * time.Microsecond
)

// Meter bounds what one family uses of a gateway. Its errors are refusals.
type Meter interface {
	// Query charges a DNS query.
	Query() error
	// Logged charges bytes that were written to the audit log or the store.
	Logged(bytes int)
	// TakeParseMemory raises what a parser has to what it needs, or to all that there
	// is, and returns that. GiveParseMemory is owed the same amount.
	TakeParseMemory(ctx context.Context, need, held int64) (int64, error)
	GiveParseMemory(bytes int64)
}

type unmetered struct{}

func (unmetered) Query() error { return nil }

func (unmetered) Logged(int) {}

func (unmetered) TakeParseMemory(context.Context, int64, int64) (int64, error) { return 0, nil }

func (unmetered) GiveParseMemory(int64) {}

// Session is one version of a Mission on one gateway. Any change of state cuts it for good; a
// Mission that resumes gets a new one.
type Session struct {
	// Row and State are as they were when the session began.
	Row   store.Mission
	State mission.State
	// Subject is the Mission as its records name it.
	Subject *requestlog.Subject
	Meter   Meter
	// LastNumber is the latest that a permitted GraphQL call has had as a "number", such as an issue's.
	LastNumber atomic.Pointer[string]
	// IDs has what services have said of ids.
	IDs wire.IDCache
	// PaidNames has each mission.Host that the whole chain has been charged for.
	PaidNames sync.Map
	// Wrapper is for the deprecated permits.Session.
	Wrapper atomic.Value

	lease    *Lease
	family   atomic.Pointer[decide.Family]
	missions atomic.Pointer[decide.Missions]
	// timedOut is set when this process's own timer has ended the Mission.
	timedOut atomic.Bool

	ctx    context.Context
	cancel context.CancelCauseFunc
	// mu guards hooks, and is locked while they run.
	mu    sync.Mutex
	hooks map[*func()]struct{}
	// settled is closed a little after the hooks have run.
	settled chan struct{}
}

func newSession(owner *Sessions, row store.Mission) (*Session, error) {
	chain, err := owner.specs.LoadChain(owner.store.Reader, row.ID)
	if err != nil {
		return nil, err
	}
	s := &Session{
		Row: row, State: row.StateAt(time.Now()), Meter: cmp.Or[Meter](owner.meterOf(row.Family), unmetered{}), lease: owner.lease,
		hooks: map[*func()]struct{}{}, settled: make(chan struct{}),
	}
	s.missions.Store(&decide.Missions{Chain: chain, State: s.State, Version: row.Version, ExpiresAt: row.ExpiresAt})
	if err := s.RefreshFamily(); err != nil {
		return nil, err
	}
	file, err := owner.store.MissionFile(row.ID)
	if err != nil {
		return nil, err
	}
	s.Subject = &requestlog.Subject{User: row.Subject, Version: row.Version, Sequence: owner.cache.sequence(row.ID), Logged: s.Meter.Logged}
	if s.Subject.Mission, err = evidence.NewMissionRef(owner.lease.db.Issuer, row.ID, row.AuthorityHash, file); err != nil {
		return nil, err
	}
	if row.Family != row.ID {
		// Refusals are recorded after the cut too, so this lasts as long as the session itself.
		runtime.AddCleanup(s, func(end func()) { end() }, owner.log.Relate(row.ID, row.Family))
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	if s.State != mission.Active {
		s.Cut(state.Inactive(&row, s.State))
		return s, nil
	}
	// More than its whole life is left only if the clock was set back.
	expiry := time.AfterFunc(min(time.Until(row.ExpiresAt), row.ExpiresAt.Sub(row.CreatedAt)), func() {
		s.timedOut.Store(true)
		s.Cut(state.Inactive(&row, mission.Expired))
	})
	s.OnCut(func() { expiry.Stop() })
	return s, nil
}

// Check reports whether another byte may pass now. Call it before each write.
func (s *Session) Check() error {
	now := time.Now()
	if s.ctx.Err() == nil && !s.lease.validAt(now) {
		// Waiting for the lease comes first: the renewal may bring a revocation.
		if err := s.lease.awaitValid(); err != nil {
			return err
		}
		now = time.Now()
	}
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	if !now.Before(s.Row.ExpiresAt) {
		return state.Inactive(&s.Row, mission.Expired)
	}
	return nil
}

// CheckStore is Check against the store, for use inside a transaction.
func (s *Session) CheckStore(r store.Reader) error {
	row, err := r.Mission(s.Row.ID)
	if err == nil && (row.Version != s.Row.Version || row.StateAt(time.Now()) != mission.Active) {
		return outdated(&row)
	}
	return err
}

// outdated is the refusal for what began under an earlier version of a Mission.
func outdated(row *store.Mission) *mission.Refusal {
	if current := row.StateAt(time.Now()); current != mission.Active {
		return state.Inactive(row, current)
	}
	return mission.Refuse(mission.StaleState, "the Mission was suspended in the meantime").ForNow()
}

// Context ends when the session is cut.
func (s *Session) Context() context.Context { return s.ctx }

// OnCut runs hook when the session is cut, or at once if it has been. The gateway
// acknowledges a revocation only after its hooks return, so a hook that closes a
// connection keeps the promise; it must be quick, and must not call OnCut or stop.
func (s *Session) OnCut(hook func()) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.hooks == nil {
		hook()
		return func() {}
	}
	s.hooks[&hook] = struct{}{}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.hooks, &hook)
	}
}

// Cut ends the session on this gateway. why is what Check returns from then on.
func (s *Session) Cut(why error) {
	s.cancel(why)
	s.mu.Lock()
	defer s.mu.Unlock()
	// Closing sockets is work for the kernel, which every core can share.
	var workers sync.WaitGroup
	for hooks := range slices.Chunk(slices.Collect(maps.Keys(s.hooks)), max(hooksEach, 1+len(s.hooks)/runtime.GOMAXPROCS(0))) {
		workers.Go(func() {
			for _, hook := range hooks {
				(*hook)()
			}
		})
	}
	workers.Wait()
	if s.hooks != nil {
		time.AfterFunc(time.Duration(len(s.hooks))*settlingPerHook, func() { close(s.settled) })
	}
	s.hooks = nil
}

// AwaitSettled is for a reader whose connection has failed. If a cut is the cause, it waits until
// all connections are closed and that is likely to be confirmed. Otherwise the ending of a
// thousand exchanges would take the processor from the cut itself.
func (s *Session) AwaitSettled() {
	if s.ctx.Err() != nil {
		<-s.settled
	}
}

func (s *Session) descendsFrom(other *Session) bool {
	return slices.ContainsFunc(s.Missions().Chain, func(m decide.Mission) bool { return m.ID == other.Row.ID })
}

// Missions returns the Mission and its ancestors, in their latest known revisions.
func (s *Session) Missions() *decide.Missions { return s.missions.Load() }

// Revise reads what has been added to the Mission or an ancestor. That cuts nothing.
func (s *Session) Revise() error {
	for at := 0; at < len(s.Missions().Chain); {
		known := s.Missions()
		spec, err := state.LatestRevision(s.lease.db.Store.Reader, known.Chain[at].ID, known.Chain[at].Spec)
		if err != nil {
			return err
		}
		if spec == known.Chain[at].Spec || s.missions.CompareAndSwap(known, known.Revised(at, spec)) {
			at++
		}
	}
	return nil
}

// Family returns the family as it was last read.
func (s *Session) Family() *decide.Family { return s.family.Load() }

// RefreshFamily reads the family from the store.
func (s *Session) RefreshFamily() error {
	family, err := s.lease.db.Store.Family(s.Row.Family)
	if err == nil {
		s.learn((*decide.Family)(&family))
	}
	return err
}

// learn takes in a reading of the family. Legs and taint only grow, so of two
// readings the one that has more is the newer.
func (s *Session) learn(family *decide.Family) {
	for {
		known := s.family.Load()
		if known != nil && known.Legs.Has(family.Legs) && (known.TaintedBy != "" || family.TaintedBy == "") {
			return
		}
		if s.family.CompareAndSwap(known, family) {
			return
		}
	}
}

// Supplied returns a secret that came with the family's Mission.
func (s *Session) Supplied(name string) (string, error) {
	return s.lease.db.Supplied(s.Row.Family, name)
}
