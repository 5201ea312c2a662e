package permits

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// link is a Mission or one of its ancestors.
type link struct {
	id   string
	spec *mission.Spec
}

// loadLineage returns a Mission, its parent, and so on up to the root.
func loadLineage(r store.Reader, id string) (lineage []link, err error) {
	for id != "" {
		row, err := r.Mission(id)
		if err != nil {
			return nil, err
		}
		spec, err := loadSpec(r, id)
		if err != nil {
			return nil, err
		}
		lineage, id = append(lineage, link{id, spec}), row.Parent
	}
	return lineage, nil
}

// Session is one version of a Mission on one gateway. Any change of state cuts
// it for good; a Mission that resumes gets a new one.
type Session struct {
	point *Point
	row   store.Mission
	// state is the Mission's when the session began.
	state    mission.State
	lineage  []link
	ref      *evidence.MissionRef
	sequence *atomic.Uint64
	family   atomic.Pointer[store.Family]
	meter    Meter

	// These are caches: two by *mission.Grant, and one by mission.Host.
	formats      sync.Map
	entryDigests sync.Map
	paidNames    sync.Map

	ctx    context.Context
	cancel context.CancelCauseFunc
	// mu guards hooks, and is held while they run.
	mu    sync.Mutex
	hooks map[*func()]struct{}
}

var errExpired = &mission.Refusal{Reason: mission.MissionInactive, Detail: "the Mission is expired"}

func (p *Point) newSession(row store.Mission) (s *Session, err error) {
	s = &Session{point: p, row: row, state: row.StateAt(time.Now()), sequence: p.sequence(row.ID), hooks: map[*func()]struct{}{}}
	if s.lineage, err = loadLineage(p.store.Reader, row.ID); err != nil {
		return nil, err
	}
	if _, err := s.freshFamily(); err != nil {
		return nil, err
	}
	if s.ref, err = p.missionRef(row); err != nil {
		return nil, err
	}
	s.meter = unmetered{}
	if meterOf := p.options.Load().MeterOf; meterOf != nil {
		s.meter = meterOf(row.Family)
	}
	if row.Family != row.ID {
		// A session is refused after it is cut, so this lasts as long as the session itself.
		runtime.AddCleanup(s, func(end func()) { end() }, p.log.Relate(row.ID, row.Family))
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	if s.state != mission.Active {
		s.cut(inactive(&row, s.state))
		return s, nil
	}
	// More than its whole life is left only if the clock was set back.
	expiry := time.AfterFunc(min(time.Until(row.ExpiresAt), row.ExpiresAt.Sub(row.CreatedAt)), func() { s.cut(errExpired) })
	s.OnCut(func() { expiry.Stop() })
	return s, nil
}

// MissionID returns the id of the session's Mission.
func (s *Session) MissionID() string { return s.row.ID }

// Spec returns what the session's own Mission says. Its ancestors may allow less.
func (s *Session) Spec() *mission.Spec { return s.lineage[0].spec }

// Check reports whether another byte may pass now. Call it before each write.
func (s *Session) Check() error {
	now := time.Now()
	if s.ctx.Err() == nil && !s.point.readyAt(now) {
		// Waiting for the lease comes first: the renewal may bring a revocation.
		if err := s.point.leased(); err != nil {
			return err
		}
		now = time.Now()
	}
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	if !now.Before(s.row.ExpiresAt) {
		return errExpired
	}
	return nil
}

// OnCut runs hook when the session is cut, or at once if it has been. The gateway
// confirms a revocation only after its hooks return, so a hook that closes a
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

func (s *Session) cut(why error) {
	s.cancel(why)
	s.mu.Lock()
	defer s.mu.Unlock()
	for hook := range s.hooks {
		(*hook)()
	}
	s.hooks = nil
}

// stillCurrent asks the store, where Check asks the snapshot.
func (s *Session) stillCurrent(r store.Reader) error {
	row, err := r.Mission(s.row.ID)
	if err == nil && (row.Version != s.row.Version || row.StateAt(time.Now()) != mission.Active) {
		return outdated(&row)
	}
	return err
}

func (s *Session) descendsFrom(other *Session) bool {
	return slices.ContainsFunc(s.lineage, func(l link) bool { return l.id == other.row.ID })
}

// reaches reports whether the Mission and each ancestor has a grant for the host.
func (s *Session) reaches(host mission.Host, port uint16) bool {
	return host == mission.InternalHost ||
		!slices.ContainsFunc(s.lineage, func(l link) bool { return !l.spec.Reaches(host, port) })
}

// Ungranted returns the refusal of a host and port that no grant covers, or nil.
func (s *Session) Ungranted(to mission.Origin) *mission.Refusal {
	if s.reaches(to.Host, to.Port) {
		return nil
	}
	return mission.Refuse(mission.OutOfAuthority, "no grant of this Mission covers %s:%d", to.Host, to.Port)
}

// Explains reports on_ungranted: explain. The nearest Mission that has the key decides,
// since neither value lets anything out.
func (s *Session) Explains() bool {
	for _, l := range s.lineage {
		if l.spec.OnUngranted != "" {
			return l.spec.OnUngranted == mission.Explain
		}
	}
	return false
}

func (s *Session) freshFamily() (*store.Family, error) {
	family, err := s.point.store.Family(s.row.Family)
	if err != nil {
		return nil, err
	}
	s.learn(&family)
	return s.family.Load(), nil
}

// learn takes in a reading of the family. Legs and taint only grow, so of two
// readings the one that holds more is the newer.
func (s *Session) learn(family *store.Family) {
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
