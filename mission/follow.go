package mission

import (
	"errors"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

const maxFollowed = 32

// readFollow reads a grant's follow key, which needs the rest of the grant.
func (g *Grant) readFollow(n yamlfile.Node) error {
	var entries []string
	if err := yamlfile.ListInto(&entries, yamlfile.Node.Text)(n); err != nil {
		return err
	}
	writes := slices.ContainsFunc(g.Methods, func(m string) bool { return !IsReadMethod(m) })
	if g.Operation != nil {
		writes = g.Operation.Write
	}
	switch {
	case len(entries) > maxFollowed:
		return n.Fail("more than 32 hosts", "merge some with a wildcard")
	case len(entries) > 0 && writes:
		return n.Fail("only a read can be followed, and this grant allows a write", "move follow to a grant for GET and HEAD alone")
	}
	for _, entry := range entries {
		urls := []string{entry}
		if !strings.Contains(entry, "://") {
			// A bare host allows https and the grant's own scheme. A downgrade needs an http:// entry.
			urls = slices.Compact([]string{"https://" + entry, g.URL.Scheme + "://" + entry})
		}
		for _, url := range urls {
			pattern, err := parseFollowed(url)
			if err != nil {
				return n.Wrap(err)
			}
			g.Follow = append(g.Follow, pattern)
		}
	}
	return nil
}

func parseFollowed(url string) (Pattern, error) {
	pattern, err := ParsePattern(url)
	switch {
	case err != nil:
	case pattern.Scheme == SchemeTCP:
		err = errors.New("a redirect leads to an http or https URL; write the host alone")
	case pattern.Host.host.IsLocalhost():
		err = errors.New("a redirect is never followed to this machine; give that port a grant of its own")
	case pattern.Host.Any():
		err = errors.New("a redirect cannot be followed to every host; name the hosts, such as *.storage.example.com")
	}
	return pattern, err
}

// followed returns the most specific of the grant's follow entries that covers the location.
func (g *Grant) followed(location URL) (best Pattern, found bool) {
	for _, p := range g.Follow {
		covers := p.coversOrigin(location.Origin) &&
			p.coversPath(location.path, literal) && p.coversPath(location.path, decoded) && p.coversPath(location.path, lax)
		if covers && (!found || p.compareSpecificity(best) > 0) {
			best, found = p, true
		}
	}
	return best, found
}

// Following returns what the grant allows at the Location of one of its responses: a read
// with its name and legs, and no credential. It is nil if follow does not cover the location.
func (g *Grant) Following(location URL) *Grant {
	pattern, found := g.followed(location)
	if !found {
		return nil
	}
	return &Grant{Name: g.Name, URL: pattern, Methods: []string{"GET", "HEAD"}, Legs: g.Legs, MaxCalls: Unlimited, Follow: g.Follow, Line: g.Line}
}

// FollowsTo reports whether some grant's redirects may be followed to the origin.
func (s *Spec) FollowsTo(origin Origin) bool {
	for found := range s.matchingHosts(origin.Host) {
		if slices.Contains(found.followed, Origin{Scheme: origin.Scheme, Port: origin.Port}) {
			return true
		}
	}
	return false
}

func (g *Grant) followsWithin(outer *Grant) bool {
	return !slices.ContainsFunc(g.Follow, func(own Pattern) bool { return !slices.ContainsFunc(outer.Follow, own.within) })
}

func describeFollow(grants []*Grant) string {
	var urls []string
	for _, g := range grants {
		for _, pattern := range g.Follow {
			if !slices.Contains(urls, pattern.String()) {
				urls = append(urls, pattern.String())
			}
		}
	}
	if urls == nil {
		return ""
	}
	return "a redirect to " + strings.Join(urls, " or ") + " may be followed, with no credential"
}
