package inspect

import (
	"maps"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/mission"
)

// headers drops the headers that the root's grant does not forward, and judges the rest.
type headers struct{ requestOnly }

func (headers) Name() string { return "headers" }

func (headers) Reads(*mission.Grant) Part { return RequestHead }

func (headers) Request(r *Request) error {
	if r.Root {
		r.Header, r.Trailer = r.Grant.ForwardedHeaders(withoutSteering(r.Grant, r.Header)), r.Grant.ForwardedHeaders(r.Trailer)
	}
	return r.Grant.CheckHeaders(r.Header, r.Trailer, r.IsWrite())
}

var downloadHeader = lazy.Regexp(`^(Accept(-Encoding)?|Authorization|Cache-Control|Content-.*|If-.*|Range|User-Agent|X-Github-Api-Version)$`)

// withoutSteering applies to a request whose redirect may be followed. Package clients
// describe a download in headers of their own, which could not be told from steering.
// An API that the approver gave a credential and no profile may need its own headers.
func withoutSteering(grant *mission.Grant, header map[string][]string) map[string][]string {
	if grant.Follow != nil && (grant.Credential == "" || grant.Details().Path != "") {
		header = maps.Clone(header)
		maps.DeleteFunc(header, func(name string, _ []string) bool {
			return !downloadHeader().MatchString(name) && !grant.Headers.Lists(name)
		})
	}
	return header
}
