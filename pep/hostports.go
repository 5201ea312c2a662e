package pep

import (
	"context"
	"net"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/internal/base/ownport"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// hostPortName returns the name under which the root Mission grants a port of the host's
// localhost, for any of the three spellings. It returns "" for any other destination.
func hostPortName(session *permits.Session, to mission.Origin) (name mission.Host) {
	if session == nil || !to.Host.IsLocalhost() {
		return ""
	}
	for _, granted := range slices.Backward(session.RootSpec().LocalOrigins()) {
		if granted.Port == to.Port && name != to.Host {
			name = granted.Host
		}
	}
	return name
}

// asGranted spells localhost as its grant does, so that one name is judged, recorded and sent.
func (g *Gateway) asGranted(claim permits.Claim, to mission.Origin) mission.Origin {
	if g != nil && g.options.HostPorts && to.Host.IsLocalhost() {
		session, _ := g.sessionOf(claim) // the request is refused for that in its turn
		if name := hostPortName(session, to); name != "" {
			to.Host = name
		}
	}
	return to
}

// serveHostPort takes a connection to the sandbox's own localhost, on a port that is granted.
func (g *Gateway) serveHostPort(conn *clientConn) {
	to := g.asGranted(conn.claim, mission.Origin{Host: "localhost", Port: accept.AddrPort(conn.LocalAddr()).Port()})
	if g.isWeb(conn.claim, to) {
		g.serveTransparent(conn)
	} else {
		g.serveTCP(conn, to)
	}
}

// connect picks the dialer's way. exactHost says that the request passed under a grant
// of the root Mission for this very host, and so not under a wildcard or a redirect.
func (s *settings) connect(ctx context.Context, session *permits.Session, to mission.Origin, exactHost bool) (net.Conn, error) {
	_, pinned := s.config.Upstream.Pins[to.Host]
	if !s.options.HostPorts || !exactHost || pinned || hostPortName(session, to) != to.Host {
		return s.dialer.Dial(ctx, to.Host, to.Port, exactHost)
	}
	return s.dialer.DialLocalhost(ctx, to.Host, to.Port, func(port uint16) bool { return ownport.IsReserved(s.options.StateDir, port) })
}
