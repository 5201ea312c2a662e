package dnsguard

import (
	"context"
	"net"
	"net/netip"
	"slices"

	"github.com/egress-pep/egress-pep/mission"
)

// DialLocalhost connects to a port of this machine's 127.0.0.1 or ::1, with no lookup and
// no proxy. It is for a port that the approver named. isGatewayPort reports one that another
// process listens on as a gateway or console. Its error is a *mission.Refusal.
func (d *Dialer) DialLocalhost(ctx context.Context, host mission.Host, port uint16, isGatewayPort func(port uint16) bool) (net.Conn, error) {
	targets := []netip.AddrPort{netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port), netip.AddrPortFrom(netip.IPv6Loopback(), port)}
	if host == "::1" {
		slices.Reverse(targets)
	}
	own := mission.Refuse(mission.ResourcePolicy, "port %d of the host belongs to a gateway or a console, which no grant can reach", port)
	if slices.ContainsFunc(targets, d.isOwn) || isGatewayPort(port) {
		return nil, own
	}
	conn := d.connectToAny(ctx, targets)
	if conn == nil {
		return nil, mission.Refuse(mission.ChannelFailure, "nothing listens on port %d of the host's 127.0.0.1 or ::1; start the server there, outside the sandbox", port)
	}
	// A gateway may have taken the port since the first check.
	if isGatewayPort(port) {
		_ = conn.Close()
		return nil, own
	}
	return conn, nil
}
