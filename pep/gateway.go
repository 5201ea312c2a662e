// Package pep is the gateway: its entrances, and the one path that every request
// takes through them. To embed it, call Open, create Missions through Authority,
// and pass listeners to Serve.
package pep

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/elazarl/goproxy"
	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/internal/proxy/login"
	"github.com/egress-pep/egress-pep/internal/proxy/notify"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// Options configures a Gateway. Only StateDir is required.
type Options struct {
	StateDir string
	// ConfigFile is the path of the config file. It is not read if Config has its content.
	ConfigFile string
	Config     []byte
	Logger     *zap.Logger
	// SharedFiles says that the agent can write where the config's paths lead. A credential
	// whose file is missing at the start is then not used: the agent could supply it.
	SharedFiles bool
	// HostPorts lets a root Mission's grant for localhost reach that port of this machine,
	// without upstream.allow_private. It is for a gateway that serves one sandbox.
	HostPorts bool
	// Login holds the digests of an agent's own login. Only this module can set it.
	Login *login.Pins
	// OnVerdict hears how each request and DNS query ended. It must not block.
	OnVerdict func(permits.Verdict)
}

// Gateway enforces the Missions of one state directory.
type Gateway struct {
	options   Options
	logger    *zap.Logger
	authority *permits.Authority
	point     *permits.Point
	notifier  *notify.Notifier
	spoolDir  string
	shares    *limit.Table
	lobby     limit.Lobby

	current atomic.Pointer[settings]
	// reloading is held while current is replaced, and guards ownListeners.
	reloading    sync.Mutex
	ownListeners []netip.AddrPort

	server      *http.Server
	arrivals    *arrivals
	tunnels     *goproxy.ProxyHttpServer
	interceptor *tls.Config
	// pools maps each poolKey to its *http.Transport.
	pools sync.Map

	// closing ends when Shutdown begins. handling is read-locked by each request,
	// and write-locked for good once none may start.
	closing      context.Context
	beginClosing context.CancelFunc
	handling     sync.RWMutex
	loops        sync.WaitGroup
	shutdown     sync.Once
}

// Open starts a gateway with no listeners, creating keys, CA and store as needed.
func Open(ctx context.Context, options Options) (_ *Gateway, err error) {
	g := &Gateway{options: options, logger: cmp.Or(options.Logger, zap.NewNop()), spoolDir: filepath.Join(options.StateDir, "spool")}
	if options.Config == nil && options.ConfigFile != "" {
		if options.Config, err = yamlfile.Read(options.ConfigFile); err != nil {
			return nil, err
		}
	}
	loaded, err := config.Parse(options.ConfigFile, options.Config)
	if err != nil {
		return nil, err
	}
	matrix, err := loaded.Matrix(g.logger)
	if err != nil {
		return nil, err
	}
	if g.authority, err = permits.Open(ctx, loaded.AuthorityOptions(options.StateDir, matrix, g.logger)); err != nil {
		return nil, err
	}
	g.shares = limit.NewTable(func() *limit.Limits { return &g.settings().config.Limits.Limits })
	g.notifier = notify.New(g.logger)
	first, err := g.newSettings(loaded, nil)
	if err == nil {
		g.current.Store(first)
		g.point, err = g.authority.Lease(ctx, g.pointOptions(first))
	}
	if err != nil {
		g.notifier.Close()
		return nil, errors.Join(err, g.authority.Close())
	}
	g.closing, g.beginClosing = context.WithCancel(context.Background())
	g.startServer()
	return g, nil
}

func (g *Gateway) pointOptions(s *settings) permits.PointOptions {
	options := permits.PointOptions{
		Lease: s.config.Lease, ApprovalWait: s.config.ApprovalWait, ParsedBodyBytes: s.config.Limits.ParsedBodyBytes,
		OnApproval: func(approval permits.Approval) { g.notifier.Send(s.config.Notify, approval) },
		OnVerdict:  g.options.OnVerdict,
		MeterOf:    func(family string) permits.Meter { return g.shares.Of(family) },
	}
	if s.config.DecisionPoint != nil {
		options.AskOutside = newOutsidePoint(s).ask
	}
	return options
}

// Authority creates and ends Missions. It is valid until Shutdown.
func (g *Gateway) Authority() *permits.Authority { return g.authority }

// CACertificate returns the PEM certificate that agents must trust.
func (g *Gateway) CACertificate() []byte { return g.settings().ca.PEM() }

// Ready reports whether the gateway can decide requests.
func (g *Gateway) Ready() bool { return g.closing.Err() == nil && g.point.Ready() }

// AwaitEnd returns once a Mission has ended, which includes being replaced.
func (g *Gateway) AwaitEnd(ctx context.Context, missionID string) (mission.Record, error) {
	return g.point.AwaitEnd(ctx, missionID)
}

// Shutdown closes the listeners and lets requests finish until ctx ends. Then it
// cuts what is left, and writes out the audit log. Later calls do nothing.
func (g *Gateway) Shutdown(ctx context.Context) (err error) {
	g.shutdown.Do(func() {
		g.beginClosing()
		_ = g.server.Shutdown(ctx) // whatever did not finish is cut next
		_ = g.server.Close()
		err = g.point.Close()
		g.handling.Lock()
		g.loops.Wait()
		g.settings().vault.Close()
		g.notifier.Close()
		err = errors.Join(err, g.authority.Close())
	})
	return err
}

// closeAtShutdown returns a function that takes the arrangement back.
func (g *Gateway) closeAtShutdown(c io.Closer) (stop func() bool) {
	return context.AfterFunc(g.closing, func() { _ = c.Close() })
}
