// Package serve is the long-running gateway: it binds the config's listeners, creates the
// Missions that the config declares, reloads, and shuts down.
package serve

import (
	"cmp"
	"context"
	"os"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/control/admin"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/run/local"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

// server is one gateway that serves a config.
type server struct {
	setup   *local.Setup
	logger  *zap.Logger
	gateway *pep.Gateway
	admin   *adminSide
	// current is the config in force, which a reload replaces.
	current atomic.Pointer[config.Config]
}

// Run serves until stops yields, and reloads each time that hangups does. Requests under way
// then get limits.shutdown to finish, unless stops yields again.
func Run(ctx context.Context, setup *local.Setup, version string, stops, hangups <-chan os.Signal) error {
	loaded, err := setup.Config()
	if err != nil {
		return err
	}
	s := &server{setup: setup, logger: setup.Logger}
	s.current.Store(loaded)
	s.admin = &adminSide{config: s.current.Load, metrics: admin.NewMetrics(version), logger: s.logger, closing: make(chan struct{})}
	onVerdict := func(verdict permits.Verdict) {
		s.admin.metrics.CountVerdict(verdict)
		logVerdict(s.logger, verdict)
	}
	return setup.WithGateway(ctx, pep.Options{OnVerdict: onVerdict}, func(gateway *pep.Gateway) error {
		s.gateway = gateway
		if err := s.listen(ctx, loaded); err != nil {
			return err
		}
		for {
			select {
			case <-hangups:
				s.admin.metrics.Reloaded(s.reload(ctx))
			case <-stops:
				return s.shutDown(ctx, stops)
			}
		}
	})
}

// listen binds every address before it creates a Mission, so that a busy port leaves nothing behind.
func (s *server) listen(ctx context.Context, loaded *config.Config) error {
	b := binder{listen: s.setup.Listen}
	listeners := b.bindAll(loaded)
	err := b.err
	if err == nil {
		err = s.prepare(ctx, loaded, &listeners)
	}
	if err != nil {
		for _, socket := range b.opened {
			_ = socket.Close()
		}
		return err
	}
	s.gateway.Serve(listeners)
	s.logger.Info("listening", b.addresses...)
	return nil
}

func (s *server) prepare(ctx context.Context, loaded *config.Config, listeners *pep.Listeners) error {
	if listeners.Proxy != nil {
		if err := s.gateway.Authority().Advertise(ctx, cmp.Or(loaded.Advertise, Reachable(listeners.Proxy.Addr().String()))); err != nil {
			return err
		}
	}
	if err := s.admin.attach(s.gateway, listeners); err != nil {
		return err
	}
	declared, err := readDeclared(loaded)
	if err != nil {
		return err
	}
	return s.declare(ctx, loaded, declared)
}

func (s *server) shutDown(ctx context.Context, stops <-chan os.Signal) error {
	s.logger.Info("shutting down")
	close(s.admin.closing)
	grace, cut := context.WithTimeout(ctx, s.current.Load().Limits.Shutdown)
	defer cut()
	go func() {
		select {
		case <-stops:
			cut()
		case <-grace.Done():
		}
	}()
	return s.gateway.Shutdown(grace)
}

func logVerdict(logger *zap.Logger, v permits.Verdict) {
	level, message := zap.InfoLevel, "refused"
	if v.Permitted && v.Refusal == nil {
		level, message = zap.DebugLevel, "permitted"
	} else if !evidence.IsRefusal(v.Permitted, v.Left, v.Refusal) {
		message = "failed"
	}
	entry := logger.Check(level, message)
	if entry == nil {
		return
	}
	fields := []zap.Field{
		zap.String("mission", v.MissionID), zap.String("method", safetext.Line(v.Method)),
		zap.String("destination", safetext.Line(v.Destination)), zap.String("evaluation_id", v.EvaluationID),
	}
	if v.Refusal != nil {
		fields = append(fields, zap.String("reason", string(v.Refusal.Reason)), zap.String("detail", v.Refusal.Detail))
	}
	entry.Write(fields...)
}
