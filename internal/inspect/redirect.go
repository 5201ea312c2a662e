package inspect

import (
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/mission"
)

// These bound the redirects that a grant's follow key allows.
const (
	RedirectLifetime = time.Minute
	MaxRedirectHops  = 5
)

// Followed is an open Location, as one Mission may follow it.
type Followed struct {
	Location
	// From began the chain of redirects, and To is the Location as the service spelled it.
	From, To mission.URL
	// Sources has the grant for From under the Mission, and under each ancestor.
	Sources []*mission.Grant
}

// redirects opens the Location of a redirect that the grant follows.
type redirects struct{ responseOnly }

func (redirects) Name() string { return "redirects" }

func (redirects) Reads(g *mission.Grant) Part { return when(g.Follow != nil, ResponseHead) }

func (redirects) Response(r *Response) error {
	values := r.Header["Location"]
	if r.To.Choices == nil || len(values) != 1 || !slices.Contains([]int{301, 302, 303, 307, 308}, r.StatusCode) {
		return nil
	}
	opened := r.To.source()
	if r.To.Followed != nil {
		opened = r.To.Followed.Location
	}
	target, valid := resolveLocation(r.To.Request.URL, values[0])
	if !valid || opened.Hops == MaxRedirectHops || r.To.Choices.Steer(target) ||
		slices.ContainsFunc(r.To.Grants, func(g *mission.Grant) bool { return g.Following(target) == nil }) {
		return nil
	}
	opened.Digest, opened.Sealed, opened.Hops = LocationDigest(opened.Family, target), sealLocation(opened.Family, target), opened.Hops+1
	return r.Gateway.OpenLocations([]Location{opened}, RedirectLifetime)
}

var byteRange = lazy.Regexp(`^bytes=[0-9]{0,13}-[0-9]{0,13}$`)

// FollowingHeader replaces the headers of a followed request. The agent's own would carry
// its credentials, or any text, to a host that the approver granted for one URL alone.
func FollowingHeader(asked map[string][]string) map[string][]string {
	header := map[string][]string{"User-Agent": {"egress-pep"}, "Accept": {"*/*"}}
	// Without its condition, a range could be taken from content that has changed.
	if ranges := asked["Range"]; len(ranges) == 1 && byteRange().MatchString(ranges[0]) && asked["If-Range"] == nil {
		header["Range"] = ranges
	} else if slices.ContainsFunc(asked["Accept-Encoding"], func(codings string) bool { return strings.Contains(codings, "gzip") }) {
		header["Accept-Encoding"] = []string{"gzip"}
	}
	return header
}
