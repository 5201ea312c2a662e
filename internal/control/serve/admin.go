package serve

import (
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/control/console"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
)

// adminSide is all that serve does for its admin listener.
type adminSide struct {
	// config returns the one in force, which a reload replaces.
	config  func() *config.Config
	metrics *admin.Metrics
	logger  *zap.Logger
	// closing is closed when shutdown begins.
	closing chan struct{}
}

// attach sets up listeners.Admin, which may be nil, before it is served.
func (s *adminSide) attach(gateway *pep.Gateway, listeners *pep.Listeners) (err error) {
	if listeners.Admin == nil {
		return nil
	}
	var certificate *admin.Certificate
	if s.config().Admin.TLS() {
		if certificate, err = admin.OpenCertificate(func() config.Admin { return s.config().Admin }, s.logger); err != nil {
			return usage.Wrap(err)
		}
		s.metrics.WatchCertificate(certificate)
	}
	if listeners.Admin, err = admin.Guard(listeners.Admin, certificate); err != nil {
		return err
	}
	options := admin.Options{Authority: gateway.Authority(), Config: s.config, Gateway: gateway, Metrics: s.metrics, Logger: s.logger, Closing: s.closing}
	if listeners.Proxy != nil {
		options.ProxyListener = listeners.Proxy.Addr().String()
	}
	api, err := admin.New(options)
	listeners.AdminRoutes = console.New(console.Options{API: api, IsOwnName: func(name string) bool {
		return slices.Contains(s.config().Admin.Hosts, mission.Host(name)) || (certificate != nil && certificate.Covers(name))
	}})
	return err
}

// checkReload refuses a config that the admin listener could not follow.
func (s *adminSide) checkReload(next *config.Config) error {
	switch {
	case next.Listen.Admin == "":
		return nil
	case next.Admin.TLS() != s.config().Admin.TLS():
		return errors.New("TLS on the admin listener cannot be turned on or off while the gateway runs; restart it")
	case next.Admin.TLS():
		_, err := admin.OpenCertificate(func() config.Admin { return next.Admin }, s.logger)
		return err
	}
	return nil
}
