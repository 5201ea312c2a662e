package frontend

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log"
	"net"
	"net/http"

	"github.com/elazarl/goproxy"

	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
	"github.com/egress-pep/egress-pep/mission"
)

const tunnelEstablished = "HTTP/1.1 200 Connection established\r\n\r\n"

type tunnelKey struct{}

// newTunnels sets goproxy to do one thing: hand over the socket of a CONNECT. It
// gets no transport, so it can dial nothing, and its own CA is never used.
func newTunnels(logger *log.Logger) *goproxy.ProxyHttpServer {
	proxy := &goproxy.ProxyHttpServer{Logger: logger}
	handOver := &goproxy.ConnectAction{Action: goproxy.ConnectHijack, Hijack: func(r *http.Request, _ net.Conn, _ *goproxy.ProxyCtx) {
		r.Context().Value(tunnelKey{}).(*tunnel).enter()
	}}
	proxy.OnRequest().HandleConnectFunc(func(host string, _ *goproxy.ProxyCtx) (*goproxy.ConnectAction, string) {
		return handOver, host
	})
	return proxy
}

// openTunnel decides on the host and port. The rest is decided for each request, unless a tcp
// grant makes the connection itself the request.
func openTunnel(x *httpExchange) error {
	if grantsTCP(x.session, x.target.Origin) {
		// Unlike x.ctx, the request's context ends when the client leaves.
		input := pipeline.Input{Permit: x.request.Header.Get(httpreq.PermitHeader), ClientLeft: x.request.Context().Done()}
		return openTCP(x.exchange, x.target.Origin, input, func() (io.Reader, error) { return acceptConnect(x) })
	}
	ungranted, err := x.evaluation.Connect()
	if err == nil {
		t := &tunnel{ResponseWriter: x.client.writer, x: x, ungranted: ungranted}
		x.server.http.tunnels.ServeHTTP(t, x.request.WithContext(context.WithValue(x.ctx, tunnelKey{}, t)))
	}
	return err
}

// tunnel is a CONNECT on its way through goproxy.
type tunnel struct {
	http.ResponseWriter
	x         *httpExchange
	ungranted *mission.Refusal
	// early is what the client sent behind its CONNECT, such as a TLS hello. goproxy would drop it.
	early []byte
}

func (t *tunnel) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := t.x.client.hijack()
	if err == nil {
		early, _ := buffered.Peek(buffered.Reader.Buffered()) // they are in the buffer
		t.early = bytes.Clone(early)
	}
	return conn, buffered, err
}

func (t *tunnel) enter() {
	x, outer := t.x, t.x.conn
	inner := &clientConn{Conn: outer.Conn, Via: httpreq.Via{Tunnel: x.asked}, server: x.server, unread: t.early, claim: x.claim, advertise: outer.advertise}
	inner.ungranted.Store(t.ungranted)
	outer.handOver(inner)
	if _, err := io.WriteString(inner, tunnelEstablished); err != nil {
		_ = inner.Close()
		return
	}
	go x.server.http.intercept(inner)
}

// acceptConnect answers a CONNECT, and returns all that the client sends behind it.
func acceptConnect(x *httpExchange) (io.Reader, error) {
	client, buffered, err := x.client.hijack()
	if err != nil {
		return nil, err
	}
	x.closeLater(client)
	_, err = io.WriteString(client, tunnelEstablished)
	return buffered, err
}
