package permits

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// maxAliases bounds the remembered ways to a Mission; past it they are forgotten.
	maxAliases = 100_000
	// readingWait bounds a request's wait behind others that read a slow store.
	readingWait = 5 * time.Second
)

// snapshot holds the Missions that this gateway has met. They are loaded on
// first use, so a new token needs no announcement and idle ones cost nothing.
type snapshot struct {
	// reading is held from a read of the store until it is in the maps, so that
	// a change cannot slip between the two.
	reading chan struct{}

	// mu guards the maps.
	mu       sync.RWMutex
	sessions map[string]*Session
	// aliases gives a Mission's id, or "" for an address that has none.
	aliases   map[alias]string
	sequences map[string]*atomic.Uint64
}

// alias is one way in which a connection names a Mission.
type alias struct {
	tokenDigest string
	source      netip.Addr
	sandbox     string
}

func (s *snapshot) makeMaps() {
	s.reading = make(chan struct{}, 1)
	s.sessions, s.aliases, s.sequences = map[string]*Session{}, map[alias]string{}, map[string]*atomic.Uint64{}
}

// Claim is what a connection shows of the Mission that it belongs to.
type Claim struct {
	// Token is the proxy password, if there was one.
	Token  string
	Source netip.Addr
	// Sandbox is the Mission whose own listener took the connection, if any.
	Sandbox string
}

// identify finds a connection's Mission, active or not. A token must agree with
// the place that it comes from: it is that Mission's own, or a descendant's.
func (p *Point) identify(claim Claim) (*Session, error) {
	if err := p.leased(); err != nil {
		return nil, err
	}
	place := alias{sandbox: claim.Sandbox}
	if claim.Sandbox == "" {
		place.source = claim.Source
	}
	resident, err := p.lookUp(place)
	switch {
	case err != nil:
		return nil, err
	case claim.Token == "" && resident == nil:
		return nil, mission.Refuse(mission.MissionClaimMissing, "the connection belongs to no Mission; send its token as the proxy password")
	case claim.Token == "":
		return resident, nil
	}
	bearer, err := p.lookUp(alias{tokenDigest: evidence.DigestBytes([]byte(claim.Token))})
	switch {
	case err != nil:
		return nil, err
	case bearer == nil:
		return nil, mission.Refuse(mission.TokenInvalid, "the proxy password is no Mission's token").WithStatus(407)
	case resident == nil, bearer.state.Ended(), bearer.descendsFrom(resident), claim.Sandbox == "" && resident.state.Ended():
		return bearer, nil
	}
	return nil, mission.Refuse(mission.MissionReferenceConflict, "the token is another Mission's than the one that this sandbox runs under")
}

// lookUp returns nil when the alias leads to no Mission.
func (p *Point) lookUp(name alias) (*Session, error) {
	if session, known := p.recall(name); known || name == (alias{}) {
		return session, nil
	}
	if name.tokenDigest != "" {
		// Wrong tokens come at an agent's will, and must not queue ahead of a renewal.
		if _, err := p.findAlias(name); errors.Is(err, ErrNotFound) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	select {
	case p.reading <- struct{}{}:
		defer func() { <-p.reading }()
	case <-time.After(readingWait):
		return nil, errStale
	}
	if session, known := p.recall(name); known {
		return session, nil
	}
	row, err := p.findAlias(name)
	if errors.Is(err, ErrNotFound) {
		if name.source.IsValid() {
			p.remember(name, nil)
		}
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	p.mu.RLock()
	session := p.sessions[row.ID]
	p.mu.RUnlock()
	if session == nil {
		if session, err = p.newSession(row); err != nil {
			return nil, err
		}
	}
	p.remember(name, session)
	return session, nil
}

func (p *Point) findAlias(name alias) (store.Mission, error) {
	switch {
	case name.tokenDigest != "":
		return p.store.MissionByToken(name.tokenDigest)
	case name.sandbox != "":
		return findCurrent(p.store.Reader, name.sandbox)
	}
	return p.store.MissionBySource(sourceKey(name.source))
}

func (s *snapshot) recall(name alias) (session *Session, known bool) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	id, known := s.aliases[name]
	session = s.sessions[id]
	return session, known && (id == "" || session != nil)
}

func (s *snapshot) remember(name alias, session *Session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.aliases) >= maxAliases {
		clear(s.aliases)
	}
	if s.aliases[name] = ""; session != nil {
		s.aliases[name], s.sessions[session.row.ID] = session.row.ID, session
	}
}

