package mission

import (
	"iter"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// hostIndex has the grants of one host pattern.
type hostIndex struct {
	tcpPorts, webPorts []uint16
	paths              pathIndex
	// followed has the scheme and port of each follow entry for these hosts.
	followed []Origin
	captures bool
}

// pathIndex has each grant under the segments that come before its first wildcard.
type pathIndex struct {
	// grants has indexes into Spec.Grants.
	grants []int
	below  map[string]*pathIndex
}

func (s *Spec) index() {
	s.byHost = map[HostPattern]*hostIndex{}
	for place, grant := range s.Grants {
		s.indexPort(grant.URL).paths.add(grant.URL, place)
		for _, pattern := range grant.Follow {
			host, to := s.indexPort(pattern), Origin{Scheme: pattern.Scheme, Port: pattern.Port}
			if !slices.Contains(host.followed, to) {
				host.followed = append(host.followed, to)
			}
		}
	}
	s.indexCaptures()
}

// indexPort notes that the pattern's hosts are reached on its port, and returns their index.
func (s *Spec) indexPort(p Pattern) *hostIndex {
	host := s.byHost[p.Host]
	if host == nil {
		host = &hostIndex{}
		s.byHost[p.Host] = host
	}
	ports := &host.webPorts
	if p.Scheme == SchemeTCP {
		ports = &host.tcpPorts
	}
	if !slices.Contains(*ports, p.Port) {
		*ports = append(*ports, p.Port)
	}
	return host
}

func (x *pathIndex) add(p Pattern, place int) {
	for _, segment := range p.path.segments[literal] {
		// A path with several readings or spellings stays at the top, where each of them finds it.
		if segment == anySegment || p.path.ambiguous() || p.ignoreCase {
			break
		}
		if x.below == nil {
			x.below = map[string]*pathIndex{}
		}
		if x.below[segment] == nil {
			x.below[segment] = &pathIndex{}
		}
		x = x.below[segment]
	}
	x.grants = append(x.grants, place)
}

// matchingHosts yields the index of each host pattern that matches.
func (s *Spec) matchingHosts(host Host) iter.Seq[*hostIndex] {
	return func(yield func(*hostIndex) bool) {
		for pattern := (HostPattern{host: host}); host != ""; {
			if found := s.byHost[pattern]; (found != nil && !yield(found)) || pattern.Any() {
				return
			}
			_, parent, _ := strings.Cut(string(pattern.host), ".")
			pattern = HostPattern{Host(parent), true}
		}
	}
}

// Reaches reports whether some grant covers the host on the port, or follows redirects
// to it. Port 0 asks about the host alone.
func (s *Spec) Reaches(host Host, port uint16) bool {
	for found := range s.matchingHosts(host) {
		if port == 0 || slices.Contains(found.webPorts, port) || slices.Contains(found.tcpPorts, port) {
			return true
		}
	}
	return false
}

// Cover returns the most specific grants for a request, in file order; there is
// more than one only on an exact tie, or behind a fallback grant. Those of each later
// revision follow the file's own. Its error is a *Refusal.
func (s *Spec) Cover(method string, u URL) ([]*Grant, error) {
	best := s.mostSpecific(method, u, literal)
	if len(best) == 0 {
		return nil, s.uncovered(method, u, Refuse(OutOfAuthority, "no grant of this Mission covers %s %s%s", safetext.Short(method), u.Origin, safetext.Short(u.Path())))
	}
	if !u.path.ambiguous() {
		return best, nil
	}
	ofFile := best[0].Revision == 0
	for _, how := range []reading{decoded, lax} {
		others := s.mostSpecific(method, u, how)
		ofFile = ofFile || (len(others) > 0 && others[0].Revision == 0)
		best = slices.DeleteFunc(best, func(g *Grant) bool { return !slices.Contains(others, g) })
	}
	// An added grant must not take a request that some server reads as one under the file's rules.
	if len(best) == 0 || (ofFile && best[0].Revision > 0) {
		return nil, Refuse(OutOfAuthority, `servers read the %%2F, "\", ";" or "//" in this path in different ways, and no one grant covers them all`)
	}
	return best, nil
}

func (g *Grant) covers(method string, u URL, how reading) bool {
	return g.URL.coversOrigin(u.Origin) && g.URL.coversPath(u.path, how) && slices.Contains(g.Methods, method) && g.Details().covers(u.path)
}

func (s *Spec) mostSpecific(method string, u URL, how reading) []*Grant {
	places := make([]int, 0, 8)
	for found := range s.matchingHosts(u.Host) {
		for x, rest := &found.paths, u.path.segments[how]; x != nil; x, rest = x.below[rest[0]], rest[1:] {
			for _, place := range x.grants {
				if s.Grants[place].covers(method, u, how) {
					places = append(places, place)
				}
			}
			if len(rest) == 0 {
				break
			}
		}
	}
	slices.Sort(places)
	var all []*Grant
	for len(places) > 0 {
		end := slices.IndexFunc(places, func(place int) bool { return s.Grants[place].Revision != s.Grants[places[0]].Revision })
		if end < 0 && all == nil {
			return s.withFallbacks(places)
		} else if end < 0 {
			end = len(places)
		}
		all, places = append(all, s.withFallbacks(places[:end])...), places[end:]
	}
	return all
}

func (s *Spec) withFallbacks(places []int) []*Grant {
	best := s.narrowest(places)
	// What a fallback grant refuses is left to the grants that would apply without it.
	if slices.ContainsFunc(best, func(g *Grant) bool { return g.Details().Fallback }) {
		behind := s.narrowest(slices.DeleteFunc(places, func(place int) bool { return s.Grants[place].Details().Fallback }))
		best = append(best, slices.DeleteFunc(behind, func(g *Grant) bool { return slices.Contains(best, g) })...)
	}
	return best
}

func (s *Spec) narrowest(places []int) []*Grant {
	var best []*Grant
	for _, place := range places {
		grant, order := s.Grants[place], 1
		if len(best) > 0 {
			order = grant.URL.compareSpecificity(best[0].URL)
		}
		if order > 0 {
			best = best[:0]
		}
		if order >= 0 {
			best = append(best, grant)
		}
	}
	// Of grants that tie, one that sends the request is tried before one that answers it.
	slices.SortStableFunc(best, func(a, b *Grant) int { return answers(a) - answers(b) })
	return best
}

func answers(g *Grant) int {
	if g.Details().Answer == nil {
		return 0
	}
	return 1
}
