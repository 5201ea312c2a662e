package test

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/coder/websocket"
)

const anything = accepted + `
grants:
  - {url: "https://api.test", methods: [GET, HEAD, POST, PUT, OPTIONS, WEBSOCKET], params: any, legs: []}
  - {url: "https://other.test", methods: [GET, HEAD, POST, PUT, OPTIONS, WEBSOCKET], params: any, legs: []}
  - {url: "http://plain.test", methods: [GET, POST, WEBSOCKET], params: any, legs: []}
`

func TestEveryEntranceSpeaksBothVersionsWithTrailers(t *testing.T) {
	w := newWorld(t)
	w.upstream.routes.HandleFunc("/call", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Trailer", "Grpc-Status")
		_, _ = io.WriteString(w, "answer")
		w.Header().Set("Grpc-Status", "0")
	})
	g := w.serve()
	m := w.create(anything, "--source", "127.0.0.1")
	agents := map[*agent]string{
		g.agent(m): "HTTP/2.0", g.agent(m).overHTTP1(): "HTTP/1.1",
		g.transparentAgent(): "HTTP/2.0", g.transparentAgent().overHTTP1(): "HTTP/1.1",
	}
	for a, clientProto := range agents {
		for origin, upstreamProto := range map[string]string{"https://api.test": "HTTP/2.0", "https://other.test": "HTTP/1.1", "http://plain.test": "HTTP/1.1"} {
			request := newRequest(http.MethodPost, origin+"/call", "question", "Te: trailers", "Anthropic-Version: 1")
			request.ContentLength, request.Trailer = -1, http.Header{"X-Checksum": {"abc"}}
			r := passes(t, a.send(request))
			if strings.HasPrefix(origin, "https") {
				equal(t, "the client's protocol", r.proto, clientProto)
			}
			equal(t, origin+" answer", r.body+r.trailer.Get("Grpc-Status"), "answer0")
			got := w.upstream.last()
			equal(t, origin+" request", fmt.Sprint(got.proto, got.body, got.trailer.Get("X-Checksum"), got.header.Get("Te"), got.header.Get("Anthropic-Version")),
				upstreamProto+"questionabctrailers1")
			equal(t, "Proxy-Authorization", got.header.Get("Proxy-Authorization"), "")
		}
	}
}

func TestStreamsAreNotBuffered(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(anything)
	for i, a := range []*agent{g.agent(m), g.agent(m).overHTTP1()} {
		path := fmt.Sprint("/events", i)
		lines, _ := w.upstream.stream(path)
		// Each line is written only after the client has the one before.
		body := a.open("https://api.test" + path)
		for _, line := range []string{"one", "two", "three"} {
			lines <- line
			nextLine(t, body, line)
		}
		close(lines)
		_, err := body.ReadByte()
		equal(t, "the end", err, io.EOF)
	}
}

func echoWebSocket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"chat"}})
	if err != nil {
		return
	}
	defer func() { _ = conn.CloseNow() }()
	// The greeting may share a packet with the handshake's answer.
	message := []byte("hello")
	for err == nil {
		if err = conn.Write(r.Context(), websocket.MessageText, message); err == nil {
			_, message, err = conn.Read(r.Context())
		}
	}
}

func (a *agent) webSocket(target string) *websocket.Conn {
	a.t.Helper()
	conn, _, err := websocket.Dial(a.t.Context(), target, &websocket.DialOptions{HTTPClient: a.client, Subprotocols: []string{"chat"}}) //nolint:bodyclose // the library owns it
	must(a.t, err)
	a.t.Cleanup(func() { _ = conn.CloseNow() })
	_, greeting, err := conn.Read(a.t.Context())
	must(a.t, err)
	equal(a.t, "greeting", string(greeting)+conn.Subprotocol(), "hellochat")
	return conn
}

func echo(conn *websocket.Conn, text string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := conn.Write(ctx, websocket.MessageText, []byte(text)); err != nil {
		return "", err
	}
	_, message, err := conn.Read(ctx)
	return string(message), err
}

func TestWebSocket(t *testing.T) {
	w := newWorld(t)
	w.upstream.routes.HandleFunc("/socket", echoWebSocket)
	_, _, a := w.served(anything)
	passes(t, a.get("https://api.test/warms-an-http2-connection"))
	for _, target := range []string{"wss://api.test/socket", "ws://plain.test/socket"} {
		conn := a.webSocket(target)
		answer, err := echo(conn, "ping")
		must(t, err)
		equal(t, "echo", answer, "ping")
		must(t, conn.Close(websocket.StatusNormalClosure, ""))
	}
}

