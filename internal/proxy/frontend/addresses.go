package frontend

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

// hostAddresses gives each host of a sandbox's tcp grants an address of its own.
// An opaque connection has no Host or SNI, so only its address tells whom it is for.
//
// Ports are opened as a name is resolved, from the Mission as it then is. So an
// answer is never ahead of its listeners, even just after a replacement.
type hostAddresses struct {
	entrance *Entrance

	// mu guards the rest. An address is never given to a second host.
	mu     sync.Mutex
	last   netip.Addr
	byHost map[mission.Host]netip.Addr
	open   map[netip.AddrPort]bool
}

func newHostAddresses(e *Entrance) *hostAddresses {
	return &hostAddresses{entrance: e, last: e.HostRange.Masked().Addr(), byHost: map[mission.Host]netip.Addr{}, open: map[netip.AddrPort]bool{}}
}

func (h *hostAddresses) session() (*lease.Session, error) {
	return h.entrance.server.Pipeline.Session(lease.Claim{Sandbox: h.entrance.Sandbox})
}

// isLoopback reports a name under localhost, which resolves to loopback (RFC 6761) unless the
// approver named it. It is false when h is nil.
func (h *hostAddresses) isLoopback(name string) bool {
	if h == nil {
		return false
	}
	host, err := mission.ParseHost(name)
	if err != nil || !strings.HasSuffix("."+string(host), ".localhost") {
		return false
	}
	session, _ := h.session() // a Mission that is not active still has its grants
	return host == "localhost" || session != nil && !session.Missions().Root().Spec.Names(host)
}

// answer returns a granted name's own address, or zero if it needs none.
func (h *hostAddresses) answer(name string) (netip.Addr, error) {
	if h.isLoopback(name) {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
	}
	host, err := mission.ParseHost(name)
	if err != nil {
		return netip.Addr{}, err
	}
	session, err := h.session()
	if err != nil {
		return netip.Addr{}, err
	}
	tcp, web := session.Missions().Own().Spec.Ports(host)
	if len(tcp) == 0 {
		return netip.Addr{}, nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.byHost[host].IsValid() {
		if !h.entrance.HostRange.Contains(h.last.Next()) {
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
	e, at := h.entrance, netip.AddrPortFrom(h.byHost[host], port)
	if h.open[at] {
		return nil
	}
	listener, err := e.ListenAt(at)
	if err != nil {
		return err
	}
	h.open[at] = true
	go e.acceptLoop(listener, func(conn *clientConn) { e.servePort(conn, mission.Origin{Host: host, Port: port}) })
	return nil
}
