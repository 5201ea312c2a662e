package pep

import (
	"net"
	"net/http"
	"net/netip"
	"slices"

	"github.com/egress-pep/egress-pep/internal/proxy/frontend"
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
	if l.Sandbox == "" {
		for _, listener := range slices.Concat([]net.Listener{l.Proxy, l.DNSOverTCP, l.Admin}, l.Transparent, l.HostPorts) {
			if listener != nil {
				g.config.forbid(listener.Addr())
			}
		}
		if l.DNSOverUDP != nil {
			g.config.forbid(l.DNSOverUDP.LocalAddr())
		}
	}
	entrance := g.server.Open(&frontend.Entrance{
		Sandbox: l.Sandbox, Advertise: l.Advertise, DNSAnswer: l.DNSAnswer, HostRange: l.HostRange, ListenAt: l.ListenAt, DialInside: l.DialInside,
	})
	if l.Proxy != nil {
		entrance.ServeProxy(l.Proxy)
	}
	for _, listener := range l.HostPorts {
		entrance.ServeHostPort(listener)
	}
	for _, listener := range l.Transparent {
		entrance.ServeTransparent(listener)
	}
	entrance.ServeDNS(l.DNSOverUDP, l.DNSOverTCP)
	if l.Admin != nil {
		g.admin.serve(l.Admin, adminRoutes(g.Ready, l.AdminRoutes), g.config.options.Logger)
	}
}

// Publish joins each connection of the listener to one that dial makes into a
// Mission's sandbox, while that Mission or its successor is active. What passes is
// not judged, charged or recorded. The listener is closed at Shutdown.
func (g *Gateway) Publish(missionID string, listener net.Listener, dial func() (net.Conn, error)) {
	// No grant may lead back in, where the agent would be its own upstream.
	g.config.forbid(listener.Addr())
	g.server.Publish(missionID, listener, dial)
}
