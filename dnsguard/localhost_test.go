package dnsguard

import (
	"net/netip"
	"testing"
)

func TestAPortOfTheHostIsDialledUnlessAGatewayHasIt(t *testing.T) {
	for _, c := range []struct {
		name string
		port uint16
		// gatewayFrom is the check, counted from 1, from which another gateway has the port.
		gatewayFrom int
		want        string
	}{
		{"a free port", 5432, 3, "127.0.0.1:5432"},
		{"this gateway's port", 3129, 3, refused},
		{"another gateway's port", 5432, 1, refused},
		{"a port that a gateway takes during the dial", 5432, 2, refused},
	} {
		network, checks := &stubNetwork{}, 0
		dialer := network.dialer(Upstream{})
		dialer.Forbid(netip.MustParseAddrPort("127.0.0.1:3129"))
		got := outcome(dialer.DialLocalhost(t.Context(), "localhost", c.port, func(uint16) bool { checks++; return checks >= c.gatewayFrom }))
		// On a slow machine, ::1 is tried as well and may win.
		if got == "[::1]:5432" {
			got = "127.0.0.1:5432"
		}
		mayDial := c.want != refused || c.gatewayFrom == 2
		if got != c.want || network.asked != nil || (network.dialled != nil) != mayDial || (got == refused && len(network.closed) != len(network.dialled)) {
			t.Errorf("%s: got %s, asked %v, dialled %v, closed %v", c.name, got, network.asked, network.dialled, network.closed)
		}
	}
}
