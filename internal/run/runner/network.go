package runner

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
)

const dnsPort = 53

// box is a sandbox of this machine's namespaces, or one behind a relay.
type box interface {
	ListenAt(netip.AddrPort) (net.Listener, error)
	DialLoopback(port uint16) (net.Conn, error)
	Run() (sandbox.Exit, error)
	Terminate(grace time.Duration)
	Kill()
	Close() error
}

// network is the listeners that join a sandbox to its gateway.
type network struct {
	*confinement
	box       box
	proxyAddr netip.AddrPort
	// namesAddr is what names resolve to. listenForDNS may clear it, if none can.
	namesAddr    netip.Addr
	listenForDNS func(*pep.Listeners) error
	// mu is locked while ports are opened for a successor or a revision.
	mu sync.Mutex
	// served has the ports that are open on namesAddr.
	served    map[uint16]bool
	hostPorts hostPorts
}

func newNetwork(c *confinement, b box, proxyAddr netip.AddrPort, namesAddr netip.Addr) *network {
	return &network{confinement: c, box: b, proxyAddr: proxyAddr, namesAddr: namesAddr, served: map[uint16]bool{proxyAddr.Port(): true, dnsPort: true}}
}

func (n *network) listeners() pep.Listeners {
	return pep.Listeners{Sandbox: n.missionID, DNSAnswer: n.namesAddr, Advertise: n.proxyAddr.String()}
}

func (n *network) serveProxyAndDNS() (err error) {
	l := n.listeners()
	l.ListenAt = n.box.ListenAt
	if l.Proxy, err = n.box.ListenAt(n.proxyAddr); err != nil {
		return fmt.Errorf("cannot open the proxy at %s in the sandbox: %w; stop what has that port, such as another relay", n.proxyAddr, err)
	}
	if err = n.listenForDNS(&l); err == nil {
		n.gateway.Serve(l)
	}
	return err
}

// serveGrantedPorts opens the transparent path, for clients that ignore the proxy
// variables.
func (n *network) serveGrantedPorts(spec *mission.Spec) {
	ports := []uint16{80, 443}
	for _, grant := range spec.Grants {
		for _, followed := range grant.Follow {
			ports = append(ports, followed.Port)
		}
		host, _ := mission.ParseHost(grant.URL.Host.String()) // a wildcard is no host
		switch _, isAddr := host.Addr(); {
		case host.IsLocalhost():
		case grant.URL.Scheme != mission.SchemeTCP:
			ports = append(ports, grant.URL.Port)
		case isAddr:
			n.runner.Setup.Notef("%s is open through CONNECT and SOCKS5 only; for other clients, grant a name that upstream.resolve maps to the address", grant.URL)
		}
	}
	l := n.listeners()
	for _, port := range ports {
		if n.served[port] || !n.namesAddr.IsValid() {
			continue
		}
		n.served[port] = true
		// After a replacement, the command may have the port. The proxy still works.
		if listener, err := n.box.ListenAt(netip.AddrPortFrom(n.namesAddr, port)); err != nil {
			n.runner.Setup.Notef("port %d is open through the proxy variables only: %s", port, safetext.Message(err.Error()))
		} else {
			l.Transparent = append(l.Transparent, listener)
		}
	}
	n.gateway.Serve(l)
}

// serveRevisions opens the ports of the grants that are added to the Mission or a successor, until ctx ends.
func (n *network) serveRevisions(ctx context.Context, revision int64) {
	for known := (mission.Record{ID: n.missionID, Revision: revision}); ; {
		changed := n.gateway.Changed()
		// The next change makes up for a failure.
		if row, err := state.FindCurrent(state.Of(n.gateway.Authority()).Store.Reader, known.ID); err == nil && row.Additions > 0 &&
			(row.ID != known.ID || row.Additions+1 != known.Revision) && n.serveSuccessor(ctx, row.ID) == nil {
			known.ID, known.Revision = row.ID, row.Additions+1
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// serveSuccessor lets the command go on if a port cannot be opened.
func (n *network) serveSuccessor(ctx context.Context, missionID string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	spec, err := n.gateway.Authority().Spec(ctx, missionID)
	if err != nil {
		return err
	}
	if err := n.serveHostPorts(spec); err != nil {
		n.runner.Setup.Notef("warning: %s", safetext.Message(err.Error()))
	}
	n.serveGrantedPorts(spec)
	return nil
}
