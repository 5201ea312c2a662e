package wire

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/vektah/gqlparser/v2/ast"

	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// lookupInterval is the least time between two askings of one lookup.
	lookupInterval = time.Second
	// These bound a lookup with a form: the id that it sends, and how many it remembers.
	maxAskedIDBytes = 64
	maxConfirmedIDs = 1000
)

type askFunc = func(ctx context.Context, body []byte) ([]byte, error)

// boundID is a value that must be an id which a lookup finds. Ids are opaque,
// and are never learned from the agent's responses, whose shape it chooses.
type boundID struct {
	name    string
	lookups []*lookup
}

type lookupKeys struct {
	Name    string            `json:"name"`
	Query   string            `json:"query"`
	Path    string            `json:"path"`
	Where   map[string]string `json:"where"`
	Changes string            `json:"changes"`
	Form    string            `json:"form"`
	Equals  string            `json:"equals"`
}

// question is the body of a lookup's request.
type question struct {
	Query     string `json:"query"`
	Variables struct {
		ID string `json:"id"`
	} `json:"variables,omitzero"`
}

// AskedID returns the agent's id in a body that was given to Request.Ask, or "".
func AskedID(body []byte) string {
	var q question
	_ = json.Unmarshal(body, &q) // refresh encoded it
	return q.Variables.ID
}

// lookup is a fixed query of the profile's. Without a form, it lists ids, and nothing of
// the agent's goes into it. With one, it asks about the agent's id, if that has the form.
type lookup struct {
	lookupKeys
	form *regexp.Regexp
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

func newLookups(all []lookupKeys) (lookups []*lookup, err error) {
	if len(all) == 0 {
		return nil, errors.New("it needs a lookup")
	}
	for _, keys := range all {
		if keys.Name == "" || keys.Path == "" {
			return nil, errors.New("a lookup needs a name, a query and a path")
		}
		if !slices.Contains([]string{"", "true", "false"}, keys.Changes) {
			return nil, errors.New("a lookup's changes must be true or false")
		}
		for key := range keys.Where {
			if depth, _ := whereAt(key, strings.Split(keys.Path, ".")); depth < 0 {
				return nil, fmt.Errorf("where has %s, which is not a field of an object on the lookup's path", key)
			}
		}
		if c, err := parseDocument(keys.Query); err != nil || c.operation.Operation != ast.Query {
			return nil, fmt.Errorf("the lookup %q is not one GraphQL query", keys.Name)
		}
		l := &lookup{lookupKeys: keys, turn: make(chan struct{}, 1)}
		if keys.Form != "" || keys.Equals != "" {
			l.form, err = regexp.Compile(`\A(?:` + keys.Form + `)\z`)
			if err != nil || keys.Form == "" || keys.Equals == "" || keys.Where != nil || keys.Changes != "" {
				return nil, errors.New("a lookup about one id needs both equals and a regular expression as form, and takes no where or changes")
			}
		}
		l.latest.Store(&findings{})
		lookups = append(lookups, l)
	}
	return lookups, nil
}

// identify returns the name of the lookup that found the id, so that a rule can name it.
func (b boundID) identify(ctx context.Context, ask askFunc, id string) (string, error) {
	name, fault, err := b.find(ctx, ask, id)
	if fault != "" {
		return "", badParameter(b.name, fault)
	}
	return name, err
}

// find returns the name of the lookup that found the id, or else what is wrong with it.
func (b boundID) find(ctx context.Context, ask askFunc, id string) (name, fault string, err error) {
	arrived := time.Now()
	var names []string
	for _, l := range b.lookups {
		if l.holds(id) {
			return l.Name, "", nil
		}
		names = append(names, l.Name)
	}
	if ask == nil {
		return "", "is an id that only the service can confirm, and nothing is sent here", nil
	}
	for _, l := range b.lookups {
		if err := l.refresh(ctx, ask, arrived, id); err != nil {
			return "", "", err
		}
		if l.holds(id) {
			return l.Name, "", nil
		}
	}
	return "", "is not the id of " + strings.Join(slices.Compact(names), " or "), nil
}

func (l *lookup) holds(id string) bool { return slices.Contains(l.latest.Load().ids, id) }

// refresh makes the findings no older than since. It waits out the interval rather
// than refuse, because the id may be that of something made a moment ago.
func (l *lookup) refresh(ctx context.Context, ask askFunc, since time.Time, id string) error {
	q := question{Query: l.Query}
	if l.form != nil {
		if len(id) > maxAskedIDBytes || !l.form.MatchString(id) {
			return nil
		}
		q.Variables.ID = id
	}
	body, err := json.Marshal(q)
	if err != nil {
		return err
	}
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	latest := l.latest.Load()
	if l.holds(id) || (l.form == nil && (latest.asked.After(since) || (len(latest.ids) > 0 && l.Changes != "true"))) {
		return nil
	}
	select {
	case <-time.After(time.Until(l.lastAsked.Add(lookupInterval))):
	case <-ctx.Done():
		return ctx.Err()
	}
	l.lastAsked = time.Now()
	answer, err := ask(ctx, body)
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
	found := l.collect(data, strings.Split(l.Path, "."), 0)
	if l.form == nil {
		l.latest.Store(&findings{asked: l.lastAsked, ids: found})
	} else if len(found) > 0 && slices.Equal(found, l.collect(data, strings.Split(l.Equals, "."), 0)) {
		l.latest.Store(&findings{ids: append([]string{id}, latest.ids[:min(len(latest.ids), maxConfirmedIDs-1)]...)})
	}
	return nil
}

// collect follows the path through objects and lists. v is what its first parts, as
// many as depth, lead to.
func (l *lookup) collect(v mission.Value, path []string, depth int) (ids []string) {
	for _, item := range v.Items {
		ids = append(ids, l.collect(item, path, depth)...)
	}
	if v.Kind != mission.Object || !l.admits(v, path, depth) {
		return ids
	}
	next := member(v, path[depth])
	if depth+1 < len(path) {
		return l.collect(next, path, depth+1)
	}
	if (next.Kind != mission.String && next.Kind != mission.Number) || next.Text == "" {
		return nil
	}
	return []string{next.Text}
}

// admits holds an object on the path to those entries of where that are about it.
func (l *lookup) admits(object mission.Value, path []string, depth int) bool {
	for key, want := range l.Where {
		if at, field := whereAt(key, path); at == depth {
			if got := member(object, field); got.Kind == 0 || !got.Scalar() || got.Text != want {
				return false
			}
		}
	}
	return true
}

// whereAt returns the depth of the object that a key of where is about, or -1 if that is
// not on the path. A key without dots is about the object that holds the id.
func whereAt(key string, path []string) (depth int, field string) {
	parts := strings.Split(key, ".")
	switch depth = len(parts) - 1; {
	case depth == 0:
		return len(path) - 1, key
	case depth >= len(path) || !slices.Equal(parts[:depth], path[:depth]):
		return -1, ""
	}
	return depth, parts[depth]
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
