package pep

import (
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

const (
	// headerWait also bounds a TLS handshake.
	headerWait     = 30 * time.Second
	keepAliveWait  = 5 * time.Minute
	maxHeaderBytes = 64 << 10
	maxFrameBytes  = 64 << 10
)

type connKey struct{}

// startServer starts the one HTTP server behind every entrance.
func (g *Gateway) startServer() {
	g.arrivals = &arrivals{queue: make(chan net.Conn), closed: g.closing.Done()}
	g.interceptor = &tls.Config{GetCertificate: g.certificate, NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12}
	g.server = &http.Server{
		Handler:           http.HandlerFunc(g.serveHTTP),
		ReadHeaderTimeout: headerWait,
		IdleTimeout:       keepAliveWait,
		// Twice our own limit, so that most oversized heads get a refusal with a reason.
		MaxHeaderBytes:               2 * maxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     log.New(serverLog{g.logger}, "", 0),
		// A connection keeps a buffer for the largest frame that it was sent.
		HTTP2: &http.HTTP2Config{MaxReadFrameSize: maxFrameBytes},
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, beneathTLS(conn))
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateIdle {
				beneathTLS(conn).expectHead()
			}
		},
	}
	g.tunnels = g.newTunnels()
	g.loops.Go(func() { _ = g.server.Serve(g.arrivals) }) // ends only at Shutdown
}

func beneathTLS(conn net.Conn) *clientConn {
	if secured, ok := conn.(*tls.Conn); ok {
		conn = secured.NetConn()
	}
	return conn.(*clientConn)
}

func connOf(r *http.Request) *clientConn { return r.Context().Value(connKey{}).(*clientConn) }

// arrivals is the listener through which entrances feed the server.
type arrivals struct {
	queue  chan net.Conn
	closed <-chan struct{}
}

func (a *arrivals) deliver(conn net.Conn) {
	select {
	case a.queue <- conn:
	case <-a.closed:
		_ = conn.Close()
	}
}

func (a *arrivals) Accept() (net.Conn, error) {
	select {
	case conn := <-a.queue:
		return conn, nil
	case <-a.closed:
		return nil, net.ErrClosed
	}
}

// Close has nothing to do: Shutdown has already ended closed.
func (*arrivals) Close() error   { return nil }
func (*arrivals) Addr() net.Addr { return &net.TCPAddr{} }

// serverLog sorts net/http's messages, most of which are a client's own doing.
type serverLog struct{ logger *zap.Logger }

func (l serverLog) Write(line []byte) (int, error) {
	switch text := safetext.Message(strings.TrimSpace(string(line))); {
	case strings.HasPrefix(text, "http: panic"), strings.HasPrefix(text, "http2: panic"):
		l.logger.Error(text)
	case strings.Contains(text, "remote error") && strings.Contains(text, "certificate"):
		l.logger.Warn("a client does not trust the gateway's CA; give it the certificate from `egress-pep ca`")
	default:
		l.logger.Debug(text)
	}
	return len(line), nil
}
