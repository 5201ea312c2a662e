package pep

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/netip"
	"sync"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/dnsguard"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/mission"
)

// settings is a config with all that is built from it. Reload replaces it whole, and an
// exchange keeps the one that it began with.
type settings struct {
	options     *Options
	config      *config.Config
	vault       *custody.Vault
	ca          *custody.CA
	dialer      *dnsguard.Dialer
	upstreamTLS func() *tls.Config
}

func (g *Gateway) settings() *settings { return g.current.Load() }

// newSettings carries over what it can from earlier, which is nil at the start.
func (g *Gateway) newSettings(c *config.Config, earlier *settings) (_ *settings, err error) {
	if g.options.SharedFiles {
		if err := c.CheckProxyPassword(); err != nil {
			return nil, err
		}
	}
	s := &settings{options: &g.options, config: c, dialer: dnsguard.NewDialer(c.Upstream)}
	s.dialer.Logger = g.logger
	if s.ca, err = c.OpenCA(g.options.StateDir, g.logger); err != nil {
		return nil, err
	}
	s.upstreamTLS = sync.OnceValue(func() *tls.Config { return trusting(c.UpstreamRoots) })
	// Another process may be serving this config.
	for _, address := range []string{c.Listen.Proxy, c.Listen.Admin, c.Listen.DNS, c.Listen.HTTP, c.Listen.HTTPS} {
		if own, err := netip.ParseAddrPort(address); err == nil {
			s.dialer.Forbid(own)
		} else if own, err := netip.ParseAddrPort("0.0.0.0" + address); err == nil {
			s.dialer.Forbid(own)
		}
	}
	for _, own := range g.ownListeners {
		s.dialer.Forbid(own)
	}
	if earlier != nil {
		s.vault = earlier.vault.With(c.Credentials)
	} else {
		s.vault = g.newVault(c)
	}
	return s, nil
}

func (g *Gateway) newVault(c *config.Config) *custody.Vault {
	var withheld []string
	if g.options.SharedFiles {
		withheld = c.Incomplete()
	}
	return custody.NewVault(custody.VaultOptions{
		Credentials: c.Credentials, Withheld: withheld, KeysDir: c.KeysDir(g.options.StateDir), Logger: g.logger,
		TLS: func() *tls.Config { return g.settings().upstreamTLS() },
		// The operator named the token endpoint exactly.
		Dial: func(ctx context.Context, to mission.Origin) (net.Conn, error) {
			return g.settings().dialer.Dial(ctx, to.Host, to.Port, true)
		},
	})
}

// forbid keeps every dialer, from now on, off one of the gateway's own listeners.
func (g *Gateway) forbid(own netip.AddrPort) {
	g.reloading.Lock()
	defer g.reloading.Unlock()
	g.ownListeners = append(g.ownListeners, own)
	g.settings().dialer.Forbid(own)
}

// trusting returns a client's TLS config with roots, in PEM, beside the system's.
func trusting(roots []byte) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(roots) > 0 {
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		config.RootCAs.AppendCertsFromPEM(roots)
	}
	return config
}
