package pep

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"

	"github.com/elazarl/goproxy"
)

const tunnelEstablished = "HTTP/1.1 200 Connection established\r\n\r\n"

type exchangeKey struct{}

// newTunnels sets goproxy to do one thing: hand over the socket of a CONNECT. It
// gets no transport, so it can dial nothing, and its own CA is never used.
func (g *Gateway) newTunnels() *goproxy.ProxyHttpServer {
	proxy := &goproxy.ProxyHttpServer{Logger: g.server.ErrorLog}
	handOver := &goproxy.ConnectAction{Action: goproxy.ConnectHijack, Hijack: func(r *http.Request, _ net.Conn, _ *goproxy.ProxyCtx) {
		g.enterTunnel(r.Context().Value(exchangeKey{}).(*exchange))
	}}
	proxy.OnRequest().HandleConnectFunc(func(host string, _ *goproxy.ProxyCtx) (*goproxy.ConnectAction, string) {
		return handOver, host
	})
	return proxy
}

// openTunnel judges identity, host and port. The rest is judged per request,
// unless a tcp grant makes the connection itself the request.
func (g *Gateway) openTunnel(x *exchange) error {
	if grantsTCP(x.session, x.target.Origin) {
		return g.openTCP(x, x.target.Origin, x.acceptConnect)
	}
	if err := x.evaluation.Reach(); err != nil {
		return err
	}
	g.tunnels.ServeHTTP(tunnelWriter{x.writer, x}, x.request.WithContext(context.WithValue(x.ctx, exchangeKey{}, x)))
	return nil
}

func (g *Gateway) enterTunnel(x *exchange) {
	outer := x.conn
	inner := &clientConn{Conn: outer.Conn, gateway: g, unread: x.early, claim: x.claim, advertise: outer.advertise, tunnel: x.asked}
	inner.unasked.Store(x.session.Ungranted(x.target.Origin))
	outer.handOver(inner)
	if _, err := io.WriteString(inner, tunnelEstablished); err != nil {
		_ = inner.Close()
		return
	}
	go g.intercept(inner)
}

// tunnelWriter keeps the bytes that goproxy's hijack would drop: a client may send
// its TLS hello right behind the CONNECT.
type tunnelWriter struct {
	http.ResponseWriter
	x *exchange
}

func (w tunnelWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := w.x.hijack()
	if err == nil {
		early, _ := buffered.Peek(buffered.Reader.Buffered()) // they are in the buffer
		w.x.early = bytes.Clone(early)
	}
	return conn, buffered, err
}
