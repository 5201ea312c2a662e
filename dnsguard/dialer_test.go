package dnsguard

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/egress-pep/egress-pep/mission"
)

// stubNetwork stands in for the resolver and the kernel: no test here sends a packet.
type stubNetwork struct {
	answers string
	// connect defaults to success.
	connect func(ctx context.Context, to netip.AddrPort) error

	mu                     sync.Mutex
	asked, dialled, closed []string
}

type stubConn struct {
	net.Conn
	network *stubNetwork
	to      string
}

func (c stubConn) Close() error {
	c.network.note(&c.network.closed, c.to)
	return nil
}

func (n *stubNetwork) note(list *[]string, item string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	*list = append(*list, item)
}

func (n *stubNetwork) dialer(upstream Upstream) *Dialer {
	return &Dialer{
		upstream: upstream,
		lookUp: func(_ context.Context, name string) (addrs []netip.Addr, _ error) {
			n.note(&n.asked, name)
			for _, text := range strings.Fields(n.answers) {
				addrs = append(addrs, netip.MustParseAddr(text))
			}
			return addrs, nil
		},
		connect: func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			n.note(&n.dialled, to.String())
			if n.connect != nil {
				if err := n.connect(ctx, to); err != nil {
					return nil, err
				}
			}
			return stubConn{network: n, to: to.String()}, nil
		},
	}
}

// outcome is the address that was connected to, or the reason for the refusal.
func outcome(conn net.Conn, err error) string {
	if refusal, ok := errors.AsType[*mission.Refusal](err); ok {
		return string(refusal.Reason)
	}
	return conn.(stubConn).to
}

const refused, failed = string(mission.ResourcePolicy), string(mission.ChannelFailure)

func TestAddressesThatAreNotPublicAreNeverDialled(t *testing.T) {
	for _, text := range strings.Fields(`
		0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.127.255.255 127.0.0.1 127.9.9.9 169.254.169.254 168.63.129.16 172.16.0.1 172.31.255.255
		192.0.0.192 192.0.2.1 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
		:: ::1 ::1%eth0 fe80::1 fe80::1%eth0 fec0::1 fd00:ec2::254 ff02::1 100::1 2001:db8::1 2606:4700::1%eth0
		::ffff:127.0.0.1 ::ffff:0.0.0.0 ::127.0.0.1 ::ffff:0:7f00:1 64:ff9b::7f00:1 64:ff9b::a9fe:a9fe 64:ff9b:1::808:808
		2002:7f00:1:: 2002:a00:1::1 2001:0:4136:e378:8000:63bf:80ff:fffe`) {
		network := &stubNetwork{answers: text}
		for _, host := range []mission.Host{"a.test", mission.Host(text)} {
			if got := outcome(network.dialer(Upstream{}).Dial(t.Context(), host, 443, true)); got != refused || network.dialled != nil {
				t.Errorf("%s as %s: got %s, dialled %v", text, host, got, network.dialled)
			}
		}
	}
}

func TestDial(t *testing.T) {
	private := Upstream{
		AllowPrivate: prefixes("10.1.0.0/16", "127.0.0.0/8", "0.0.0.0/8"),
		Pins: map[mission.Host]netip.AddrPort{
			"pinned.test": netip.MustParseAddrPort("10.1.2.3:0"),
			"moved.test":  netip.MustParseAddrPort("10.1.2.3:8443"),
			"far.test":    netip.MustParseAddrPort("10.2.0.1:0"),
		},
	}
	for _, c := range []struct {
		host        mission.Host
		answers     string
		exact       bool
		want, asked string
	}{
		{"a.test", "100.128.0.1", true, "100.128.0.1:443", "a.test"},
		{"a.test", "::ffff:172.32.0.1", false, "172.32.0.1:443", "a.test."},
		{"a.test", "64:ff9b::808:808", false, "[64:ff9b::808:808]:443", "a.test."},
		{"a.test", "10.9.9.9 2606:4700::1", true, "[2606:4700::1]:443", "a.test"},
		{"a.test", "10.1.2.3", true, "10.1.2.3:443", "a.test"},
		{"a.test", "10.1.2.3", false, refused, "a.test."},
		{"a.test", "10.2.0.1", true, refused, "a.test"},
		{"a.test", "0.0.0.0", true, refused, "a.test"},
		{"a.test", "", true, failed, "a.test"},
		{"10.1.2.3", "", true, "10.1.2.3:443", ""},
		{"10.1.2.3", "", false, refused, ""},
		{"pinned.test", "", true, "10.1.2.3:443", ""},
		{"pinned.test", "", false, refused, ""},
		{"moved.test", "", true, "10.1.2.3:8443", ""},
		{"far.test", "", true, refused, ""},
	} {
		network := &stubNetwork{answers: c.answers}
		got := outcome(network.dialer(private).Dial(t.Context(), c.host, 443, c.exact))
		if got != c.want || strings.Join(network.asked, " ") != c.asked || len(network.dialled) > 1 {
			t.Errorf("%+v: got %s, asked %v, dialled %v", c, got, network.asked, network.dialled)
		}
	}
}

