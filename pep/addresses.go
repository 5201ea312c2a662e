package pep

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// hostAddresses gives each host of a sandbox's tcp grants an address of its own.
// An opaque connection has no Host or SNI, so only its address tells whom it is for.
//
// Ports are opened as a name is resolved, from the Mission as it then is. So an
// answer is never ahead of its listeners, even just after a replacement.
type hostAddresses struct {
	gateway *Gateway
	claim   permits.Claim
	within  netip.Prefix
	listen  func(netip.AddrPort) (net.Listener, error)
	door    *door

	// mu guards the rest. An address is never given to a second host.
	mu     sync.Mutex
	last   netip.Addr
	byHost map[mission.Host]netip.Addr
	open   map[netip.AddrPort]bool
}

func (g *Gateway) newHostAddresses(l Listeners, d *door) *hostAddresses {
	return &hostAddresses{
		gateway: g, claim: permits.Claim{Sandbox: l.Sandbox}, within: l.HostRange, listen: l.ListenAt, door: d,
		last: l.HostRange.Masked().Addr(), byHost: map[mission.Host]netip.Addr{}, open: map[netip.AddrPort]bool{},
	}
}

// answer returns a granted name's own address, or zero if it needs none.
func (h *hostAddresses) answer(name string) (netip.Addr, error) {
	host, err := mission.ParseHost(name)
	if err != nil {
		return netip.Addr{}, err
	}
	session, err := h.gateway.sessionOf(h.claim)
	if err != nil {
		return netip.Addr{}, err
	}
	tcp, web := session.Spec().Ports(host)
	if len(tcp) == 0 {
		return netip.Addr{}, nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.byHost[host].IsValid() {
		if !h.within.Contains(h.last.Next()) {
			return netip.Addr{}, errors.New("the sandbox has no address left for another tcp:// host; start a new one")
		}
		h.last = h.last.Next()
		h.byHost[host] = h.last
	}
	for _, port := range slices.Concat(tcp, web) {
		// With the port taken, the name would lead to the command's own server.
		if err := h.serve(host, port); err != nil {
			return netip.Addr{}, fmt.Errorf("%w; a server inside that uses this port must bind 127.0.0.1, not every address", err)
		}
	}
	return h.byHost[host], nil
}

// nameOf turns an address that answer gave out back into its host, for a SOCKS client
// that resolves names itself. Any other host comes back as it is, also when h is nil.
func (h *hostAddresses) nameOf(host mission.Host) mission.Host {
	addr, isAddr := host.Addr()
	if h == nil || !isAddr {
		return host
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, own := range h.byHost {
		if own == addr {
			return name
		}
	}
	return host
}

func (h *hostAddresses) serve(host mission.Host, port uint16) error {
	g, at := h.gateway, netip.AddrPortFrom(h.byHost[host], port)
	if h.open[at] {
		return nil
	}
	listener, err := h.listen(at)
	if err != nil {
		return err
	}
	h.open[at] = true
	g.closeAtShutdown(listener)
	to := mission.Origin{Host: host, Port: port}
	go accept.Loop(h.door.guard(listener), g.logger.With(zap.Stringer("host", host)), func(seated net.Conn) {
		if conn := seated.(*clientConn); g.isWeb(h.claim, to) {
			g.serveTransparent(conn)
		} else {
			g.serveTCP(conn, to)
		}
	})
	return nil
}

// isWeb is asked for each connection, since a replacement can change a port's kind.
// A port that is no longer granted is left to serveTCP, which records the refusal.
func (g *Gateway) isWeb(claim permits.Claim, to mission.Origin) bool {
	// A Mission that is not active still has its grants, and an HTTP client is owed the reason.
	session, _ := g.sessionOf(claim)
	return session != nil && !grantsTCP(session, to) && session.Spec().Reaches(to.Host, to.Port)
}

// sessionOf records nothing. Beside an error, it returns the session of a Mission
// that is not active.
func (g *Gateway) sessionOf(claim permits.Claim) (*permits.Session, error) {
	return g.point.Evaluate("").Identify(claim, mission.URL{})
}
