package test

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// gateway is a running `serve`.
type gateway struct {
	*process
	w                              *world
	Proxy, Admin, DNS, HTTP, HTTPS string
	roots                          *x509.CertPool
}

func (w *world) serve() *gateway {
	w.t.Helper()
	g := &gateway{process: w.start("serve"), w: w, roots: x509.NewCertPool()}
	eventually(w.t, "serve listens", func() bool {
		for line := range strings.Lines(g.stderr.String()) {
			if strings.HasPrefix(line, "egress-pep:") {
				w.t.Fatal(line)
			}
			var addresses struct{ Proxy, Admin, DNS, HTTP, HTTPS string }
			if json.Unmarshal([]byte(line), &addresses) == nil && addresses.Proxy != "" {
				g.Proxy, g.Admin, g.DNS, g.HTTP, g.HTTPS = addresses.Proxy, addresses.Admin, addresses.DNS, addresses.HTTP, addresses.HTTPS
				return true
			}
		}
		return false
	})
	g.roots.AppendCertsFromPEM([]byte(w.cli("ca")))
	return g
}

func (g *gateway) signal(signal syscall.Signal) { must(g.w.t, g.Process.Signal(signal)) }

func (g *gateway) stop() {
	g.w.t.Helper()
	g.signal(syscall.SIGTERM)
	if out := g.wait(); out.status != 0 {
		g.w.t.Errorf("serve ended with %s", out)
	}
}

// served is the usual start: a gateway, a Mission, and its agent.
func (w *world) served(file string) (*gateway, issued, *agent) {
	w.t.Helper()
	g := w.serve()
	m := w.create(file)
	return g, m, g.agent(m)
}

// agent is an HTTP client in a sandbox.
type agent struct {
	t         *testing.T
	transport *http.Transport
	client    *http.Client
	// sockets has each syscall.RawConn that dialer has made.
	dialer  net.Dialer
	sockets sync.Map
}

func (g *gateway) newAgent() *agent {
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: g.roots}, ForceAttemptHTTP2: true, DisableCompression: true}
	g.w.t.Cleanup(transport.CloseIdleConnections)
	a := &agent{t: g.w.t, transport: transport, client: &http.Client{
		Transport: transport, Timeout: 2 * patience,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	a.dialer.Control = func(_, _ string, socket syscall.RawConn) error {
		a.sockets.Store(socket, nil)
		return nil
	}
	transport.DialContext = a.dialer.DialContext
	return a
}

// dropClosedConnections asks the kernel whether the gateway has closed a kept connection, as it
// does when a Mission changes. net/http learns of that a moment later, and would fail a request
// that it sent meanwhile.
func (a *agent) dropClosedConnections() {
	const peerClosed = 0x2000 // POLLRDHUP, which only Linux defines
	for socket := range a.sockets.Range {
		closed := false
		err := socket.(syscall.RawConn).Control(func(fd uintptr) {
			ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: peerClosed}}, 0)
			closed = ready > 0
		})
		if closed {
			a.transport.CloseIdleConnections()
		}
		if closed || err != nil {
			a.sockets.Delete(socket)
		}
	}
}

// agent uses the proxy with the Mission's token.
func (g *gateway) agent(m issued) *agent {
	a := g.newAgent()
	proxy := &url.URL{Scheme: "http", Host: g.Proxy}
	if m.Token != "" {
		proxy.User = url.UserPassword("anyone", m.Token)
	}
	a.transport.Proxy = http.ProxyURL(proxy)
	a.transport.OnProxyConnectResponse = func(_ context.Context, _ *url.URL, _ *http.Request, response *http.Response) error {
		if response.StatusCode == http.StatusOK {
			return nil
		}
		return refusedConnect{readReply(response)}
	}
	return a
}

// transparentAgent knows of no proxy: its connections just arrive at the gateway.
func (g *gateway) transparentAgent() *agent {
	a := g.newAgent()
	a.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		to := g.HTTPS
		if strings.HasSuffix(address, ":80") {
			to = g.HTTP
		}
		return a.dialer.DialContext(ctx, network, to)
	}
	return a
}

func (a *agent) overHTTP1() *agent {
	a.transport.ForceAttemptHTTP2 = false
	return a
}

type refusedConnect struct{ reply reply }

func (refusedConnect) Error() string { return "the CONNECT was refused" }

// reply is a response with its body read, or the error in its place.
type reply struct {
	code        int
	proto, body string
	header      http.Header
	trailer     http.Header
	err         error

	Reason, Detail, Message string
	EvaluationID            string `json:"evaluation_id"`
	ApprovalID              string `json:"approval_id"`
}

func (r reply) String() string { return fmt.Sprintf("%d %.600s (%v)", r.code, r.body, r.err) }