func TestRebindingIsCheckedOnEachDial(t *testing.T) {
	network := &stubNetwork{answers: "8.8.8.8"}
	dialer := network.dialer(Upstream{})
	first := outcome(dialer.Dial(t.Context(), "a.test", 443, true))
	network.answers = "127.0.0.1"
	second := outcome(dialer.Dial(t.Context(), "a.test", 443, true))
	if first != "8.8.8.8:443" || second != refused || len(network.asked) != 2 || len(network.dialled) != 1 {
		t.Errorf("got %s then %s, asked %v, dialled %v", first, second, network.asked, network.dialled)
	}
}

func TestOwnListenersAreNeverDialled(t *testing.T) {
	for _, c := range []struct{ listener, answer, want string }{
		{"127.0.0.1:3129", "127.0.0.1", refused},
		{"127.0.0.1:3129", "64:ff9b::7f00:1", refused},
		{"127.0.0.1:3128", "127.0.0.1", "127.0.0.1:3129"},
		{"8.8.8.8:3129", "::ffff:8.8.8.8", refused},
		{"0.0.0.0:3129", "127.0.0.2", refused},
		{"[::ffff:0.0.0.0]:3129", "127.0.0.1", refused},
		{"[::]:3129", "::1", refused},
		{"[::]:3129", "8.8.8.8", "8.8.8.8:3129"},
	} {
		dialer := (&stubNetwork{answers: c.answer}).dialer(Upstream{AllowPrivate: prefixes("0.0.0.0/0", "::/0")})
		dialer.Forbid(netip.MustParseAddrPort(c.listener))
		if got := outcome(dialer.Dial(t.Context(), "a.test", 3129, true)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestFallsBackToTheOtherFamily(t *testing.T) {
	network := &stubNetwork{connect: func(_ context.Context, to netip.AddrPort) error {
		if to.Addr().Is6() {
			return errors.New("no route")
		}
		return nil
	}}
	for i := range 12 {
		network.answers += fmt.Sprintf("2606:4700::%d ", i+1)
	}
	if got := outcome(network.dialer(Upstream{}).Dial(t.Context(), "a.test", 443, true)); got != failed || len(network.dialled) != maxAddresses {
		t.Errorf("got %s, dialled %v", got, network.dialled)
	}
	network.answers += "8.8.8.8"
	if got := outcome(network.dialer(Upstream{}).Dial(t.Context(), "a.test", 443, true)); got != "8.8.8.8:443" {
		t.Errorf("got %s", got)
	}
}

func TestSlowAddressIsOvertakenAndClosed(t *testing.T) {
	network := &stubNetwork{answers: "8.8.4.4 8.8.8.8", connect: func(ctx context.Context, to netip.AddrPort) error {
		if to.String() == "8.8.4.4:443" {
			<-ctx.Done()
		}
		return nil
	}}
	got := outcome(network.dialer(Upstream{}).Dial(t.Context(), "a.test", 443, true))
	if got != "8.8.8.8:443" || !slices.Equal(network.closed, []string{"8.8.4.4:443"}) {
		t.Errorf("got %s, closed %v", got, network.closed)
	}
}

func TestDialReturnsWhenCancelled(t *testing.T) {
	for range 200 {
		network := &stubNetwork{answers: "8.8.4.4 8.8.8.8", connect: func(ctx context.Context, _ netip.AddrPort) error {
			<-ctx.Done()
			return ctx.Err()
		}}
		ctx, cancel := context.WithCancel(t.Context())
		go cancel()
		if got := outcome(network.dialer(Upstream{}).Dial(ctx, "a.test", 443, true)); got != failed {
			t.Fatalf("got %s", got)
		}
	}
}
