package pep

import (
	"context"
	"crypto/tls"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/dnsguard"
	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/internal/base/ownport"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/proxy/frontend"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/internal/proxy/upstream"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// reloader builds the settings of each config that a gateway is given.
type reloader struct {
	options Options
	shares  *limit.Table
	current atomic.Pointer[frontend.Settings]

	// mu is locked while current is replaced, and guards ownListeners.
	mu           sync.Mutex
	ownListeners []netip.AddrPort
}

func (r *reloader) parse(content []byte) (*config.Config, *registry.Matrix, error) {
	loaded, err := config.Parse(r.options.ConfigFile, content)
	if earlier := r.current.Load(); err == nil && earlier != nil {
		err = loaded.CanReplace(earlier.Config)
	}
	if err != nil {
		return nil, nil, err
	}
	matrix, err := loaded.Matrix(r.options.Logger)
	return loaded, matrix, err
}

// build carries over what it can from the current settings, if there are any.
func (r *reloader) build(c *config.Config) (*frontend.Settings, error) {
	if r.options.SharedFiles {
		if err := c.CheckProxyPassword(); err != nil {
			return nil, err
		}
	}
	ca, err := c.OpenCA(r.options.StateDir, r.options.Logger)
	if err != nil {
		return nil, err
	}
	s := &frontend.Settings{Config: c, CA: ca, Upstream: r.newClient(c)}
	if earlier := r.current.Load(); earlier != nil {
		s.Vault = earlier.Vault.With(c.Credentials)
	} else {
		s.Vault = r.newVault(c)
	}
	return s, nil
}

func (r *reloader) newClient(c *config.Config) *upstream.Client {
	dialer := dnsguard.NewDialer(c.Upstream)
	dialer.Logger = r.options.Logger
	// Another process may be serving this config.
	for _, address := range []string{c.Listen.Proxy, c.Listen.Admin, c.Listen.DNS, c.Listen.HTTP, c.Listen.HTTPS} {
		if own, err := netip.ParseAddrPort(address); err == nil {
			dialer.Forbid(own)
		} else if own, err := netip.ParseAddrPort("0.0.0.0" + address); err == nil {
			dialer.Forbid(own)
		}
	}
	for _, own := range r.ownListeners {
		dialer.Forbid(own)
	}
	client := &upstream.Client{Dialer: dialer, TLS: sync.OnceValue(func() *tls.Config { return upstream.Trusting(c.UpstreamRoots) }), Logger: r.options.Logger}
	if r.options.HostPorts {
		client.Localhost = func(ctx context.Context, session *lease.Session, to mission.Origin) (net.Conn, error) {
			if _, pinned := c.Upstream.Pins[to.Host]; pinned || frontend.HostPortName(session, to) != to.Host {
				return nil, nil
			}
			return dialer.DialLocalhost(ctx, to.Host, to.Port, func(port uint16) bool { return ownport.IsReserved(r.options.StateDir, port) })
		}
	}
	return client
}

func (r *reloader) newVault(c *config.Config) *custody.Vault {
	var withheld []string
	if r.options.SharedFiles {
		withheld = c.Incomplete()
	}
	return custody.NewVault(custody.VaultOptions{
		Credentials: c.Credentials, Withheld: withheld, KeysDir: c.KeysDir(r.options.StateDir), Logger: r.options.Logger,
		TLS: func() *tls.Config { return r.current.Load().Upstream.TLS() },
		// The operator named the token endpoint exactly.
		Dial: func(ctx context.Context, to mission.Origin) (net.Conn, error) {
			return r.current.Load().Upstream.Dialer.Dial(ctx, to.Host, to.Port, true)
		},
	})
}

// forbid keeps every dialer, from now on, off one of the gateway's own listeners.
func (r *reloader) forbid(listener net.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	own := accept.AddrPort(listener)
	r.ownListeners = append(r.ownListeners, own)
	r.current.Load().Upstream.Dialer.Forbid(own)
}
