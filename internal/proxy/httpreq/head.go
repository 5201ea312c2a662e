package httpreq

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/mission"
)

// Head is a request's method and end-to-end headers, with what its hop-by-hop headers asked for.
type Head struct {
	// method is WEBSOCKET for a handshake.
	method    string
	header    http.Header
	presented string
	// authority is the Host to send. It has the port if the client wrote it,
	// since signatures cover the header.
	authority       string
	acceptsTrailers bool
	webSocketKey    string
}

func readHead(r *http.Request, target mission.URL) (h Head, err error) {
	if err := checkFields(r.Header, len(r.RequestURI)); err != nil {
		return h, err
	}
	if !utf8.ValidString(target.Query) {
		return h, BadRequest("the query is not UTF-8; percent-encode it")
	}
	if overridesMethod(target.Query) {
		return h, BadRequest("the query overrides the method, with _method or the like; leave that out, and use the method itself")
	}
	if len(r.Header[PermitHeader]) > 1 || r.Method == mission.MethodWebSocket {
		return h, BadRequest("the request has two permits, or WEBSOCKET as its method")
	}
	h = Head{
		method: r.Method, header: r.Header.Clone(), presented: r.Header.Get(PermitHeader), authority: target.Authority(),
		acceptsTrailers: httpguts.HeaderValuesContainsToken(r.Header["Te"], "trailers"),
	}
	if (&url.URL{Host: r.Host}).Port() != "" {
		h.authority = hostPort(target.Origin)
	}
	if len(r.Header["Upgrade"]) > 0 {
		h.method = mission.MethodWebSocket
		if h.webSocketKey, err = readHandshake(r); err != nil {
			return h, err
		}
	}
	dropOurHop(h.header)
	return h, nil
}

func readTrailer(r *http.Request) (http.Header, error) {
	trailer := r.Trailer.Clone()
	for name, values := range trailer {
		if len(values) == 0 || !httpguts.ValidTrailerHeader(name) {
			delete(trailer, name)
		}
	}
	dropOurHop(trailer)
	return trailer, checkFields(trailer, 0)
}

// overrides make some servers act on another method, path or host than the one
// that was judged.
var overrides = []string{
	"X-Http-Method-Override", "X-Http-Method", "X-Method-Override", "X-Original-Method", "X-Forwarded-Method",
	"X-Original-Url", "X-Original-Uri", "X-Rewrite-Url", "X-Forwarded-Uri", "X-Forwarded-Path", "X-Forwarded-Prefix", "X-Envoy-Original-Path",
	"X-Forwarded-Host", "X-Forwarded-Server", "X-Original-Host", "X-Http-Host-Override", "X-Host",
}

// HeadTooLarge is the refusal of a head beyond MaxHeaderBytes.
func HeadTooLarge() *mission.Refusal {
	return BadRequest("the URL and headers are larger than 64 KiB").WithStatus(http.StatusRequestHeaderFieldsTooLarge)
}

func checkFields(fields http.Header, size int) error {
	for name, values := range fields {
		// CGI and its heirs read "_" and "." as "-".
		alias := name
		if strings.ContainsAny(name, "_.") {
			alias = http.CanonicalHeaderKey(strings.NewReplacer("_", "-", ".", "-").Replace(name))
		}
		forwardsHost := alias == "Forwarded" && strings.Contains(strings.ToLower(strings.Join(values, ",")), "host")
		if forwardsHost || slices.Contains(overrides, alias) || (alias != name && strings.HasPrefix(alias, "Content-")) {
			return BadRequest("the header %s could make the upstream read another request than the one that is judged; leave it out", safetext.Quote(name))
		}
		for _, value := range values {
			if size += len(name) + len(value) + len(": \r\n"); !utf8.ValidString(value) {
				return BadRequest("the header %s is not UTF-8", safetext.Quote(name))
			}
		}
	}
	if size > MaxHeaderBytes {
		return HeadTooLarge()
	}
	return nil
}

func overridesMethod(query string) bool {
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == ';' }) {
		if params.OverridesMethod(params.PairName(pair)) {
			return true
		}
	}
	return false
}

var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
	"Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

// DropHopByHop removes the fields that are about one connection alone.
func DropHopByHop(fields http.Header) {
	for _, listed := range fields["Connection"] {
		for name := range strings.SplitSeq(listed, ",") {
			fields.Del(strings.TrimSpace(name))
		}
	}
	for _, name := range hopByHop {
		delete(fields, name)
	}
}

// dropOurHop also drops what the gateway answers, or writes afresh.
func dropOurHop(fields http.Header) {
	DropHopByHop(fields)
	for _, name := range []string{PermitHeader, DecisionHeader, "Host", "Content-Length", "Expect", "Http2-Settings", webSocketKeyHeader, webSocketVersionHeader} {
		delete(fields, name)
	}
}
