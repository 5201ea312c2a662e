package frontend

import (
	"cmp"
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/elazarl/goproxy"
	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/socket"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// headerWait also bounds a TLS handshake.
	headerWait    = 30 * time.Second
	keepAliveWait = 5 * time.Minute
	maxFrameBytes = 64 << 10

	tlsHandshakeRecord = 0x16
)

type connKey struct{}

// httpServer is the one net/http server behind every entrance.
type httpServer struct {
	server  *http.Server
	queue   *connQueue
	tls     *tls.Config
	tunnels *goproxy.ProxyHttpServer
}

func startHTTPServer(s *Server) *httpServer {
	h := &httpServer{
		queue: &connQueue{conns: make(chan net.Conn), closed: s.Closing.Done()},
		tls:   &tls.Config{GetCertificate: certificate, NextProtos: []string{"h2", "http/1.1"}, MinVersion: tls.VersionTLS12},
	}
	h.server = &http.Server{
		Handler:           http.HandlerFunc(serveHTTP),
		ReadHeaderTimeout: headerWait,
		IdleTimeout:       keepAliveWait,
		// Twice our own limit, so that most oversized heads get a refusal with a reason.
		MaxHeaderBytes:               2 * httpreq.MaxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     ErrorLog(s.Logger),
		// A connection keeps a buffer for the largest frame that it was sent.
		HTTP2: &http.HTTP2Config{MaxReadFrameSize: maxFrameBytes},
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, clientConnOf(conn))
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateIdle {
				clientConnOf(conn).expectHead()
			}
		},
	}
	h.tunnels = newTunnels(h.server.ErrorLog)
	s.loops.Go(func() { _ = h.server.Serve(h.queue) }) // ends only at Shutdown
	return h
}

func clientConnOf(conn net.Conn) *clientConn { return socket.BeneathTLS(conn).(*clientConn) }

// serveTransparent charges the handshake as a proxy's CONNECT would be.
func (h *httpServer) serveTransparent(conn *clientConn) {
	if err := conn.server.shareAt(conn).Pace(conn.server.Closing); err != nil {
		conn.server.drop(conn.Conn, conn.claim, err)
		_ = conn.Close()
		return
	}
	h.intercept(conn)
}

// intercept hands a connection to the server, as TLS if it starts that way.
// It passes nothing through unread.
func (h *httpServer) intercept(conn *clientConn) {
	conn.expectHead()
	switch first, err := conn.firstByte(); {
	case err != nil:
		_ = conn.Close()
	case first == tlsHandshakeRecord:
		h.queue.push(tls.Server(conn, h.tls))
	default:
		h.queue.push(conn)
	}
}

// certificate answers for any well-formed name, granted or not, so that a refusal
// reaches the client as a response that it can read.
func certificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	conn := hello.Conn.(*clientConn)
	host := cmp.Or(conn.Tunnel.Host, conn.socksAddress, mission.Host(accept.AddrPort(conn.LocalAddr()).Addr().String()))
	if hello.ServerName != "" {
		var err error
		if host, err = mission.ParseHost(hello.ServerName); err != nil {
			return nil, err
		}
	}
	ca := conn.server.Settings().CA
	issue := func(kept bool, leaf func(mission.Host) (*tls.Certificate, error)) (*tls.Certificate, error) {
		if !kept {
			if err := conn.server.shareAt(conn).Certificate(hello.Context()); err != nil {
				conn.server.drop(conn.Conn, conn.claim, err)
				return nil, err
			}
		}
		return leaf(host)
	}
	leaf, err := issue(ca.HasLeaf(host), ca.Leaf)
	if err == nil && hello.SupportsCertificate(leaf) != nil {
		return issue(ca.HasRSALeaf(host), ca.RSALeaf)
	}
	return leaf, err
}

// connQueue is the listener through which entrances feed the server.
type connQueue struct {
	conns  chan net.Conn
	closed <-chan struct{}
}

func (q *connQueue) push(conn net.Conn) {
	select {
	case q.conns <- conn:
	case <-q.closed:
		_ = conn.Close()
	}
}

func (q *connQueue) Accept() (net.Conn, error) {
	select {
	case conn := <-q.conns:
		return conn, nil
	case <-q.closed:
		return nil, net.ErrClosed
	}
}

// Close has nothing to do: the channel closed tells Accept of the shutdown.
func (*connQueue) Close() error { return nil }

func (*connQueue) Addr() net.Addr { return &net.TCPAddr{} }

// ErrorLog returns a logger for an http.Server.
func ErrorLog(logger *zap.Logger) *log.Logger { return log.New(serverLog{logger}, "", 0) }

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
