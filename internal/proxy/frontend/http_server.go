package frontend

import (
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/elazarl/goproxy"
	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/socket"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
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
		tls:   newTLSConfig(),
	}
	h.server = &http.Server{
		Handler:           http.HandlerFunc(serveHTTP),
		ReadHeaderTimeout: headerWait,
		IdleTimeout:       keepAliveWait,
		// Twice our own limit, so that most oversized heads get a refusal with a reason.
		MaxHeaderBytes:               2 * httpreq.MaxHeaderBytes,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     ErrorLog(s.Logger),
		Protocols:                    &http.Protocols{},
		HTTP2: &http.HTTP2Config{
			// A connection keeps a buffer for the largest frame that it was sent.
			MaxReadFrameSize: maxFrameBytes,
			// A client offers h2 whatever its suites are.
			PermitProhibitedCipherSuites: true,
			// net/http resets such a stream before any handler, so only the operator can be told why.
			CountError: func(kind string) {
				if strings.HasSuffix(kind, "_bad_path") {
					s.Logger.Warn("an HTTP/2 request was reset because its path is malformed; write a % that starts no escape as %25")
				}
			},
		},
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, clientConnOf(conn))
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateIdle {
				clientConnOf(conn).expectHead()
			}
		},
	}
	h.server.Protocols.SetHTTP1(true)
	h.server.Protocols.SetHTTP2(true)
	h.server.Protocols.SetUnencryptedHTTP2(true)
	h.tunnels = newTunnels(h.server.ErrorLog)
	s.loops.Go(func() { _ = h.server.Serve(h.queue) }) // ends only at Shutdown
	return h
}

func clientConnOf(conn net.Conn) *clientConn {
	switch conn := conn.(type) {
	case *http1Conn:
		return conn.client
	case securedHTTP1Conn:
		return conn.client
	}
	return socket.BeneathTLS(conn).(*clientConn)
}

func (h *httpServer) servePlain(conn *clientConn) { h.queue.push(&http1Conn{Conn: conn, client: conn}) }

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
		h.serveTLS(conn)
	default:
		h.servePlain(conn)
	}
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
	case strings.HasPrefix(text, "http2: server connection error"):
		l.logger.Warn("an HTTP/2 connection was closed because its frames are malformed, or a request's headers are larger than 128 KiB")
	default:
		l.logger.Debug(text)
	}
	return len(line), nil
}
