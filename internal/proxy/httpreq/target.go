package httpreq

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

// Via is how a request reached the gateway.
type Via struct {
	// Explicit is set on the proxy port, outside any tunnel.
	Explicit bool
	// Tunnel is the CONNECT or SOCKS target, if there was one. Its scheme means nothing. For a
	// SOCKS target that is an address, it has the port alone.
	Tunnel mission.Origin
}

// ProxyToken returns the proxy password. Credentials in any other form give a
// token that matches no Mission.
func ProxyToken(r *http.Request) string {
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

// ReadTarget returns the one destination that the tunnel, the SNI and the
// request all name. Beside an error it returns as much as is known, for the record.
func ReadTarget(r *http.Request, conn Via) (mission.URL, error) {
	scheme, rest := "http", r.RequestURI
	if r.TLS != nil {
		scheme = "https"
	}
	switch {
	case r.RequestURI == "*":
		return mission.URL{}, BadRequest("the target * is about a whole server, which no grant covers, so ask about a path")
	case conn.Explicit && r.ProtoMajor == 2:
		return mission.URL{}, BadRequest("the proxy port takes HTTP/2 only inside a tunnel, so send CONNECT over HTTP/1.1 first")
	case r.Method == http.MethodConnect && (!conn.Explicit || r.URL.Port() == "" || r.RequestURI != r.URL.Host):
		return mission.URL{}, BadRequest("CONNECT takes host:port, on the proxy port only")
	case r.Method == http.MethodConnect:
		scheme, rest = "https", ""
	case r.URL.IsAbs():
		// net/http has replaced Host with the URL's, as RFC 9112 asks.
		if r.URL.User != nil || r.URL.Opaque != "" || r.URL.Host == "" || (!conn.Explicit && r.URL.Scheme != scheme) {
			return mission.URL{}, BadRequest("the absolute URL holds a user name, lacks a host, or has another scheme than its connection")
		}
		scheme, rest = r.URL.Scheme, afterAuthority(r.RequestURI)
	case conn.Explicit:
		return mission.URL{}, BadRequest("this is a proxy port, so send CONNECT or an absolute URL")
	}
	authority, err := authorityOf(r, conn)
	if err != nil {
		return mission.URL{}, err
	}
	origin, err := mission.ParseOrigin(scheme, authority)
	if err != nil {
		return mission.URL{}, BadRequest("%s", err)
	}
	target, err := origin.Resolve(dropSingleDots(rest))
	if err != nil {
		return mission.URL{Origin: origin}, BadRequest("%s", err)
	}
	return target, namesAgree(r, conn, origin)
}

// authorityOf lets the connection name the host of a request that has none, as HTTP/1.0 allows.
func authorityOf(r *http.Request, conn Via) (string, error) {
	switch {
	case r.Host != "":
		return r.Host, nil
	case conn.Tunnel.Host != "":
		return hostPort(conn.Tunnel), nil
	case r.TLS != nil && r.TLS.ServerName != "":
		return r.TLS.ServerName, nil
	}
	return "", BadRequest("the request names no host, so send a Host header")
}

// dropSingleDots removes the plain "." segments that apt writes for a flat repository. The result
// is both judged and sent. Every other dot segment stays, for Resolve to refuse.
func dropSingleDots(target string) string {
	path, _, _ := strings.Cut(target, "?")
	if !strings.HasPrefix(path, "/") || !strings.Contains(path, "/.") {
		return target
	}
	segments := strings.Split(path, "/")
	if last := len(segments) - 1; segments[last] == "." {
		segments[last] = ""
	}
	segments = slices.DeleteFunc(segments, func(segment string) bool { return segment == "." })
	return strings.Join(segments, "/") + target[len(path):]
}

func afterAuthority(absolute string) string {
	_, rest, _ := strings.Cut(absolute, "://")
	if end := strings.IndexAny(rest, "/?#"); end >= 0 {
		return rest[end:]
	}
	return ""
}

func namesAgree(r *http.Request, conn Via, origin mission.Origin) error {
	if tunnel := conn.Tunnel; tunnel.Host != "" && (tunnel.Host != origin.Host || tunnel.Port != origin.Port) {
		return mission.Refuse(mission.OutOfAuthority, "the request is for %s:%d, in a tunnel to %s:%d", origin.Host, origin.Port, tunnel.Host, tunnel.Port)
	}
	if port := conn.Tunnel.Port; port != 0 && port != origin.Port {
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
