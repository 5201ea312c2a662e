package runner

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
)

const dnsPort = 53

// network is the listeners that join a sandbox to its gateway.
type network struct {
	*confinement
	box *sandbox.Sandbox
	// mu is locked while ports are opened for a successor or a revision.
	mu sync.Mutex
	// served has the ports that are open on the address that names resolve to.
	served    map[uint16]bool
	hostPorts hostPorts
}

func (n *network) listeners() pep.Listeners {
	return pep.Listeners{Sandbox: n.missionID, DNSAnswer: n.job.namesAddr, Advertise: netip.AddrPortFrom(sandbox.GatewayAddr, sandbox.ProxyPort).String()}
}

func (n *network) serveProxyAndDNS() error {
	l := n.listeners()
	l.HostRange, l.ListenAt, l.DialInside = sandbox.HostRange, n.box.ListenAt, n.box.DialOwn
	var proxyErr, streamErr error
	l.Proxy, proxyErr = n.box.Listen(sandbox.ProxyPort)
	l.DNSOverTCP, streamErr = n.box.Listen(dnsPort)
	packets, packetErr := n.box.ListenPacket(dnsPort)
	if err := errors.Join(proxyErr, streamErr, packetErr); err != nil {
		return err
	}
	l.DNSOverUDP = packets.(*net.UDPConn)
	n.gateway.Serve(l)
	return nil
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
		if n.served[port] {
			continue
		}
		n.served[port] = true
		// After a replacement, the command may have the port. The proxy still works.
		if listener, err := n.box.ListenAt(netip.AddrPortFrom(n.job.namesAddr, port)); err != nil {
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
