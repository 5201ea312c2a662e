// Package pep is the gateway. To embed it, call Open, create Missions through Authority, and
// pass listeners to Serve.
package pep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/proxy/frontend"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/internal/proxy/login"
	"github.com/egress-pep/egress-pep/internal/proxy/notify"
	"github.com/egress-pep/egress-pep/internal/proxy/upstream"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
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
	// Login has the digests of an agent's own login. Only this module can set it.
	Login *login.Pins
	// Quiet picks ungranted requests that nobody is asked about, such as an agent's telemetry.
	Quiet func(origin, path string) bool
	// Prompted says that the caller puts held requests to a person, so the log need not announce them.
	Prompted bool
	// OnVerdict hears how each request and DNS query ended. It must not block.
	OnVerdict func(permits.Verdict)
}

// Gateway enforces the Missions of one state directory.
type Gateway struct {
	authority *permits.Authority
	pipeline  *pipeline.Pipeline
	server    *frontend.Server
	notifier  *notify.Notifier
	config    reloader
	admin     adminServers
	shutdown  sync.Once
}

// Open starts a gateway with no listeners, creating keys, CA and store as needed.
func Open(ctx context.Context, options Options) (_ *Gateway, err error) {
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	if options.Config == nil && options.ConfigFile != "" {
		if options.Config, err = yamlfile.Read(options.ConfigFile); err != nil {
			return nil, err
		}
	}
	g := &Gateway{config: reloader{options: options}}
	loaded, matrix, err := g.config.parse(options.Config)
	if err != nil {
		return nil, err
	}
	if g.authority, err = permits.Open(ctx, loaded.AuthorityOptions(options.StateDir, matrix, options.Logger)); err != nil {
		return nil, err
	}
	shares := limit.NewTable(func() *limit.Limits { return &g.config.current.Load().Config.Limits.Limits })
	g.notifier, g.config.shares = notify.New(options.Logger), shares
	settings, err := g.config.build(loaded)
	if err == nil {
		g.config.current.Store(settings)
		g.pipeline, err = pipeline.Open(ctx, state.Of(g.authority), loaded.Lease, g.pipelineOptions(settings, matrix))
	}
	if err != nil {
		g.notifier.Close()
		return nil, errors.Join(err, g.authority.Close())
	}
	g.server = frontend.New(frontend.Options{
		Settings: g.config.current.Load, Pipeline: g.pipeline, Authority: g.authority, Shares: shares,
		SpoolDir: filepath.Join(options.StateDir, "spool"), HostPorts: options.HostPorts, Login: options.Login, Logger: options.Logger,
	})
	return g, nil
}

func (g *Gateway) pipelineOptions(s *frontend.Settings, matrix *registry.Matrix) pipeline.Options {
	given := &g.config.options
	options := pipeline.Options{
		Settings:     decide.Settings{ParsedBodyBytes: s.Config.Limits.ParsedBodyBytes, Matrix: matrix, Vault: s.Vault, Login: given.Login, Ceiling: s.Config.Ceiling},
		Policy:       state.Policy{Matrix: matrix, Profiles: s.Config.Profiles, Enforcement: cmp.Or(s.Config.Enforcement, registry.Enforce)},
		Quiet:        given.Quiet,
		ApprovalWait: s.Config.ApprovalWait,
		MeterOf:      func(family string) lease.Meter { return g.config.shares.Of(family) },
		OnApproval: func(id string) {
			if approval, err := g.authority.ApprovalState(context.Background(), id); err != nil {
				given.Logger.Warn("cannot read an approval to send its notice", zap.Error(err))
			} else {
				if !given.Prompted {
					given.Logger.Warn(fmt.Sprintf("%s %s waits for a person: egress-pep approvals show %s", approval.Method, approval.Origin, approval.ID))
				}
				g.notifier.Send(s.Config.Notify, approval)
			}
		},
	}
	if given.OnVerdict != nil {
		options.OnVerdict = func(v pipeline.Verdict) { given.OnVerdict(permits.Verdict(v)) }
	}
	if s.Config.DecisionPoint != nil {
		options.AskPDP = upstream.NewPDP(s.Config, s.Upstream, s.Vault).Ask
	}
	return options
}

// Reload puts new content of the config file in force, with the files that it names.
// Requests under way finish by the old one. On an error, nothing has changed.
func (g *Gateway) Reload(content []byte) error {
	g.config.mu.Lock()
	defer g.config.mu.Unlock()
	loaded, matrix, err := g.config.parse(content)
	if err != nil {
		return err
	}
	next, err := g.config.build(loaded)
	if err != nil {
		return err
	}
	g.authority.Reconfigure(loaded.AuthorityOptions(g.config.options.StateDir, matrix, g.config.options.Logger))
	g.pipeline.Reconfigure(g.pipelineOptions(next, matrix))
	g.config.current.Swap(next).Upstream.Retire()
	return nil
}

// Authority creates and ends Missions. It is valid until Shutdown.
func (g *Gateway) Authority() *permits.Authority { return g.authority }

// CACertificate returns the PEM certificate that agents must trust.
func (g *Gateway) CACertificate() []byte { return g.config.current.Load().CA.PEM() }

// Ready reports whether the gateway can decide requests, and its keys' directory is there.
func (g *Gateway) Ready() bool {
	return g.server.Closing.Err() == nil && state.Of(g.authority).HasKeys() && g.pipeline.Lease.Valid()
}

// AwaitEnd returns once a Mission has ended, which includes being replaced.
func (g *Gateway) AwaitEnd(ctx context.Context, missionID string) (mission.Record, error) {
	return g.pipeline.Lease.Sessions.AwaitEnd(ctx, missionID)
}

// Changed returns a channel that closes at the next change of any Mission or approval.
func (g *Gateway) Changed() <-chan struct{} { return g.pipeline.Lease.Sessions.Changed() }

// Shutdown closes the listeners and lets requests finish until ctx ends, the admin listener's too.
// Then it cuts what is left, and writes out the audit log. Later calls do nothing.
func (g *Gateway) Shutdown(ctx context.Context) (err error) {
	g.shutdown.Do(func() {
		var admin sync.WaitGroup
		admin.Go(func() { g.admin.shutdown(ctx) })
		g.server.Shutdown(ctx)
		admin.Wait()
		err = g.pipeline.Lease.Close()
		g.server.Wait()
		g.config.current.Load().Vault.Close()
		g.notifier.Close()
		err = errors.Join(err, g.authority.Close())
	})
	return err
}