func TestResponseFraming(t *testing.T) {
	w := newWorld(t)
	w.upstream.routes.HandleFunc("/unchanged", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNotModified) })
	w.upstream.routes.HandleFunc("/empty", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) })
	w.upstream.routes.HandleFunc("/sized", func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Content-Type"] = nil
		w.Header().Set("Content-Length", "6")
		_, _ = io.WriteString(w, "<html>")
	})
	g, m, _ := w.served(anything)
	// One connection carries them all, so a stray byte would spoil the next answer.
	c := g.secure(g.tunnel(m, "api.test:443"), "api.test")
	equal(t, "304", c.ask("GET /unchanged HTTP/1.1\nHost: api.test\n\n").code, http.StatusNotModified)
	equal(t, "204", c.ask("GET /empty HTTP/1.1\nHost: api.test\n\n").code, http.StatusNoContent)
	equal(t, "HEAD's length", c.ask("HEAD /sized HTTP/1.1\nHost: api.test\n\n").header.Get("Content-Length"), "6")
	r := passes(t, c.ask("GET /sized HTTP/1.1\nHost: api.test\n\n"))
	equal(t, "response", r.proto+r.body+r.header.Get("Content-Type"), "HTTP/1.1<html>")
}

func TestRequestsAreForwardedAsWritten(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(anything)
	c := g.secure(g.tunnel(m, "other.test:443"), "other.test")
	for _, tc := range []struct{ target, host, wantTarget, wantHost string }{
		{"/@scope%2fname", "other.test", "/@scope%2fname", "other.test"},
		{"/o/a%2Fb?x=%2f&y=a+b;c", "other.test:443", "/o/a%2Fb?x=%2f&y=a+b;c", "other.test:443"},
		{"/a|b%2Fc", "OTHER.test.", "/a%7Cb%2Fc", "other.test"},
		{"//twice", "other.test", "//twice", "other.test"},
	} {
		passes(t, c.ask(fmt.Sprintf("GET %s HTTP/1.1\nHost: %s\nConnection: X-Hop\nX-Hop: 1\n\n", tc.target, tc.host)))
		got := w.upstream.last()
		equal(t, "request", fmt.Sprint(got.uri, " ", got.host, " ", len(got.header)), tc.wantTarget+" "+tc.wantHost+" 0")
	}
	passes(t, c.ask("POST / HTTP/1.1\nHost: other.test\nContent-Encoding: gzip\nContent-Length: 3\n\n\x1f\x8b\x08"))
	equal(t, "coded body", w.upstream.last().header.Get("Content-Encoding")+w.upstream.last().body, "gzip\x1f\x8b\x08")
}

func TestExpectContinue(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(anything)
	const head = " / HTTP/1.1\nHost: api.test\nExpect: 100-continue\nContent-Length: 4\n\n"
	denied(t, g.secure(g.tunnel(m, "api.test:443"), "api.test").ask("PATCH"+head), "out_of_authority")
	w.upstream.expect(0)

	c := g.secure(g.tunnel(m, "api.test:443"), "api.test")
	equal(t, "interim status", c.ask("PUT"+head).code, http.StatusContinue)
	passes(t, c.ask("data"))
	equal(t, "body", w.upstream.last().body, "data")
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func digestOf(t *testing.T, content io.Reader) string {
	t.Helper()
	digest := sha256.New()
	_, err := io.Copy(digest, content)
	must(t, err)
	return fmt.Sprintf("%x", digest.Sum(nil))
}

func TestLargeBodiesPassWhole(t *testing.T) {
	const upload, download = 5 << 20, 110 << 20
	w := newWorld(t)
	w.configure("limits", "{parsed_body_bytes: 1MiB}")
	w.upstream.routes.HandleFunc("/big", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.Copy(w, noise(download)) })
	_, _, a := w.served(anything)
	request, err := http.NewRequest(http.MethodPut, "https://api.test/", noise(upload))
	must(t, err)
	passes(t, a.send(request))
	equal(t, "upload", digestOf(t, strings.NewReader(w.upstream.last().body)), digestOf(t, noise(upload)))
	equal(t, "download", digestOf(t, a.open("http://plain.test/big")), digestOf(t, noise(download)))
}

