package wire

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

// rest is the rest format: an ordinary request, with checks on its parameters and on
// the ids in its path.
type rest struct {
	checks []check
	path   *regexp.Regexp
	// pathIDs has the ids that path's named groups must be, under the groups' names.
	pathIDs []boundID
}

func compileREST(config []byte) (Format, error) {
	var keys struct {
		Format    string `json:"format"`
		Path      string `json:"path"`
		LookupsAt string `json:"lookups_at"`
		checkKeys
	}
	if err := decodeConfig(config, &keys); err != nil {
		return nil, err
	}
	if len(keys.IDs) > 0 && !strings.HasPrefix(keys.LookupsAt, "/") {
		return nil, errors.New("wire.ids needs wire.lookups_at, the path of the host's GraphQL endpoint")
	}
	path, err := regexp.Compile(`\A(?:` + cmp.Or(keys.Path, ".*") + `)\z`)
	if err != nil {
		return nil, fmt.Errorf("wire.path: %w", err)
	}
	f := &rest{path: path}
	for _, group := range slices.DeleteFunc(slices.Clone(f.path.SubexpNames()), func(name string) bool { return name == "" }) {
		lookups, err := newLookups(keys.IDs[group])
		if err != nil {
			return nil, fmt.Errorf("wire.ids.%s: %w", group, err)
		}
		f.pathIDs = append(f.pathIDs, boundID{group, lookups})
		delete(keys.IDs, group)
	}
	f.checks, err = keys.compile()
	return f, err
}

// LookupPath returns the path that a format's lookups are sent to, or "" for the request's own.
func LookupPath(config []byte) string {
	var keys struct {
		LookupsAt string `json:"lookups_at"`
	}
	_ = json.Unmarshal(config, &keys) // Compile has read it
	return keys.LookupsAt
}

func (f *rest) Read(r Request) (Reading, error) {
	if r.Query != "" && fromStart(r.Body).Size() > 0 {
		return Reading{}, violation("the request has a query beside its body, so send all parameters in one of them")
	}
	members, err := readParams(r)
	if err != nil {
		return Reading{}, err
	}
	seen := map[string]bool{}
	for _, m := range members {
		if seen[m.Name] {
			return Reading{}, violation("parameter %s is given twice", safetext.Quote(safetext.Name(m.Name)))
		}
		seen[m.Name] = true
	}
	if err := f.checkPath(r); err != nil {
		return Reading{}, err
	}
	all := mission.Value{Kind: mission.Object, Members: members}
	for _, c := range f.checks {
		if all, err = c.apply(r.Identify, all, strings.Split(c.name, ".")); err != nil {
			return Reading{}, err
		}
	}
	return Reading{Params: all.Members}, nil
}

// checkPath refuses another id as it would any other URL that the grant does not cover.
func (f *rest) checkPath(r Request) error {
	groups := f.path.FindStringSubmatch(r.Path)
	if groups == nil {
		return mission.Refuse(mission.OutOfAuthority, "no grant of this Mission covers the path %s", safetext.Short(r.Path))
	}
	for _, id := range f.pathIDs {
		_, fault, err := id.find(r.Identify, groups[f.path.SubexpIndex(id.name)])
		if err != nil {
			return err
		}
		if fault != "" {
			return mission.Refuse(mission.OutOfAuthority, "the %s in the path %s", id.name, fault).At("path." + id.name)
		}
	}
	return nil
}
