package lease

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/state/store"
)

// maxCached bounds the keys and the sequence counters that are remembered.
const maxCached = 100_000

// key is one way in which a connection names a Mission.
type key struct {
	tokenDigest string
	source      netip.Addr
	sandbox     string
}

// cache has the sessions of one gateway.
type cache struct {
	// mu guards the rest.
	mu       sync.RWMutex
	sessions map[string]*Session
	// ids gives a Mission's id, or "" for an address that has none.
	ids map[key]string
	// sequences count each Mission's records, and outlive its sessions.
	sequences map[string]*atomic.Uint64
	// firstSequence is where a new counter starts. It is above all that were forgotten, so that
	// no Mission gets a number twice.
	firstSequence uint64
}

func (c *cache) get(k key) (session *Session, known bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	id, known := c.ids[k]
	session = c.sessions[id]
	return session, known && (id == "" || session != nil)
}

func (c *cache) byID(id string) *Session {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.sessions[id]
}

func (c *cache) put(k key, session *Session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.ids) >= maxCached {
		clear(c.ids)
	}
	if c.ids[k] = ""; session != nil {
		c.ids[k], c.sessions[session.Row.ID] = session.Row.ID, session
	}
}

func (c *cache) sequence(id string) *atomic.Uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if counter := c.sequences[id]; counter != nil {
		return counter
	}
	if len(c.sequences) >= maxCached+len(c.sessions) {
		for id, counter := range c.sequences {
			if c.sessions[id] == nil {
				c.firstSequence = max(c.firstSequence, counter.Load())
				delete(c.sequences, id)
			}
		}
	}
	c.sequences[id] = new(atomic.Uint64)
	c.sequences[id].Store(c.firstSequence)
	return c.sequences[id]
}

// update returns the sessions that it dropped, each with the row that outdates it.
func (c *cache) update(missions []store.Mission, families []store.Family) map[*Session]store.Mission {
	c.mu.Lock()
	defer c.mu.Unlock()
	dropped := map[*Session]store.Mission{}
	for _, row := range missions {
		if session := c.sessions[row.ID]; session != nil && session.isOutdatedBy(row) {
			dropped[session] = row
			delete(c.sessions, row.ID)
		}
	}
	if len(missions) > 0 {
		// A token, an address or a sandbox may have changed hands.
		clear(c.ids)
	}
	changed := map[string]*store.Family{}
	for i := range families {
		changed[families[i].ID] = &families[i]
	}
	for _, session := range c.sessions {
		if family := changed[session.Row.Family]; family != nil {
			session.learn((*decide.Family)(family))
		}
	}
	return dropped
}

// behind returns the sessions that lack an addition to one of the Missions.
func (c *cache) behind(missions []store.Mission) (sessions []*Session) {
	revisions := map[string]int64{}
	for _, row := range missions {
		if row.Additions > 0 {
			revisions[row.ID] = row.Additions + 1
		}
	}
	if len(revisions) == 0 {
		return nil
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, session := range c.sessions {
		if slices.ContainsFunc(session.Missions().Chain, func(m decide.Mission) bool { return revisions[m.ID] > m.Spec.Revision() }) {
			sessions = append(sessions, session)
		}
	}
	return sessions
}

// isOutdatedBy compares more than versions, since a takeover of the store can drop a commit that was read already.
func (s *Session) isOutdatedBy(row store.Mission) bool {
	return s.Row.Version != row.Version || s.Row.State != row.State || s.Row.Paused != row.Paused
}

// cutAll cuts before it drops, so that catchUp cannot acknowledge a revocation while
// a session that it no longer finds is still being cut.
func (c *cache) cutAll(why error) {
	c.mu.RLock()
	sessions := slices.Collect(maps.Values(c.sessions))
	c.mu.RUnlock()
	for _, session := range sessions {
		session.Cut(why)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, session := range sessions {
		if c.sessions[session.Row.ID] == session {
			delete(c.sessions, session.Row.ID)
		}
	}
}

// reset forgets the keys before it cuts, so that a request which follows the cut waits for a fresh read.
func (c *cache) reset() {
	c.mu.Lock()
	clear(c.ids)
	c.mu.Unlock()
	c.cutAll(stale())
}

// dropEnded forgets the Missions that have ended. It returns those that this
// process's own timer expired, which the wall clock may disagree with.
func (c *cache) dropEnded() (timedOut []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, session := range c.sessions {
		if session.State.Ended() {
			delete(c.sessions, id)
		} else if session.timedOut.Load() {
			timedOut = append(timedOut, id)
		}
	}
	return timedOut
}
