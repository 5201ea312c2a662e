package wire

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// lookupInterval is the least time between two askings of one lookup.
	lookupInterval = time.Second
	// maxConfirmedIDs bounds how many ids a lookup with a form remembers.
	maxConfirmedIDs = 1000
)

// question is the body of a lookup's request.
type question struct {
	Query     string `json:"query"`
	Variables struct {
		ID string `json:"id"`
	} `json:"variables,omitzero"`
}

// AskedID returns the agent's id in a question of an IDCache, or "".
func AskedID(body []byte) string {
	var q question
	_ = json.Unmarshal(body, &q) // refresh encoded it
	return q.Variables.ID
}

// IDCache runs lookups, and remembers what they found. The zero value is ready, and it is
// safe for concurrent use.
type IDCache struct {
	// entries maps a scope and a lookup's key to its *cacheEntry.
	entries sync.Map
}

type cacheEntry struct {
	*lookup
	// asking is locked during a question. It is a channel so that a waiter can give up.
	asking chan struct{}
	// lastAsked is guarded by asking.
	lastAsked time.Time
	latest    atomic.Pointer[findings]
}

type findings struct {
	asked time.Time
	ids   []string
}

// Identify confirms an id from memory, or else by asking. scope names the host and the
// credential, since answers differ by them. ask posts a question, and returns the body of
// a 200 answer. It is nil when nothing may be sent.
func (c *IDCache) Identify(ctx context.Context, scope string, lookups *Lookups, id string, ask func(question []byte) ([]byte, error)) (Identity, error) {
	arrived := time.Now()
	var entries []*cacheEntry
	for _, l := range lookups.all {
		fresh := &cacheEntry{lookup: l, asking: make(chan struct{}, 1)}
		fresh.latest.Store(&findings{})
		entry, _ := c.entries.LoadOrStore(scope+l.key, fresh)
		if entries = append(entries, entry.(*cacheEntry)); entry.(*cacheEntry).contains(id) {
			return Identity{Asked: true, Name: l.Name}, nil
		}
	}
	if ask == nil {
		return Identity{}, nil
	}
	for _, entry := range entries {
		if err := entry.refresh(ctx, ask, arrived, id); err != nil {
			return Identity{}, err
		}
		if entry.contains(id) {
			return Identity{Asked: true, Name: entry.Name}, nil
		}
	}
	return Identity{Asked: true}, nil
}

func (e *cacheEntry) contains(id string) bool { return slices.Contains(e.latest.Load().ids, id) }

// refresh makes the findings no older than since. It waits out the interval rather
// than refuse, because the id may be that of something made a moment ago.
func (e *cacheEntry) refresh(ctx context.Context, ask func([]byte) ([]byte, error), since time.Time, id string) error {
	q := question{Query: e.Query}
	if e.form != nil {
		if len(id) > maxAskedIDBytes || !e.form.MatchString(id) {
			return nil
		}
		q.Variables.ID = id
	}
	body, err := json.Marshal(q)
	if err != nil {
		return err
	}
	select {
	case e.asking <- struct{}{}:
		defer func() { <-e.asking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	latest := e.latest.Load()
	if e.contains(id) || (e.form == nil && (latest.asked.After(since) || (len(latest.ids) > 0 && e.Changes != "true"))) {
		return nil
	}
	select {
	case <-time.After(time.Until(e.lastAsked.Add(lookupInterval))):
	case <-ctx.Done():
		return ctx.Err()
	}
	e.lastAsked = time.Now()
	answer, err := ask(body)
	if err != nil {
		return err
	}
	members, err := params.Parse("", map[string][]string{"Content-Type": {"application/json"}}, answer)
	data := member(mission.Value{Members: members}, "data")
	// A service that is down or rationing must not make the agent look like a violator.
	if err != nil || data.Kind != mission.Object {
		return mission.Refuse(mission.ChannelFailure, "the service gave no data when asked for the id of %s", e.Name).
			WithStatus(http.StatusBadGateway)
	}
	found := e.collect(data, strings.Split(e.Path, "."), 0)
	if e.form == nil {
		e.latest.Store(&findings{asked: e.lastAsked, ids: found})
	} else if len(found) > 0 && slices.Equal(found, e.collect(data, strings.Split(e.Equals, "."), 0)) {
		e.latest.Store(&findings{ids: append([]string{id}, latest.ids[:min(len(latest.ids), maxConfirmedIDs-1)]...)})
	}
	return nil
}