func (s *snapshot) forgetAliases() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.aliases)
}

// sequence returns the counter of a Mission's records, which outlives its sessions.
func (s *snapshot) sequence(id string) *atomic.Uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sequences[id] == nil {
		s.sequences[id] = new(atomic.Uint64)
	}
	return s.sequences[id]
}

// catchUp acts on the store's changes. When it returns a revision, every session
// which that revision ends has been cut.
func (p *Point) catchUp() (int64, error) {
	revision, err := p.store.Revision()
	if err != nil || revision == p.revision {
		return revision, err
	}
	p.reading <- struct{}{}
	defer func() { <-p.reading }()
	if revision < p.revision {
		p.authority.logger.Error("the store has gone back to an earlier state, so recent changes, revocations among them, may be lost; make them again")
		// Forgotten first, so that a request which follows the cut waits for a fresh read.
		p.forgetAliases()
		p.cutAll(errStale)
	}
	missions, err := p.store.MissionsSince(p.revision)
	if err != nil {
		return 0, err
	}
	families, err := p.store.FamiliesSince(p.revision)
	if err != nil {
		return 0, err
	}
	for session, row := range p.update(missions, families) {
		session.cut(outdated(&row))
	}
	p.revision = revision
	p.changed.wake()
	return revision, nil
}

// update returns the sessions that it dropped, each with the row that outdates it.
func (s *snapshot) update(missions []store.Mission, families []store.Family) map[*Session]store.Mission {
	s.mu.Lock()
	defer s.mu.Unlock()
	dropped := map[*Session]store.Mission{}
	for _, row := range missions {
		if session := s.sessions[row.ID]; session != nil && session.row.Version < row.Version {
			dropped[session] = row
			delete(s.sessions, row.ID)
		}
	}
	if len(missions) > 0 {
		// A token, an address or a sandbox may have changed hands.
		clear(s.aliases)
	}
	changed := map[string]*store.Family{}
	for i := range families {
		changed[families[i].ID] = &families[i]
	}
	for _, session := range s.sessions {
		if family := changed[session.row.Family]; family != nil {
			session.learn(family)
		}
	}
	return dropped
}

// outdated is the refusal for what began under an earlier version of a Mission.
func outdated(row *store.Mission) *mission.Refusal {
	if state := row.StateAt(time.Now()); state != mission.Active {
		return inactive(row, state)
	}
	return mission.Refuse(mission.StaleState, "the Mission was suspended in the meantime").ForNow()
}

// cutAll cuts before it drops, so that catchUp cannot confirm a revocation whose
// session is out of its sight and still being cut.
func (s *snapshot) cutAll(why error) {
	s.mu.RLock()
	sessions := slices.Collect(maps.Values(s.sessions))
	s.mu.RUnlock()
	for _, session := range sessions {
		session.cut(why)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, session := range sessions {
		if s.sessions[session.row.ID] == session {
			delete(s.sessions, session.row.ID)
		}
	}
}

// dropEnded forgets the Missions that have ended. It returns those that this
// process's own timer expired, which the wall clock may disagree with.
func (s *snapshot) dropEnded() (timedOut []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, session := range s.sessions {
		if session.state.Ended() {
			delete(s.sessions, id)
		} else if errors.Is(context.Cause(session.ctx), errExpired) {
			timedOut = append(timedOut, id)
		}
	}
	return timedOut
}
