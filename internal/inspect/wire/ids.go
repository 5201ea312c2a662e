package wire

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/vektah/gqlparser/v2/ast"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/mission"
)

// maxAskedIDBytes bounds the id that a lookup with a form sends.
const maxAskedIDBytes = 64

// Identity is what a service has answered about an id. The zero value confirms nothing.
type Identity struct {
	Asked bool
	// Name is that of the lookup which found the id, or "" if none did.
	Name string
}

// IdentifyFunc returns what the lookups found about an id.
type IdentifyFunc func(lookups *Lookups, id string) (Identity, error)

// Lookups are a profile's queries that can confirm one parameter's id. Ids are opaque,
// and are never learned from the agent's responses, whose shape it chooses.
type Lookups struct {
	// Key is equal for lookups that ask the same.
	Key string
	all []*lookup
}

// Names returns the names of the lookups, one of which an Identity can have.
func (l *Lookups) Names() (names []string) {
	for _, each := range l.all {
		names = append(names, each.Name)
	}
	return slices.Compact(names)
}

// boundID is a value that must be an id which a lookup finds.
type boundID struct {
	name    string
	lookups *Lookups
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

// lookup is a fixed query of the profile's. Without a form, it lists ids, and nothing of
// the agent's goes into it. With one, it asks about the agent's id, if that has the form.
type lookup struct {
	lookupKeys
	form *regexp.Regexp
	// key is equal for lookups that ask the same.
	key string
}

func newLookups(all []lookupKeys) (_ *Lookups, err error) {
	lookups := &Lookups{}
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
		l := &lookup{lookupKeys: keys, key: digest.Printf("%q", keys)}
		if keys.Form != "" || keys.Equals != "" {
			l.form, err = regexp.Compile(`\A(?:` + keys.Form + `)\z`)
			if err != nil || keys.Form == "" || keys.Equals == "" || keys.Where != nil || keys.Changes != "" {
				return nil, errors.New("a lookup about one id needs both equals and a regular expression as form, and takes no where or changes")
			}
		}
		lookups.all, lookups.Key = append(lookups.all, l), lookups.Key+l.key
	}
	return lookups, nil
}

// read returns the name of the lookup that found the id, so that a rule can name it.
func (b boundID) read(identify IdentifyFunc, id string) (string, error) {
	name, fault, err := b.find(identify, id)
	if fault != "" {
		return "", badParameter(b.name, fault)
	}
	return name, err
}

// find returns the name of the lookup that found the id, or else what is wrong with it.
func (b boundID) find(identify IdentifyFunc, id string) (name, fault string, err error) {
	found, err := identify(b.lookups, id)
	if err != nil || found.Name != "" {
		return found.Name, "", err
	}
	if !found.Asked {
		return "", "is an id that only the service can confirm, and nothing is sent here", nil
	}
	return "", "is not the id of " + strings.Join(b.lookups.Names(), " or "), nil
}

// collect follows the path through objects and lists. v is what its first parts, as
// many as depth, lead to.
func (l *lookup) collect(v mission.Value, path []string, depth int) (ids []string) {
	for _, item := range v.Items {
		ids = append(ids, l.collect(item, path, depth)...)
	}
	if v.Kind != mission.Object || !l.matches(v, path, depth) {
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

// matches checks an object on the path against those entries of where that are about it.
func (l *lookup) matches(object mission.Value, path []string, depth int) bool {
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
