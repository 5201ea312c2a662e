package wire

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/inspect/markdown"
	"github.com/egress-pep/egress-pep/mission"
)

// checkKeys are the keys that the graphql and rest formats share. Each names
// parameters whose values a grant's rules cannot judge.
type checkKeys struct {
	IDs      map[string][]lookupKeys `json:"ids"`
	Searches map[string][]string     `json:"searches"`
	Markdown []string                `json:"markdown"`
}

// check is what a format requires of one parameter.
type check struct {
	name string
	// optional lets the parameter be absent or null.
	optional bool
	// read returns what the rules see in the value's place.
	read func(identify IdentifyFunc, value string) (string, error)
}

// compile puts ids last, so that a request which is refused anyway causes no lookup.
func (k checkKeys) compile() (checks []check, err error) {
	for _, name := range k.Markdown {
		checks = append(checks, textCheck(name, true, markdown.CheckNoImages))
	}
	for _, name := range slices.Sorted(maps.Keys(k.Searches)) {
		if len(k.Searches[name]) == 0 {
			return nil, fmt.Errorf("wire.searches.%s needs the terms that bound the search", name)
		}
		checks = append(checks, textCheck(name, false, searchScope(k.Searches[name]).check))
	}
	for _, name := range slices.Sorted(maps.Keys(k.IDs)) {
		lookups, err := newLookups(k.IDs[name])
		if err != nil {
			return nil, fmt.Errorf("wire.ids.%s: %w", name, err)
		}
		checks = append(checks, check{name: name, read: boundID{name, lookups}.read})
	}
	return checks, nil
}

func textCheck(name string, optional bool, fault func(string) error) check {
	return check{name: name, optional: optional, read: func(_ IdentifyFunc, value string) (string, error) {
		if err := fault(value); err != nil {
			return "", badParameter(name, err.Error())
		}
		return value, nil
	}}
}

// root returns the first part of the parameter's name, and the rest.
func (c check) root() (string, []string) {
	path := strings.Split(c.name, ".")
	return path[0], path[1:]
}

// apply checks the value at path, and returns a copy of v that holds what was read.
func (c check) apply(identify IdentifyFunc, v mission.Value, path []string) (_ mission.Value, err error) {
	at := slices.IndexFunc(v.Members, func(m mission.Param) bool { return len(path) > 0 && m.Name == path[0] })
	switch {
	case at >= 0:
		v.Members = slices.Clone(v.Members)
		v.Members[at].Value, err = c.apply(identify, v.Members[at].Value, path[1:])
		return v, err
	case c.optional && (v.Kind == mission.Null || (len(path) > 0 && v.Kind == mission.Object)):
		return v, nil
	case len(path) > 0 || !v.Scalar():
		return v, badParameter(c.name, "is missing, or is not one id or text")
	}
	read, err := c.read(identify, v.Text)
	return mission.Value{Kind: mission.String, Text: read, Size: len(read)}, err
}

func badParameter(name, fault string) *mission.Refusal {
	return violation("parameter %q %s", name, fault).At("params." + name)
}
