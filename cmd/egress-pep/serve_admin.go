package main

import (
	"errors"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/control/console"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

// adminSide is all that serve does for its admin listener.
type adminSide struct {
	app *app
	// config returns the one in force, which a reload replaces.
	config  func() *config.Config
	metrics *admin.Metrics
}

func (a *app) newAdminSide(current func() *config.Config) *adminSide {
	return &adminSide{app: a, config: current, metrics: admin.NewMetrics(version())}
}

// hear is told of every verdict, and must not block.
func (s *adminSide) hear(verdict permits.Verdict) {
	s.metrics.Hear(verdict)
	s.app.logVerdict(verdict)
}

// attach sets up listeners.Admin, which may be nil, before it is served.
func (s *adminSide) attach(gateway *pep.Gateway, listeners *pep.Listeners) (err error) {
	if listeners.Admin == nil {
		return nil
	}
	var certificate *admin.Certificate
	if s.config().Admin.TLS() {
		if certificate, err = admin.OpenCertificate(func() config.Admin { return s.config().Admin }, s.app.local.Logger); err != nil {
			return usage.Wrap(err)
		}
		s.metrics.WatchCertificate(certificate)
	}
	if listeners.Admin, err = admin.Guard(listeners.Admin, certificate); err != nil {
		return err
	}
	options := admin.Options{Authority: gateway.Authority(), Config: s.config, Gateway: gateway, Metrics: s.metrics, Logger: s.app.local.Logger}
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
		_, err := admin.OpenCertificate(func() config.Admin { return next.Admin }, s.app.local.Logger)
		return err
	}
	return nil
}

// reloaded is told how each reload went.
func (s *adminSide) reloaded(err error) { s.metrics.Reloaded(err) }
