package permits

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	redirectLifetime = time.Minute
	maxHops          = 5
	maxOpenRedirects = 1024
	// redirectRowBytes is more than a row takes beside its source and Location.
	redirectRowBytes = 512
)

// redirect is an open Location, as one Mission may follow it.
type redirect struct {
	store.Redirect
	source, location mission.URL
	// sources has each link's grant for the request that began the chain, and reads what
	// that grant allows at the Location.
	sources []*mission.Grant
	reads   [][]*mission.Grant
}

// mayFollowTo looks at the root alone, whose follow entries hold those of its descendants.
func (s *Session) mayFollowTo(origin mission.Origin) bool {
	return s.RootSpec().FollowsTo(origin)
}

// findRedirect returns nil unless the location is open, and the Mission and each ancestor
// have a grant for the request that led to it, whose follow covers it.
func findRedirect(s *Session, method string, location mission.URL, now time.Time) (*redirect, error) {
	if !mission.IsReadMethod(method) {
		return nil, nil
	}
	row, err := s.point.store.Redirect(s.row.Family, locationDigest(s.row.Family, location))
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	if left := row.ExpiresAt.Sub(now); err != nil || left <= 0 || left > redirectLifetime+store.ClockSkew {
		return nil, err
	}
	found := &redirect{Redirect: row}
	if found.source, err = mission.ParseURL(row.Source); err != nil {
		return nil, err
	}
	if location, err = unsealLocation(row.Family, location, row.Sealed); err != nil {
		return nil, err
	}
	found.location = location
	for i, l := range s.lineage {
		grants, _ := l.spec.Cover(row.Method, found.source) // a refusal comes with none
		at := slices.IndexFunc(grants, func(g *mission.Grant) bool {
			return g.Following(location) != nil && (i < len(s.lineage)-1 || g.Name == row.Grant)
		})
		if at < 0 {
			return nil, nil
		}
		found.sources, found.reads = append(found.sources, grants[at]), append(found.reads, []*mission.Grant{grants[at].Following(location)})
	}
	return found, nil
}

// notRedirected leaves the path out, since it may be a signed one that has just run out.
func notRedirected(origin mission.Origin) error {
	return mission.Refuse(mission.OutOfAuthority, "%s may only be read at the exact Location of a redirect, for 60 seconds and up to %d redirects deep, "+
		"and not where the request's own path, query or headers could have chosen that Location", origin, maxHops).At("follow")
}

var byteRange = lazy.Regexp(`^bytes=[0-9]{0,13}-[0-9]{0,13}$`)

// followingHeader replaces the headers of a followed request. The agent's own would carry
// its credentials, or any text, to a host that the approver granted for one URL alone.
func followingHeader(asked map[string][]string) map[string][]string {
	header := map[string][]string{"User-Agent": {"egress-pep"}, "Accept": {"*/*"}}
	// Without its condition, a range could be taken from content that has changed.
	if ranges := asked["Range"]; len(ranges) == 1 && byteRange().MatchString(ranges[0]) && asked["If-Range"] == nil {
		header["Range"] = ranges
	} else if slices.ContainsFunc(asked["Accept-Encoding"], func(codings string) bool { return strings.Contains(codings, "gzip") }) {
		header["Accept-Encoding"] = []string{"gzip"}
	}
	return header
}

var ordinaryHeader = lazy.Regexp(`^(Accept(-Encoding)?|Authorization|Cache-Control|Content-.*|If-.*|Range|User-Agent|X-Github-Api-Version)$`)

// withoutExtraHeaders applies to a request whose redirect may be followed. Package clients
// describe a download in headers of their own, which could not be told from steering.
// An API that the approver gave a credential and no profile may need its own headers.
func withoutExtraHeaders(grant *mission.Grant, header map[string][]string) map[string][]string {
	if grant.Follow != nil && (grant.Credential == "" || grant.Details().Path != "") {
		header = maps.Clone(header)
		maps.DeleteFunc(header, func(name string, _ []string) bool { return !ordinaryHeader().MatchString(name) })
	}
	return header
}

// choicesOf returns nil if no redirect of the request can be followed. Further down a chain,
// all that the agent can have passed on is the first request's path.
func choicesOf(e *Evaluation) *mission.Choices {
	switch {
	case e.write || e.rootGrant().Follow == nil:
		return nil
	case e.followed != nil:
		return e.followed.sources[len(e.followed.sources)-1].Choices(e.followed.source, nil, nil, false)
	}
	return e.rootGrant().Choices(e.url, e.action.Header, e.rootParams, e.action.Body.Size > 0 || len(e.action.Trailer) > 0)
}

// Redirected must succeed before a response is passed on. If that is a redirect which the
// grant follows, it opens the Location to the family, on every gateway of the store.
func (p *Permit) Redirected(ctx context.Context, status int, locations []string) error {
	if p.choices == nil || len(locations) != 1 || !slices.Contains([]int{301, 302, 303, 307, 308}, status) {
		return nil
	}
	e, now := p.evaluation, time.Now()
	row := store.Redirect{Family: e.session.row.Family, Method: e.method, Source: e.audience() + e.url.Path(), Grant: p.Grant.Name}
	if e.followed != nil {
		row = e.followed.Redirect
	}
	location, valid := resolveLocation(e.url, locations[0])
	if !valid || row.Hops == maxHops || p.choices.Steer(location) ||
		slices.ContainsFunc(e.grants, func(g *mission.Grant) bool { return g.Following(location) == nil }) {
		return nil
	}
	row.Digest, row.Hops, row.ExpiresAt = locationDigest(row.Family, location), row.Hops+1, now.Add(redirectLifetime)
	row.Sealed = sealLocation(row.Family, location)
	e.session.meter.Logged(redirectRowBytes + len(row.Source) + len(row.Sealed))
	return e.point.store.Write(ctx, func(tx store.Tx) error { return tx.SaveRedirect(row, now, maxOpenRedirects) })
}
