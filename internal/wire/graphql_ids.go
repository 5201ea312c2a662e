package wire

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/vektah/gqlparser/v2/ast"

	"github.com/egress-pep/egress-pep/internal/params"
	"github.com/egress-pep/egress-pep/mission"
)

// lookupInterval is the least time between two askings of one lookup.
const lookupInterval = time.Second

type askFunc = func(ctx context.Context, body []byte) ([]byte, error)

// boundID is an argument that must be an id which a lookup finds. Ids are opaque,
// and are never learned from the agent's responses, whose shape it chooses.
type boundID struct {
	name, root string
	path       []string
	lookups    []*lookup
}

type lookupKeys struct {
	Name    string            `json:"name"`
	Query   string            `json:"query"`
	Path    string            `json:"path"`
	Where   map[string]string `json:"where"`
	Changes string            `json:"changes"`
}

// lookup is a fixed query of the profile's. Nothing of the agent's goes into it.
type lookup struct {
	lookupKeys
	body []byte
	// turn is held while asking. It is a channel so that a waiter can give up.
	turn chan struct{}
	// lastAsked is guarded by turn.
	lastAsked time.Time
	latest    atomic.Pointer[findings]
}

type findings struct {
	asked time.Time
	ids   []string
}

func newBoundID(name string, lookups []lookupKeys, roots map[string]string) (boundID, error) {
	path := strings.Split(name, ".")
	id := boundID{name: name, root: path[0], path: path[1:]}
	if _, listed := roots[id.root]; !listed || len(id.path) == 0 || len(lookups) == 0 {
		return id, errors.New("it must name an argument of a listed root field, and have a lookup")
	}
	for _, keys := range lookups {
		if keys.Name == "" || keys.Path == "" {
			return id, errors.New("a lookup needs a name, a query and a path")
		}
		if !slices.Contains([]string{"", "true", "false"}, keys.Changes) {
			return id, errors.New("a lookup's changes must be true or false")
		}
		if c, err := parseDocument(keys.Query); err != nil || c.operation.Operation != ast.Query {
			return id, fmt.Errorf("the lookup %q is not one GraphQL query", keys.Name)
		}
		body, err := json.Marshal(map[string]string{"query": keys.Query})
		if err != nil {
			return id, err
		}
		l := &lookup{lookupKeys: keys, body: body, turn: make(chan struct{}, 1)}
		l.latest.Store(&findings{})
		id.lookups = append(id.lookups, l)
	}
	return id, nil
}

// resolve returns a copy of v in which the id at path has given way to the name
// of the lookup that found it, so that a rule can name it.
func (b boundID) resolve(ctx context.Context, ask askFunc, v mission.Value, path []string) (mission.Value, error) {
	if len(path) == 0 && v.Kind == mission.String {
		name, err := b.identify(ctx, ask, v.Text)
		return mission.Value{Kind: mission.String, Text: name, Size: len(name)}, err
	}
	at := slices.IndexFunc(v.Members, func(m mission.Param) bool { return len(path) > 0 && m.Name == path[0] })
	if at < 0 {
		return v, b.refuse("is missing, or is not one id")
	}
	resolved, err := b.resolve(ctx, ask, v.Members[at].Value, path[1:])
	v.Members = slices.Clone(v.Members)
	v.Members[at].Value = resolved
	return v, err
}

func (b boundID) identify(ctx context.Context, ask askFunc, id string) (string, error) {
	arrived := time.Now()
	var names []string
	for _, l := range b.lookups {
		if l.holds(id) {
			return l.Name, nil
		}
		names = append(names, l.Name)
	}
	if ask == nil {
		return "", b.refuse("is an id that only the service can confirm, and nothing is sent here")
	}
	for _, l := range b.lookups {
		if err := l.refresh(ctx, ask, arrived); err != nil {
			return "", err
		}
		if l.holds(id) {
			return l.Name, nil
		}
	}
	return "", b.refuse("is not the id of " + strings.Join(names, " or "))
}

func (b boundID) refuse(fault string) error {
	return violation("parameter %q %s", b.name, fault).At("params." + b.name)
}

func (l *lookup) holds(id string) bool { return slices.Contains(l.latest.Load().ids, id) }

// refresh makes the findings no older than since. It waits out the interval rather
// than refuse, because the id may be that of something made a moment ago.
func (l *lookup) refresh(ctx context.Context, ask askFunc, since time.Time) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if latest := l.latest.Load(); latest.asked.After(since) || (len(latest.ids) > 0 && l.Changes != "true") {
		return nil
	}
	select {
	case <-time.After(time.Until(l.lastAsked.Add(lookupInterval))):
	case <-ctx.Done():
		return ctx.Err()
	}
	l.lastAsked = time.Now()
	answer, err := ask(ctx, l.body)
	if err != nil {
		return err
	}
	members, err := params.Parse("", map[string][]string{"Content-Type": {"application/json"}}, answer)
	data := member(mission.Value{Members: members}, "data")
	// A service that is down or rationing must not make the agent look like a violator.
	if err != nil || data.Kind != mission.Object {
		return mission.Refuse(mission.ChannelFailure, "the service gave no data when asked for the id of %s", l.Name).
			WithStatus(http.StatusBadGateway)
	}
	l.latest.Store(&findings{asked: l.lastAsked, ids: l.collect(data, strings.Split(l.Path, "."))})
	return nil
}

// collect follows the path through objects and lists.
func (l *lookup) collect(v mission.Value, path []string) (ids []string) {
	for _, item := range v.Items {
		ids = append(ids, l.collect(item, path)...)
	}
	if v.Kind != mission.Object {
		return ids
	}
	next := member(v, path[0])
	if len(path) > 1 {
		return l.collect(next, path[1:])
	}
	for name, want := range l.Where {
		if got := member(v, name); got.Kind == 0 || !got.Scalar() || got.Text != want {
			return nil
		}
	}
	if next.Kind != mission.String || next.Text == "" {
		return nil
	}
	return []string{next.Text}
}

// member returns the zero Value for a name that the object lacks.
func member(object mission.Value, name string) mission.Value {
	for _, m := range object.Members {
		if m.Name == name {
			return m.Value
		}
	}
	return mission.Value{}
}
