// Package frontend speaks to agents: HTTP and TLS, CONNECT, SOCKS5, plain TCP and DNS. It reads
// what they ask for, hands that to package pipeline, and turns each refusal into a response.
package frontend

import (
	"context"
	"io"
	"net"
	"sync"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/base/socket"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/internal/proxy/login"
	"github.com/egress-pep/egress-pep/internal/proxy/upstream"
	"github.com/egress-pep/egress-pep/internal/record/requestlog"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// Settings is a config with all that is built from it. A reload replaces it whole, and an
// exchange keeps the one that it began with.
type Settings struct {
	Config   *config.Config
	Vault    *custody.Vault
	CA       *custody.CA
	Upstream *upstream.Client
}

// Options is what the front ends work with.
type Options struct {
	Settings  func() *Settings
	Pipeline  *pipeline.Pipeline
	Authority *permits.Authority
	Shares    *limit.Table
	SpoolDir  string
	// HostPorts lets a root Mission's grant for localhost reach that port of this machine.
	HostPorts bool
	// Login has the digests of an agent's own login, or is nil.
	Login  *login.Pins
	Logger *zap.Logger
}

// Server is what the front ends of one gateway share.
type Server struct {
	Options
	// Closing ends when Shutdown begins.
	Closing context.Context

	http         *httpServer
	pending      limit.PendingConns
	beginClosing context.CancelFunc
	// handling is read-locked by each exchange, and write-locked for good once none may start.
	handling sync.RWMutex
	loops    sync.WaitGroup
}

// New returns a server with no listeners.
func New(options Options) *Server {
	s := &Server{Options: options}
	s.Closing, s.beginClosing = context.WithCancel(context.Background())
	s.http = startHTTPServer(s)
	return s
}

// Shutdown closes the listeners, and lets requests finish until ctx ends.
func (s *Server) Shutdown(ctx context.Context) {
	s.beginClosing()
	_ = s.http.server.Shutdown(ctx) // whatever did not finish is cut next
	_ = s.http.server.Close()
}

// Wait returns once no exchange is left, and lets no other start. Cut the sessions first.
func (s *Server) Wait() {
	s.handling.Lock()
	s.loops.Wait()
}

// closeAtShutdown returns a function that cancels the arrangement.
func (s *Server) closeAtShutdown(c io.Closer) (stop func() bool) {
	return context.AfterFunc(s.Closing, func() { _ = c.Close() })
}

// methodConnection stands in a record for a request that never came.
const methodConnection = "CONNECTION"

// drop ends a connection on which no refusal can be sent, and records why.
func (s *Server) drop(raw net.Conn, claim lease.Claim, why error) {
	socket.Reset(raw)
	s.recordRefusal(claim, methodConnection, mission.Origin{}, why)
}

// recordConnection records why a connection brought no request.
func recordConnection(conn *clientConn, why error) (evaluationID string) {
	return conn.server.recordRefusal(conn.claim, methodConnection, conn.Tunnel, why)
}

// recordRefusal is for a client that got no further than a connection or a handshake. With a
// target, a Mission that is unknown or not active is the better reason.
func (s *Server) recordRefusal(claim lease.Claim, method string, target mission.Origin, why error) (evaluationID string) {
	if !s.handling.TryRLock() {
		return ""
	}
	defer s.handling.RUnlock()
	evaluation := s.Pipeline.Begin(method)
	if _, err := evaluation.Identify(claim, mission.URL{Origin: target}); err != nil && target.Host != "" {
		why = err
	}
	_ = evaluation.Finish(context.Background(), requestlog.Result{}, why) // the caller has its own answer, if any
	return evaluation.ID()
}

// shareAt returns who pays for work on a connection that may have sent no request yet.
func (s *Server) shareAt(conn *clientConn) *limit.Share {
	if share := conn.counted(); share != nil {
		return share
	}
	if session, err := s.Pipeline.Session(conn.claim); err == nil {
		return limit.ShareOf(session)
	}
	return s.Shares.Unauthenticated
}
