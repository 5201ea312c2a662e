package mission

import (
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// scanAll is mostSpecific without the index.
func scanAll(spec *Spec, u URL, how reading) (best []*Grant) {
	covers := func(g *Grant) bool { return g.URL.coversOrigin(u.Origin) && g.URL.coversPath(u.path, how) }
	for _, grant := range spec.Grants {
		if covers(grant) && !slices.ContainsFunc(spec.Grants, func(other *Grant) bool { return covers(other) && other.URL.compareSpecificity(grant.URL) > 0 }) {
			best = append(best, grant)
		}
	}
	return best
}

func TestTheIndexPicksTheGrantsThatAScanDoes(t *testing.T) {
	draw := func(t *rapid.T, hosts, segments, endings []string) string {
		path := rapid.SliceOfN(rapid.SampledFrom(segments), 0, 3).Draw(t, "path")
		return "https://" + rapid.SampledFrom(hosts).Draw(t, "host") + "/" + strings.Join(path, "/") + rapid.SampledFrom(endings).Draw(t, "ending")
	}
	segments := []string{"a", "a", "b", "", "a%2Fb", "a;v", "%61"}
	rapid.Check(t, func(t *rapid.T) {
		spec := &Spec{}
		for range 40 {
			text := draw(t, []string{"x.a.test", "a.test", "*.a.test", "*.test", "*", "a.test:8443"}, append(segments, "*", "*"), []string{"", "/**"})
			if pattern, err := ParsePattern(text); err == nil {
				spec.Grants = append(spec.Grants, &Grant{URL: pattern, Methods: []string{"GET"}})
			}
		}
		spec.index()
		for range 20 {
			u, err := ParseURL(draw(t, []string{"x.a.test", "y.x.a.test", "a.test", "test", "10.0.0.1", "[::1]"}, segments, []string{""}))
			for how := range readings {
				if err != nil || !slices.Equal(spec.mostSpecific("GET", u, how), scanAll(spec, u, how)) {
					t.Fatalf("they differ on %s in reading %d (%v)", u, how, err)
				}
			}
			if spec.Reaches(u.Host, u.Port) != slices.ContainsFunc(spec.Grants, func(g *Grant) bool { return g.URL.coversOrigin(u.Origin) }) {
				t.Fatalf("they differ on whether %s is reached", u.Origin)
			}
		}
	})
}
