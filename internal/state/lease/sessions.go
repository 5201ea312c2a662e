package lease

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/base/stall"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// loadingWait bounds a request's wait behind others that read a slow store.
const loadingWait = 5 * time.Second

// Claim is what a connection shows of the Mission that it belongs to.
type Claim struct {
	// Token is the proxy password, if there was one.
	Token  string
	Source netip.Addr
	// Sandbox is the Mission whose own listener took the connection, if any.
	Sandbox string
}

// Sessions finds the Mission of a connection. Missions are loaded on first use, so a new token
// needs no announcement and idle ones cost nothing.
type Sessions struct {
	lease   *Lease
	store   *store.Store
	log     *audit.Log
	meterOf func(family string) Meter
	cache   cache
	specs   state.SharedSpecs
	changed broadcast
	// loading is locked from a read of the store until its result is in the cache, so that a
	// change cannot slip between the two. It is a channel so that a waiter can give up.
	loading chan struct{}
	// revision is the latest that has been acted on. It belongs to the goroutine that renews the lease.
	revision int64
}

func newSessions(l *Lease, meterOf func(string) Meter) (_ *Sessions, err error) {
	s := &Sessions{lease: l, store: l.db.Store, meterOf: meterOf, loading: make(chan struct{}, 1)}
	s.cache.sessions, s.cache.ids, s.cache.sequences = map[string]*Session{}, map[key]string{}, map[string]*atomic.Uint64{}
	if s.log, err = l.db.Log(); err != nil {
		return nil, err
	}
	s.revision, err = s.store.Revision()
	return s, err
}

// Identify finds a connection's Mission, active or not. A token must agree with the place that
// it comes from: it is that Mission's own, or a descendant's.
func (s *Sessions) Identify(claim Claim) (*Session, error) {
	if err := s.lease.awaitValid(); err != nil {
		return nil, err
	}
	place := key{sandbox: claim.Sandbox}
	if claim.Sandbox == "" {
		place.source = claim.Source
	}
	byPlace, err := s.find(place)
	switch {
	case err != nil:
		return nil, err
	case claim.Token == "" && byPlace == nil:
		return nil, mission.Refuse(mission.MissionClaimMissing, "the connection belongs to no Mission; send its token as the proxy password")
	case claim.Token == "":
		return byPlace, nil
	}
	byToken, err := s.find(key{tokenDigest: digest.Of([]byte(claim.Token))})
	switch {
	case err != nil:
		return nil, err
	case byToken == nil:
		return nil, mission.Refuse(mission.TokenInvalid, "the proxy password is no Mission's token").WithStatus(http.StatusProxyAuthRequired)
	case byPlace == nil, byToken.State.Ended(), byToken.descendsFrom(byPlace), claim.Sandbox == "" && byPlace.State.Ended():
		return byToken, nil
	}
	return nil, mission.Refuse(mission.MissionReferenceConflict, "the token is another Mission's than the one that this sandbox runs under")
}

// find returns nil when the key leads to no Mission.
func (s *Sessions) find(k key) (*Session, error) {
	if session, known := s.cache.get(k); known || k == (key{}) {
		return session, nil
	}
	if k.tokenDigest != "" {
		// Wrong tokens come at an agent's will, and must not queue ahead of a renewal.
		if _, err := s.readRow(k); errors.Is(err, store.ErrNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	limited, cancel := stall.WithTimeout(context.Background(), loadingWait, nil)
	defer cancel()
	select {
	case s.loading <- struct{}{}:
		defer func() { <-s.loading }()
	case <-limited.Done():
		return nil, stale()
	}
	if session, known := s.cache.get(k); known {
		return session, nil
	}
	row, err := s.readRow(k)
	if errors.Is(err, store.ErrNotFound) {
		if k.source.IsValid() {
			s.cache.put(k, nil)
		}
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	session := s.cache.byID(row.ID)
	if session == nil {
		if session, err = newSession(s, row); err != nil {
			return nil, err
		}
	}
	s.cache.put(k, session)
	return session, nil
}

func (s *Sessions) readRow(k key) (store.Mission, error) {
	switch {
	case k.tokenDigest != "":
		return s.store.MissionByToken(k.tokenDigest)
	case k.sandbox != "":
		return state.FindCurrent(s.store.Reader, k.sandbox)
	}
	return s.store.MissionBySource(state.SourceKey(k.source))
}

// catchUp acts on the store's changes. It advances revision only once every session that those
// changes end has been cut.
func (s *Sessions) catchUp() error {
	revision, err := s.store.Revision()
	if err != nil || revision == s.revision {
		return err
	}
	s.loading <- struct{}{}
	defer func() { <-s.loading }()
	if revision < s.revision {
		s.lease.db.Logger.Error("the store has gone back to an earlier state, so recent changes, revocations among them, may be lost; make them again")
		s.cache.reset()
	}
	missions, err := s.store.MissionsSince(s.revision)
	if err != nil {
		return err
	}
	families, err := s.store.FamiliesSince(s.revision)
	if err != nil {
		return err
	}
	for session, row := range s.cache.update(missions, families) {
		session.Cut(outdated(&row))
	}
	for _, session := range s.cache.behind(missions) {
		if err := session.Revise(); err != nil {
			return err
		}
	}
	s.revision = revision
	s.changed.wake()
	return nil
}

// Changed returns a channel that closes at the store's next change, or when the clock jumps.
func (s *Sessions) Changed() <-chan struct{} { return s.changed.next() }

// AwaitEnd returns once a Mission has ended, which includes being replaced.
func (s *Sessions) AwaitEnd(ctx context.Context, id string) (mission.Record, error) {
	var known store.Mission
	for {
		changed := s.Changed()
		// While the store is out of reach, the last known expiry still counts.
		if row, err := state.FindMission(s.store.Reader, id); err == nil {
			known = row
		} else if known.ID == "" || errors.Is(err, store.ErrNotFound) {
			return mission.Record{}, err
		}
		if known.StateAt(time.Now()).Ended() {
			return s.lease.db.Describe(known)
		}
		select {
		case <-changed:
		case <-time.After(min(6*storeSweepEvery, time.Until(known.ExpiresAt))):
		case <-ctx.Done():
			return mission.Record{}, ctx.Err()
		}
	}
}
