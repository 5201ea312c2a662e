package pep

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"strings"

	"github.com/egress-pep/egress-pep/dnsguard"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// dialInside connects to the sandbox's own server, if that is what a client has asked
// the proxy for. No value of NO_PROXY keeps every client from doing so: Python knows no
// address ranges, and needs a spelling of [::] that makes httpx fail. It returns nil if
// there is no such server, or if the approver gave the name another meaning.
func dialInside(x *exchange) net.Conn {
	to := x.target.Origin
	if x.conn.dialInside == nil || !x.conn.explicit || to.Scheme != "http" && x.request.Method != http.MethodConnect {
		return nil
	}
	if root := x.session.RootSpec(); root.Names(to.Host) && root.Reaches(to.Host, to.Port) {
		return nil
	}
	server, _ := x.conn.dialInside(string(to.Host), to.Port) // without one, the request is judged as any other
	return server
}

// relayInside neither judges nor records, since nothing leaves the sandbox.
func (g *Gateway) relayInside(x *exchange, server net.Conn) error {
	defer server.Close()
	defer g.closeAtShutdown(server)()
	x.idle.Stop()
	if x.request.Method != http.MethodConnect {
		x.release()
		proxy := httputil.ReverseProxy{
			Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.RawQuery = r.In.URL.RawQuery },
			Transport: &http.Transport{
				DialContext:       func(context.Context, string, string) (net.Conn, error) { return server, nil },
				DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxResponseHeadBytes,
			},
			FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		}
		proxy.ServeHTTP(x.writer, x.request)
		return nil
	}
	fromClient, err := x.acceptConnect()
	if err != nil {
		return errClientGone
	}
	defer g.closeAtShutdown(x.conn)()
	// Each end learns of the other's failure from the close.
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, _ = io.Copy(server, fromClient)
		_ = closeWrite(server)
	}()
	_, _ = io.Copy(x.conn, server)
	_ = x.conn.CloseWrite()
	<-sent
	return nil
}

// answerLocalNames resolves the names under localhost to loopback (RFC 6761), as some
// clients do by themselves. One that the approver named keeps its usual answer.
func (g *Gateway) answerLocalNames(resolver *dnsguard.Server, claim permits.Claim) {
	isLocal := func(name string) bool {
		host, err := mission.ParseHost(name)
		if err != nil || !strings.HasSuffix("."+string(host), ".localhost") {
			return false
		}
		session, _ := g.sessionOf(claim) // a Mission that is not active still has its grants
		return host == "localhost" || session != nil && !session.RootSpec().Names(host)
	}
	decide, answer := resolver.Decide, resolver.OwnAnswer
	resolver.Decide = func(client netip.Addr, name string) *mission.Refusal {
		if isLocal(name) {
			return nil
		}
		return decide(client, name)
	}
	resolver.OwnAnswer = func(name string) (netip.Addr, error) {
		if isLocal(name) {
			return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
		}
		return answer(name)
	}
}
