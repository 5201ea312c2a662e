package inspect

import (
	"bytes"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// lfsLifetime is longer than a redirect's, because a batch's transfers wait for each other.
	lfsLifetime      = 15 * time.Minute
	maxLFSBatchBytes = 1 << 20
)

// lfs allows exactly the transfers that the answer to a Git LFS batch request names.
type lfs struct{}

func (lfs) Name() string { return "Git LFS" }

func (lfs) Reads(g *mission.Grant) Part {
	return when(g.Details().LFSAction, RequestHead) | when(g.Details().LFSBatch, ResponseBody)
}

func (lfs) Request(r *Request) error {
	// Transfers are opened under the name of the root's grant.
	if !r.Root {
		return nil
	}
	named, err := r.Facts.Location(lfsDigest(r.Facts.Family(), r.Grant.Name, r.Method, r.URL, r.Header))
	if err == nil && named == nil {
		return mission.Refuse(mission.OutOfAuthority, "%s only takes the exact requests that a Git LFS batch answer named in the last 15 minutes", r.URL.Origin).At("lfs")
	}
	return err
}

func (lfs) Response(r *Response) error {
	if !r.To.Root().Details().LFSBatch || r.StatusCode != http.StatusOK {
		return nil
	}
	counted, _ := r.Gateway.CountMemory(r.Body)
	// A longer answer is cut, and so does not parse.
	answer, err := io.ReadAll(io.LimitReader(counted, maxLFSBatchBytes))
	if err != nil {
		return mission.Refuse(mission.ChannelFailure, "the upstream broke off in mid-response")
	}
	r.Body = readCloser{io.MultiReader(bytes.NewReader(answer), r.Body), r.Body}
	actions, err := wire.LFSActions(answer)
	if err != nil {
		return mission.Refuse(mission.ChannelFailure, "%v", err)
	}
	var locations []Location
	for _, action := range actions {
		// No request can have a URL that does not parse.
		if target, err := mission.ParseURL(action.URL); err == nil {
			location := r.To.source()
			location.Digest = lfsDigest(location.Family, location.Grant, action.Method, target, action.Header)
			locations = append(locations, location)
		}
	}
	return r.Gateway.OpenLocations(locations, lfsLifetime)
}

func lfsDigest(family, grant, method string, target mission.URL, header map[string][]string) string {
	return digest.Printf("%s lfs %q %s %s %q", family, grant, method, target, SignedLFSHeaders(header))
}

// SignedLFSHeaders returns the headers that sign a transfer or direct the storage, which must be as the
// batch answer gave them. An upload's URL has no signature, so with another Authorization it would be
// somebody else's request.
func SignedLFSHeaders(header map[string][]string) map[string][]string {
	signed := maps.Clone(header)
	maps.DeleteFunc(signed, func(name string, _ []string) bool {
		return name != "Authorization" && !strings.HasPrefix(name, "X-Amz-")
	})
	return signed
}
