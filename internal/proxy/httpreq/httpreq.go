// Package httpreq reads an HTTP request into the one form that is both judged and sent, and
// refuses what servers could read in two ways.
package httpreq

import (
	"maps"
	"net/http"
	"net/url"
	"strconv"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/mission"
)

// PermitHeader carries a presented permit. DecisionHeader tells an upstream which permit of an
// external PDP a request has.
const (
	PermitHeader   = "Mission-Permit"
	DecisionHeader = "Mission-Decision"
)

// MaxHeaderBytes bounds a request's URL and headers, and MaxHeaderFields their number, since a
// short field takes far more memory than its bytes.
const (
	MaxHeaderBytes  = 64 << 10
	MaxHeaderFields = 500
)

// BadRequest is the refusal of a request that is malformed.
func BadRequest(format string, args ...any) *mission.Refusal {
	return mission.Refuse(mission.PolicyDenied, format, args...).WithStatus(http.StatusBadRequest)
}

// CheckFieldCount applies MaxHeaderFields. It is for every request, even one that Read never sees.
func CheckFieldCount(r *http.Request) error {
	if len(r.Header) > MaxHeaderFields {
		return BadRequest("the request has more than %d headers", MaxHeaderFields).WithStatus(http.StatusRequestHeaderFieldsTooLarge)
	}
	return nil
}

// MatchFunc finds the grants for the request's target.
type MatchFunc func(method string) (*decide.Coverage, error)

// Read reads a request whose target is known. A request that no grant covers is refused before
// its body is asked for. readBody is told whether the body will have to be parsed.
func Read(r *http.Request, target mission.URL, match MatchFunc, readBody func(ruled bool) (inspect.Body, error)) (input pipeline.Input, head Head, err error) {
	if head, err = readHead(withoutUpgradeOffer(r), target); err != nil {
		return input, head, err
	}
	coverage, err := match(head.method)
	if err != nil {
		return input, head, err
	}
	input.Method, input.URL, input.Header, input.Permit = head.method, target, head.header, head.presented
	// The whole body is read before anything is decided, so that the bytes which are judged are
	// the bytes which are sent.
	if input.Body, err = readBody(coverage.Ruled); err == nil {
		input.Trailer, err = readTrailer(r)
	}
	return input, head, err
}

// Outbound returns the request to send for a message that came with this head. It has no body yet.
func (h *Head) Outbound(m *inspect.Message) *http.Request {
	path, _ := url.PathUnescape(m.URL.Path()) // it decoded when it was parsed
	out := &http.Request{
		Method: m.Method,
		URL:    &url.URL{Scheme: m.URL.Scheme, Host: hostPort(m.URL.Origin), Path: path, RawPath: m.URL.Path(), RawQuery: m.URL.Query},
		Host:   h.authority,
		// An empty User-Agent keeps net/http from adding its own.
		Header:        http.Header{"User-Agent": {""}},
		ContentLength: m.Body.Size,
	}
	maps.Copy(out.Header, m.Header)
	if h.acceptsTrailers {
		out.Header.Set("Te", "trailers")
	}
	if m.Method == mission.MethodWebSocket {
		h.askToUpgrade(out)
	}
	if len(m.Trailer) > 0 {
		out.Trailer, out.ContentLength = m.Trailer, -1
	}
	return out
}

func hostPort(origin mission.Origin) string {
	return origin.Host.String() + ":" + strconv.Itoa(int(origin.Port))
}
