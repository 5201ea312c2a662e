package dnsguard

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/mission"
)

const (
	lookupWait = 10 * time.Second
	dialWait   = 15 * time.Second
	// nextAddressAfter is how long one address has before the next is tried too.
	nextAddressAfter = 300 * time.Millisecond
	maxAddresses     = 8
)

// Upstream says how granted hosts are reached.
type Upstream struct {
	// Resolver replaces the system's.
	Resolver netip.AddrPort
	// Pins answers for hosts without a lookup. A port other than 0 replaces the URL's.
	Pins map[mission.Host]netip.AddrPort
	// AllowPrivate opens ranges that are not public, to hosts named exactly.
	AllowPrivate []netip.Prefix
	// Proxy is nil when hosts are reached directly.
	Proxy *Proxy
}

// Dialer makes every connection that carries an agent's traffic.
type Dialer struct {
	// Logger, if set before the first Dial, logs the causes that are kept from an agent.
	Logger *zap.Logger

	upstream Upstream
	proxyTLS func() *tls.Config
	lookUp   func(ctx context.Context, name string) ([]netip.Addr, error)
	connect  func(ctx context.Context, to netip.AddrPort) (net.Conn, error)

	mu        sync.RWMutex
	forbidden []netip.AddrPort
}

// NewDialer returns a Dialer on the real network. It follows no proxy variable.
func NewDialer(upstream Upstream) *Dialer {
	var dialer net.Dialer
	resolver := &net.Resolver{}
	if upstream.Resolver.IsValid() {
		resolver.PreferGo = true
		resolver.Dial = func(ctx context.Context, network, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, network, upstream.Resolver.String())
		}
	}
	return &Dialer{
		upstream: upstream,
		proxyTLS: sync.OnceValue(func() *tls.Config { return proxyTLS(upstream.Proxy) }),
		lookUp: func(ctx context.Context, name string) ([]netip.Addr, error) {
			return resolver.LookupNetIP(ctx, "ip", name)
		},
		connect: func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			return dialer.DialContext(ctx, "tcp", to.String())
		},
	}
}

// Forbid names one of the gateway's own listeners, which is then never dialled.
func (d *Dialer) Forbid(listener netip.AddrPort) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.forbidden = append(d.forbidden, netip.AddrPortFrom(listener.Addr().Unmap().WithZone(""), listener.Port()))
}

// Dial connects to an address of host that passes the checks, or has the Proxy connect.
// exact says that the approver named the host itself. Its error is a *mission.Refusal.
func (d *Dialer) Dial(ctx context.Context, host mission.Host, port uint16, exact bool) (net.Conn, error) {
	if d.isProxied(host) {
		return d.dialThroughProxy(ctx, host, port, exact)
	}
	targets, err := d.checkedTargets(ctx, host, port, exact, "")
	if err != nil {
		return nil, err
	}
	conn := d.connectToAny(ctx, targets)
	if conn == nil {
		return nil, mission.Refuse(mission.ChannelFailure, "the gateway cannot connect to %s:%d", host, port)
	}
	return conn, nil
}

// CheckKnownAddress returns the refusal that Dial would give a host which is an address or has a
// pin. It uses no network, and so returns nil for any other host.
func (d *Dialer) CheckKnownAddress(host mission.Host, port uint16, exact bool) error {
	if _, known := d.knownAddr(host); !known {
		return nil
	}
	_, err := d.checkedTargets(context.Background(), host, port, exact, "")
	return err
}

// checkedTargets returns the addresses to try, in order. remedy is for a failed lookup.
func (d *Dialer) checkedTargets(ctx context.Context, host mission.Host, port uint16, exact bool, remedy string) ([]netip.AddrPort, error) {
	targets, err := d.resolve(ctx, host, port, exact)
	if err != nil || len(targets) == 0 {
		return nil, mission.Refuse(mission.ChannelFailure, "the gateway cannot resolve %s%s", host, remedy)
	}
	targets = slices.DeleteFunc(targets, func(to netip.AddrPort) bool { return !d.isAllowed(to, exact) })
	if len(targets) == 0 {
		return nil, mission.Refuse(mission.ResourcePolicy,
			"%s has only private, reserved or the gateway's own addresses; a private one needs a grant for the exact host and upstream.allow_private", host)
	}
	return shortList(targets), nil
}

