package test

import (
	"bytes"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/miekg/dns"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/mission"
)

// upstream is the outside world: a web server on two ports and a resolver, which
// note all that reaches them.
type upstream struct {
	t             *testing.T
	ca            *custody.CA
	secure, plain net.Listener
	resolver      net.PacketConn
	routes        *http.ServeMux

	mu       sync.Mutex
	arrivals []arrival
	queries  []string
}

type arrival struct {
	method, host, uri, proto, body string
	header, trailer                http.Header
}

// http1Host is the host for which the upstream does not offer HTTP/2.
const http1Host = "other.test"

func newUpstream(t *testing.T, address string) *upstream {
	t.Helper()
	ca, err := custody.OpenCA(custody.CAOptions{KeysDir: t.TempDir()})
	must(t, err)
	u := &upstream{t: t, ca: ca, routes: http.NewServeMux()}
	u.plain = u.serve(listen(t, address))
	u.secure = u.serve(tls.NewListener(listen(t, address), &tls.Config{GetConfigForClient: u.tlsConfig}))

	u.resolver, err = net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	resolver := &dns.Server{PacketConn: u.resolver, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		u.mu.Lock()
		u.queries = append(u.queries, query.String())
		u.mu.Unlock()
		reply := new(dns.Msg).SetReply(query)
		if question := query.Question[0]; question.Qtype == dns.TypeA {
			reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: question.Name, Rrtype: dns.TypeA, Class: dns.ClassINET}, A: net.ParseIP(address)}}
		}
		reply.RecursionAvailable = true
		_ = w.WriteMsg(reply)
	})}
	go func() { _ = resolver.ActivateAndServe() }()
	t.Cleanup(func() { _ = u.resolver.Close() })
	return u
}

func listen(t *testing.T, address string) net.Listener {
	t.Helper()
	port := "0"
	if address == "127.0.0.1" {
		// A test may close the listener to be refused there, so no other test must get its port.
		port = reservePortNumber(t)
	}
	listener, err := net.Listen("tcp", address+":"+port)
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func portOf(listener net.Listener) string {
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	return port
}

func (u *upstream) tlsConfig(hello *tls.ClientHelloInfo) (*tls.Config, error) {
	name := mission.Host(hello.ServerName)
	if name == "" {
		name = "127.0.0.1"
	}
	leaf, err := u.ca.Leaf(name)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{*leaf}, NextProtos: []string{"h2", "http/1.1"}, ClientAuth: tls.RequestClientCert}
	if name == http1Host {
		config.NextProtos = config.NextProtos[1:]
	}
	return config, nil
}

func (u *upstream) serve(listener net.Listener) net.Listener {
	server := &http.Server{Handler: u, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }()
	u.t.Cleanup(func() { _ = server.Close() })
	return listener
}

// ServeHTTP notes a request as soon as its head is in, so that a partial one counts.
func (u *upstream) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	u.mu.Lock()
	at := len(u.arrivals)
	u.arrivals = append(u.arrivals, arrival{method: r.Method, host: r.Host, uri: r.RequestURI, proto: r.Proto, header: r.Header.Clone()})
	u.mu.Unlock()
	body, _ := io.ReadAll(r.Body) // a cut body is noted as far as it came
	u.mu.Lock()
	u.arrivals[at].body, u.arrivals[at].trailer = string(body), r.Trailer.Clone()
	u.mu.Unlock()

	r.Body = io.NopCloser(bytes.NewReader(body))
	if handler, pattern := u.routes.Handler(r); pattern != "" {
		handler.ServeHTTP(w, r)
		return
	}
	_, _ = io.WriteString(w, "ok")
}

func (u *upstream) all() []arrival {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.Clone(u.arrivals)
}

func (u *upstream) last() arrival {
	u.t.Helper()
	all := u.all()
	if len(all) == 0 {
		u.t.Fatal("the upstream received nothing")
	}
	return all[len(all)-1]
}

func (u *upstream) expect(requests int) {
	u.t.Helper()
	if all := u.all(); len(all) != requests {
		u.t.Errorf("the upstream received %d requests, want %d: %.2000v", len(all), requests, all)
	}
}

func (u *upstream) asked() string {
	u.mu.Lock()
	defer u.mu.Unlock()
	return strings.ToLower(strings.Join(u.queries, "\n"))
}

// stream serves a response whose lines the test supplies one by one. ended closes
// when the upstream sees the client go.
func (u *upstream) stream(path string) (lines chan<- string, ended <-chan struct{}) {
	feed, gone := make(chan string), make(chan struct{})
	u.routes.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
		defer close(gone)
		for http.NewResponseController(w).Flush() == nil {
			select {
			case line, more := <-feed:
				if !more {
					return
				}
				_, _ = io.WriteString(w, line+"\n")
			case <-r.Context().Done():
				return
			}
		}
	})
	return feed, gone
}