func readReply(response *http.Response) reply {
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	r := reply{code: response.StatusCode, proto: response.Proto, body: string(body), header: response.Header, trailer: response.Trailer, err: err}
	if response.Header.Get("Proxy-Status") != "" && len(body) > 0 {
		r.err = errors.Join(err, json.Unmarshal(body, &r))
	}
	return r
}

const (
	asJSON = "Content-Type: application/json"
	asForm = "Content-Type: application/x-www-form-urlencoded"
)

// newRequest takes a body for a form, unless a header says otherwise.
func newRequest(method, target, body string, headers ...string) *http.Request {
	request, err := http.NewRequest(method, target, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	if body != "" && request.Header["Content-Type"] == nil {
		request.Header.Set("Content-Type", strings.TrimPrefix(asForm, "Content-Type: "))
	}
	return request
}

func (a *agent) send(request *http.Request) reply {
	a.dropClosedConnections()
	response, err := a.client.Do(request)
	if refused, ok := errors.AsType[refusedConnect](err); ok {
		return refused.reply
	}
	if err != nil {
		return reply{err: err}
	}
	return readReply(response)
}

func (a *agent) get(target string, headers ...string) reply {
	return a.send(newRequest(http.MethodGet, target, "", headers...))
}

func (a *agent) post(target, body string, headers ...string) reply {
	return a.send(newRequest(http.MethodPost, target, body, headers...))
}

// open returns a response's body while it is still arriving.
func (a *agent) open(target string) *bufio.Reader {
	a.t.Helper()
	a.dropClosedConnections()
	response, err := a.client.Get(target)
	must(a.t, err)
	a.t.Cleanup(func() { _ = response.Body.Close() })
	equal(a.t, "status", response.StatusCode, http.StatusOK)
	return bufio.NewReader(response.Body)
}

func nextLine(t *testing.T, from *bufio.Reader, want string) {
	t.Helper()
	line, err := from.ReadString('\n')
	must(t, err)
	equal(t, "line", line, want+"\n")
}

func passes(t *testing.T, r reply) reply {
	t.Helper()
	if r.err != nil || r.code != http.StatusOK {
		t.Fatalf("want 200, got %s", r)
	}
	return r
}

// refused checks the whole form of a refusal.
func refused(t *testing.T, r reply, status int, reason string) reply {
	t.Helper()
	if r.err != nil || r.code != status || r.Reason != reason {
		t.Errorf("want %d %s, got %s", status, reason, r)
		return r
	}
	contains(t, r.header.Get("Proxy-Status"), `details="`+reason+`"`)
	if r.header.Get("Content-Type") != "application/problem+json" || r.EvaluationID == "" || r.Detail == "" || r.Message != r.Detail {
		t.Errorf("the refusal is incomplete: %v %s", r.header, r)
	}
	return r
}

func denied(t *testing.T, r reply, reason string) reply {
	t.Helper()
	return refused(t, r, http.StatusForbidden, reason)
}

func countPassed(replies []reply) (passed int) {
	for _, r := range replies {
		if r.code == http.StatusOK {
			passed++
		}
	}
	return passed
}

// wire is a connection on which a test writes HTTP by hand.
type wire struct {
	t *testing.T
	net.Conn
	in *bufio.Reader
}

func dial(t *testing.T, address string) *wire {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(patience)))
	return &wire{t, conn, bufio.NewReader(conn)}
}

func proxyAuthorization(m issued) string {
	return "Proxy-Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("x:"+m.Token))
}

// say takes "\n" for a line's end.
func (c *wire) say(text string) {
	c.t.Helper()
	_, err := io.WriteString(c, strings.ReplaceAll(text, "\n", "\r\n"))
	must(c.t, err)
}

func (c *wire) hear(method string) reply {
	response, err := http.ReadResponse(c.in, &http.Request{Method: method})
	if err != nil {
		return reply{err: err}
	}
	if method == http.MethodConnect && response.StatusCode == http.StatusOK {
		response.Body = http.NoBody
	}
	return readReply(response)
}

func (c *wire) ask(text string) reply {
	c.t.Helper()
	c.say(text)
	method, _, _ := strings.Cut(text, " ")
	return c.hear(method)
}

func (g *gateway) tunnel(m issued, target string) *wire {
	g.w.t.Helper()
	c := dial(g.w.t, g.Proxy)
	passes(g.w.t, c.ask(fmt.Sprintf("CONNECT %s HTTP/1.1\nHost: %[1]s\n%s\n\n", target, proxyAuthorization(m))))
	return c
}

func (g *gateway) secure(c *wire, serverName string) *wire {
	conn := tls.Client(c.Conn, &tls.Config{RootCAs: g.roots, ServerName: serverName})
	return &wire{c.t, conn, bufio.NewReader(conn)}
}

// closed reports whether the other side has ended the connection.
func (c *wire) closed() bool {
	_, err := io.Copy(io.Discard, c.in)
	timeout, ok := errors.AsType[net.Error](err)
	return !ok || !timeout.Timeout()
}
