package frontend

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"

	"github.com/egress-pep/egress-pep/internal/base/socket"
	"github.com/egress-pep/egress-pep/internal/proxy/upstream"
)

// dialInside connects to the sandbox's own server, if that is what a client has asked
// the proxy for. No value of NO_PROXY keeps every client from doing so: Python knows no
// address ranges, and needs a spelling of [::] that makes httpx fail. It returns nil if
// there is no such server, or if the approver gave the name another meaning.
func dialInside(x *httpExchange) net.Conn {
	to := x.target.Origin
	if x.conn.dialInside == nil || !x.conn.Explicit || to.Scheme != "http" && x.request.Method != http.MethodConnect {
		return nil
	}
	if root := x.session.Missions().Root().Spec; root.Names(to.Host) && root.Reaches(to.Host, to.Port) {
		return nil
	}
	server, _ := x.conn.dialInside(string(to.Host), to.Port) // without one, the request is judged as any other
	return server
}

// relayInside neither judges nor records, since nothing leaves the sandbox.
func relayInside(x *httpExchange, server net.Conn) error {
	defer server.Close()
	defer x.server.closeAtShutdown(server)()
	x.idle.timer.Stop()
	if x.request.Method != http.MethodConnect {
		x.client.release()
		proxy := httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
			Transport: &http.Transport{
				DialContext:       func(context.Context, string, string) (net.Conn, error) { return server, nil },
				DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: upstream.MaxResponseHeadBytes,
			},
			FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		}
		proxy.ServeHTTP(x.client.writer, x.request)
		return nil
	}
	fromClient, err := acceptConnect(x)
	if err != nil {
		return errClientGone
	}
	defer x.server.closeAtShutdown(x.conn)()
	// Each end learns of the other's failure from the close.
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(server, fromClient)
		_ = socket.CloseWrite(server)
	}()
	_, _ = io.Copy(x.conn, server)
	_ = x.conn.CloseWrite()
	<-sent
	return nil
}
