package pep

import (
	"encoding/base64"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

const permitHeader = "Mission-Permit"

func badRequest(format string, args ...any) *mission.Refusal {
	return mission.Refuse(mission.PolicyDenied, format, args...).WithStatus(http.StatusBadRequest)
}

// proxyToken returns the proxy password. Credentials in any other form give a
// token that matches no Mission.
func proxyToken(r *http.Request) string {
	values := r.Header["Proxy-Authorization"]
	if len(values) == 0 {
		return ""
	}
	scheme, encoded, _ := strings.Cut(values[0], " ")
	decoded, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded))
	_, password, _ := strings.Cut(string(decoded), ":")
	if len(values) > 1 || !strings.EqualFold(scheme, "Basic") || err != nil {
		return "malformed"
	}
	return password
}

// readTarget returns the one destination that the tunnel, the SNI and the
// request all name. Beside an error it returns as much as is known, for the record.
func readTarget(r *http.Request, conn *clientConn) (mission.URL, error) {
	scheme, rest := "http", r.RequestURI
	if r.TLS != nil {
		scheme = "https"
	}
	switch {
	case r.Method == http.MethodConnect && (!conn.explicit || r.URL.Port() == "" || r.RequestURI != r.URL.Host):
		return mission.URL{}, badRequest("CONNECT takes host:port, on the proxy port only")
	case r.Method == http.MethodConnect:
		scheme, rest = "https", ""
	case r.URL.IsAbs():
		// net/http has replaced Host with the URL's, as RFC 9112 asks.
		if r.URL.User != nil || r.URL.Opaque != "" || r.URL.Host == "" || (!conn.explicit && r.URL.Scheme != scheme) {
			return mission.URL{}, badRequest("the absolute URL holds a user name, lacks a host, or has another scheme than its connection")
		}
		scheme, rest = r.URL.Scheme, afterAuthority(r.RequestURI)
	case conn.explicit:
		return mission.URL{}, badRequest("this is a proxy port, so send CONNECT or an absolute URL")
	}
	origin, err := mission.ParseOrigin(scheme, r.Host)
	if err != nil {
		return mission.URL{}, badRequest("%s", err)
	}
	target, err := origin.Resolve(rest)
	if err != nil {
		return mission.URL{Origin: origin}, badRequest("%s", err)
	}
	return target, namesAgree(r, conn, origin)
}

func afterAuthority(absolute string) string {
	_, rest, _ := strings.Cut(absolute, "://")
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		return rest[end:]
	}
	return ""
}

func namesAgree(r *http.Request, conn *clientConn, origin mission.Origin) error {
	if tunnel := conn.tunnel; tunnel.Host != "" && (tunnel.Host != origin.Host || tunnel.Port != origin.Port) {
		return mission.Refuse(mission.OutOfAuthority, "the request is for %s:%d, in a tunnel to %s:%d", origin.Host, origin.Port, tunnel.Host, tunnel.Port)
	}
	if port := conn.tunnel.Port; port != 0 && port != origin.Port {
		return mission.Refuse(mission.OutOfAuthority, "the request is for %s:%d, in a tunnel to port %d", origin.Host, origin.Port, port)
	}
	if r.TLS == nil || r.TLS.ServerName == "" || r.TLS.ServerName == string(origin.Host) {
		return nil
	}
	if named, err := mission.ParseHost(r.TLS.ServerName); err != nil || named != origin.Host {
		return mission.Refuse(mission.OutOfAuthority, "the request is for %s, on a TLS connection to %s", origin.Host, safetext.Short(r.TLS.ServerName))
	}
	return nil
}

// head is a request's method and end-to-end headers, with what its hop-by-hop
// headers asked for.
type head struct {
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

func readHead(r *http.Request, target mission.URL) (h head, err error) {
	if err := checkFields(r.Header, len(r.RequestURI)); err != nil {
		return h, err
	}
	if !utf8.ValidString(target.Query) || overridesMethod(target.Query) {
		return h, badRequest("the query is not UTF-8, or overrides the method with _method")
	}
	if len(r.Header[permitHeader]) > 1 || r.Method == mission.MethodWebSocket {
		return h, badRequest("the request has two permits, or WEBSOCKET as its method")
	}
	h = head{
		method: r.Method, header: r.Header.Clone(), presented: r.Header.Get(permitHeader), authority: target.Authority(),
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
	"X-Original-Url", "X-Original-Uri", "X-Rewrite-Url", "X-Forwarded-Uri",
	"X-Forwarded-Host", "X-Original-Host", "X-Http-Host-Override",
}

func checkFields(fields http.Header, size int) error {
	for name, values := range fields {
		// CGI and its heirs read "_" and "." as "-".
		alias := name
		if strings.ContainsAny(name, "_.") {
			alias = http.CanonicalHeaderKey(strings.NewReplacer("_", "-", ".", "-").Replace(name))
		}
		if slices.Contains(overrides, alias) || (alias != name && strings.HasPrefix(alias, "Content-")) {
			return badRequest("the header %s could make the upstream read another request than the one that is judged", safetext.Quote(name))
		}
		for _, value := range values {
			if size += len(name) + len(value) + len(": \r\n"); !utf8.ValidString(value) {
				return badRequest("the header %s is not UTF-8", safetext.Quote(name))
			}
		}
	}
	if size > maxHeaderBytes {
		return badRequest("the URL and headers are larger than 64 KiB").WithStatus(http.StatusRequestHeaderFieldsTooLarge)
	}
	return nil
}

func overridesMethod(query string) bool {
	for pair := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == ';' }) {
		name, _, _ := strings.Cut(pair, "=")
		if name, _ = url.QueryUnescape(name); strings.EqualFold(name, "_method") || strings.EqualFold(name, ".method") {
			return true
		}
	}
	return false
}

var hopByHop = []string{
	"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authenticate", "Proxy-Authorization",
	"Te", "Trailer", "Transfer-Encoding", "Upgrade",
}

func dropHopByHop(fields http.Header) {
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
	dropHopByHop(fields)
	for _, name := range []string{permitHeader, decisionHeader, "Host", "Content-Length", "Expect", "Http2-Settings", webSocketKeyHeader, webSocketVersionHeader} {
		delete(fields, name)
	}
}