func TestABrokenResponseNeverLooksWhole(t *testing.T) {
	w := newWorld(t)
	w.configure("limits", "{idle: 3s}")
	w.upstream.routes.HandleFunc("/cut", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "half")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	w.upstream.stream("/stalls")
	g, m, a := w.served(anything)
	for _, r := range []reply{a.get("https://other.test/cut"), g.agent(m).overHTTP1().get("https://other.test/cut"), a.get("https://api.test/stalls")} {
		if r.err == nil {
			t.Errorf("the client saw no error: %s", r)
		}
	}
	eventually(t, "three failures are logged", func() bool {
		return len(w.records("a failure", func(r record) bool { return r.Outcome == "failed" })) == 3
	})
}

func TestAWriteIsNeverSentTwice(t *testing.T) {
	w := newWorld(t)
	w.upstream.routes.HandleFunc("/drop", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	_, _, a := w.served(anything)
	// net/http would repeat each of these after a reused connection fails.
	for i, request := range []*http.Request{
		newRequest(http.MethodPost, "https://other.test/drop", "a=1", "Idempotency-Key: 1"),
		newRequest(http.MethodPost, "https://other.test/drop", "", "X-Idempotency-Key: 1"),
		newRequest(http.MethodOptions, "https://other.test/drop", ""),
		newRequest(http.MethodGet, "https://other.test/drop", "a=1"),
	} {
		passes(t, a.get("https://other.test/leaves-an-idle-connection"))
		refused(t, a.send(request), http.StatusBadGateway, "channel_failure")
		w.upstream.expect(2 * (i + 1))
	}
	equal(t, "the key", w.upstream.all()[1].header.Get("Idempotency-Key"), "1")
}

// eagerConn sends a CONNECT in one packet with the first bytes of the tunnel.
type eagerConn struct {
	*wire
	connect string
	joined  bool
}

func (c *eagerConn) Write(p []byte) (int, error) {
	_, err := c.Conn.Write(append([]byte(c.connect), p...))
	c.connect = ""
	return len(p), err
}

func (c *eagerConn) Read(p []byte) (int, error) {
	if !c.joined {
		c.joined = true
		passes(c.t, c.hear(http.MethodConnect))
	}
	return c.in.Read(p)
}

func TestBytesBehindAConnectAreKept(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(anything)
	eager := &eagerConn{wire: dial(t, g.Proxy), connect: "CONNECT api.test:443 HTTP/1.1\r\nHost: api.test:443\r\n" + proxyAuthorization(m) + "\r\n\r\n"}
	passes(t, g.secure(&wire{t: t, Conn: eager}, "api.test").ask("GET / HTTP/1.1\nHost: api.test\n\n"))
	// Some clients tunnel plain HTTP too.
	passes(t, g.tunnel(m, "plain.test:80").ask("GET / HTTP/1.1\nHost: plain.test\n\n"))
}

func TestAnAddressGetsAValidCertificate(t *testing.T) {
	w := newWorld(t)
	origin := "https://" + w.upstream.secure.Addr().String()
	g, m, a := w.served(accepted + "grants: [{url: '" + origin + "'}, {url: 'https://[::1]:1'}]")
	passes(t, a.get(origin))
	must(t, g.secure(g.tunnel(m, "[::1]:1"), "::1").Conn.(*tls.Conn).Handshake())
}

func TestABurstOfTunnels(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(anything)
	equal(t, "passed", countPassed(together(100, func(int) reply { return g.agent(m).get("https://api.test/") })), 100)
}

func TestShutdownLetsAStreamFinish(t *testing.T) {
	w := newWorld(t)
	w.configure("limits", "{shutdown: 5m}")
	lines, _ := w.upstream.stream("/events")
	g, _, a := w.served(anything)
	equal(t, "readyz", passes(t, g.newAgent().get("http://"+g.Admin+"/readyz")).body, "ready\n")
	body := a.open("https://api.test/events")

	g.signal(syscall.SIGTERM)
	eventually(t, "the proxy port closes", func() bool {
		conn, err := net.Dial("tcp", g.Proxy)
		return err != nil || conn.Close() != nil
	})
	lines <- "still here"
	nextLine(t, body, "still here")
	close(lines)
	equal(t, "status", g.wait().status, 0)
	w.records("the stream's end", func(r record) bool { return r.Outcome == "completed" })
	w.cli("audit", "verify")
}
