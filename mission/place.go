package mission

import "github.com/egress-pep/egress-pep/internal/base/yamlfile"

// place is a set of the parts of a request that a parameter may come from. It is zero in a rule
// that has no "in".
type place uint8

const (
	inQuery place = 1 << iota
	inBody
)

func readPlace(n yamlfile.Node) (places place, err error) {
	err = n.Each(func(item yamlfile.Node) error {
		name, err := yamlfile.OneOf("query", "body")(item)
		places |= map[string]place{"query": inQuery, "body": inBody}[name]
		return err
	})
	if err == nil && places == 0 {
		err = n.Fail("is empty, so no value passes", "write query, body or both")
	}
	return places, err
}

func (p place) String() string { return [...]string{"", "query", "body", "query or body"}[p] }

func (p place) has(other place) bool { return p&other == other }