func shortList(targets []netip.AddrPort) []netip.AddrPort {
	return alternateFamilies(targets)[:min(len(targets), maxAddresses)]
}

func (d *Dialer) resolve(ctx context.Context, host mission.Host, port uint16, exact bool) (targets []netip.AddrPort, err error) {
	if pin, pinned := d.upstream.Pins[host]; pinned {
		return []netip.AddrPort{netip.AddrPortFrom(pin.Addr().Unmap(), cmp.Or(pin.Port(), port))}, nil
	}
	if addr, isAddr := host.Addr(); isAddr {
		return []netip.AddrPort{netip.AddrPortFrom(addr, port)}, nil
	}
	// The final dot keeps search domains off a name that the agent chose. An exact
	// name may need them, or /etc/hosts, as a container's does.
	name := string(host)
	if !exact || (d.upstream.Resolver.IsValid() && strings.Contains(name, ".")) {
		name += "."
	}
	ctx, cancel := context.WithTimeout(ctx, lookupWait)
	defer cancel()
	addrs, err := d.lookUp(ctx, name)
	for _, addr := range addrs {
		targets = append(targets, netip.AddrPortFrom(addr.Unmap(), port))
	}
	return targets, err
}

func (d *Dialer) isAllowed(to netip.AddrPort, exact bool) bool {
	addr := to.Addr()
	// Connecting to the unspecified address reaches this machine.
	if addr.Zone() != "" || addr.IsUnspecified() || d.isOwn(to) {
		return false
	}
	return isPublic(addr) || (exact && within(d.upstream.AllowPrivate, unwrap(addr)))
}

func (d *Dialer) isOwn(to netip.AddrPort) bool {
	addr := unwrap(to.Addr())
	d.mu.RLock()
	defer d.mu.RUnlock()
	return slices.ContainsFunc(d.forbidden, func(own netip.AddrPort) bool {
		return own.Port() == to.Port() && (own.Addr() == addr || (own.Addr().IsUnspecified() && isLocal(addr)))
	})
}

// isLocal reports an address of this machine, and reports true when it cannot tell.
func isLocal(addr netip.Addr) bool {
	local, err := net.InterfaceAddrs()
	return err != nil || addr.IsLoopback() || slices.ContainsFunc(local, func(own net.Addr) bool {
		network, ok := own.(*net.IPNet)
		return ok && network.IP.Equal(addr.AsSlice())
	})
}

// alternateFamilies keeps a long run of IPv6 addresses from crowding out IPv4, or
// the reverse (RFC 8305, section 4).
func alternateFamilies(targets []netip.AddrPort) (mixed []netip.AddrPort) {
	var first, second []netip.AddrPort
	for _, to := range targets {
		if to.Addr().Is4() == targets[0].Addr().Is4() {
			first = append(first, to)
		} else {
			second = append(second, to)
		}
	}
	for i := range max(len(first), len(second)) {
		for _, family := range [][]netip.AddrPort{first, second} {
			if i < len(family) {
				mixed = append(mixed, family[i])
			}
		}
	}
	return mixed
}

// connectToAny staggers its attempts, so that one dead address, or a broken IPv6
// route, costs little. It returns nil if none succeeds.
func (d *Dialer) connectToAny(ctx context.Context, targets []netip.AddrPort) (winner net.Conn) {
	ctx, cancel := context.WithTimeout(ctx, dialWait)
	defer cancel()
	results := make(chan net.Conn)
	for running := 0; ; {
		// ctx is read once: if it ended between two reads, the select could wait for ever.
		more := len(targets) > 0 && ctx.Err() == nil
		if !more && running == 0 {
			return winner
		}
		var next <-chan time.Time
		if more {
			go func(to netip.AddrPort) {
				conn, _ := d.connect(ctx, to) // nil on failure
				results <- conn
			}(targets[0])
			targets, running, next = targets[1:], running+1, time.After(nextAddressAfter)
		}
		select {
		case <-next:
		case conn := <-results:
			if running--; conn != nil && winner != nil {
				_ = conn.Close()
			} else if conn != nil {
				winner = conn
				cancel()
			}
		}
	}
}
