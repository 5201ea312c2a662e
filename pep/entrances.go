package pep

import (
	"cmp"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/egress-pep/egress-pep/dnsguard"
	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/internal/proxy/socks"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// Listeners are the ways into a gateway. Any may be left out.
type Listeners struct {
	// Proxy takes CONNECT, absolute URLs and SOCKS5.
	Proxy net.Listener
	// Transparent listeners take HTTP and TLS alike, routed by Host and SNI.
	Transparent []net.Listener
	DNSOverUDP  *net.UDPConn
	DNSOverTCP  net.Listener
	// Admin answers /healthz and /readyz, and passes other requests to AdminRoutes,
	// if that is set.
	Admin       net.Listener
	AdminRoutes http.Handler

	// Sandbox is a Mission's id. With it, every connection belongs to that
	// Mission, so the listeners must be ones that only its agent can reach.
	// listen.allow_from applies only without it, and never to Admin.
	Sandbox string
	// Advertise is the proxy's address as agents see it. The default is the
	// address that they connected to.
	Advertise string
	// DNSAnswer is what granted names resolve to. The default is the address
	// that was asked.
	DNSAnswer netip.Addr
	// HostRange holds addresses that a Sandbox routes to the gateway, and ListenAt
	// opens a port on one. With them, DNS gives each host of a tcp grant an address
	// of its own, for clients that know no proxy.
	HostRange netip.Prefix
	ListenAt  func(netip.AddrPort) (net.Listener, error)
	// HostPorts listen on a Sandbox's own localhost, for the grants of Options.HostPorts.
	HostPorts []net.Listener
	// DialInside connects to a server in the Sandbox, and fails for a host that is not
	// the sandbox itself. With it, the proxy passes requests for such a server back in.
	DialInside func(host string, port uint16) (net.Conn, error)
}

// Serve serves the listeners in the background, and closes them at Shutdown.
func (g *Gateway) Serve(l Listeners) {
	d := &door{gateway: g, sandbox: l.Sandbox, advertise: l.Advertise, sources: sourceFilter{gateway: g}}
	resolver := &dnsguard.Server{
		Answer: l.DNSAnswer, Admits: d.admits, Logger: g.logger,
		Decide: func(client netip.Addr, name string) *mission.Refusal {
			return g.point.Resolve(permits.Claim{Source: client, Sandbox: l.Sandbox}, name)
		},
	}
	var hosts *hostAddresses
	if l.ListenAt != nil {
		hosts = g.newHostAddresses(l, d)
		resolver.OwnAnswer = hosts.answer
		g.answerLocalNames(resolver, hosts.claim)
	}
	start := func(socket io.Closer, address net.Addr, loop func()) {
		if l.Sandbox == "" {
			g.forbid(accept.AddrPort(address))
		}
		g.closeAtShutdown(socket)
		g.loops.Go(loop)
	}
	acceptOn := func(listener net.Listener, serve func(*clientConn)) {
		start(listener, listener.Addr(), func() {
			accept.Loop(d.guard(listener), g.logger, func(conn net.Conn) { serve(conn.(*clientConn)) })
		})
	}

	if l.Proxy != nil {
		acceptOn(l.Proxy, func(conn *clientConn) {
			conn.dialInside = l.DialInside
			g.serveProxy(conn, hosts)
		})
	}
	for _, listener := range l.HostPorts {
		acceptOn(listener, g.serveHostPort)
	}
	for _, listener := range l.Transparent {
		acceptOn(listener, g.serveTransparent)
	}
	if l.DNSOverUDP != nil {
		start(l.DNSOverUDP, l.DNSOverUDP.LocalAddr(), func() { resolver.ServeUDP(l.DNSOverUDP) })
	}
	if l.DNSOverTCP != nil {
		start(l.DNSOverTCP, l.DNSOverTCP.Addr(), func() { resolver.ServeTCP(d.guard(l.DNSOverTCP)) })
	}
	if l.Admin != nil {
		admin := g.newAdminServer(l.AdminRoutes)
		start(admin, l.Admin.Addr(), func() { _ = admin.Serve(l.Admin) }) // ends only when closed
	}
}

// firstByte starts the time that a client has for its head or handshake.
func (g *Gateway) firstByte(conn *clientConn) (byte, error) {
	defer g.closeAtShutdown(conn)()
	_ = conn.SetReadDeadline(time.Now().Add(headerWait)) // a failure shows in the read
	return conn.peek()
}

// serveProxy tells SOCKS from HTTP, in which no request starts with a control character.
func (g *Gateway) serveProxy(conn *clientConn, hosts *hostAddresses) {
	conn.advertise = cmp.Or(conn.advertise, conn.LocalAddr().String())
	switch first, err := g.firstByte(conn); {
	case err != nil:
		_ = conn.Close()
	case first == socks.Version5, first == socks.Version4:
		g.serveSOCKS(conn, first, hosts)
	default:
		conn.explicit = true
		conn.expectHead()
		g.arrivals.deliver(conn)
	}
}

// serveTransparent charges the handshake as a proxy's CONNECT would be.
func (g *Gateway) serveTransparent(conn *clientConn) {
	if err := g.shareAt(conn).Pace(g.closing); err != nil {
		g.drop(conn.Conn, conn.claim, err)
		_ = conn.Close()
		return
	}
	g.intercept(conn)
}

const tlsHandshakeRecord = 0x16

// intercept hands a connection to the server, as TLS if it starts that way.
// It passes nothing through unread.
func (g *Gateway) intercept(conn *clientConn) {
	conn.expectHead()
	switch first, err := g.firstByte(conn); {
	case err != nil:
		_ = conn.Close()
	case first == tlsHandshakeRecord:
		g.arrivals.deliver(tls.Server(conn, g.interceptor))
	default:
		g.arrivals.deliver(conn)
	}
}

// certificate answers for any well-formed name, granted or not, so that a refusal
// reaches the client as a response that it can read.
func (g *Gateway) certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	conn := hello.Conn.(*clientConn)
	host := cmp.Or(conn.tunnel.Host, conn.believedAt, mission.Host(accept.AddrPort(conn.LocalAddr()).Addr().String()))
	if hello.ServerName != "" {
		var err error
		if host, err = mission.ParseHost(hello.ServerName); err != nil {
			return nil, err
		}
	}
	ca := g.settings().ca
	if !ca.HasLeaf(host) {
		if err := g.shareAt(conn).Certificate(hello.Context()); err != nil {
			g.drop(conn.Conn, conn.claim, err)
			return nil, err
		}
	}
	return ca.Leaf(host)
}
