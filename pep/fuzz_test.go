package pep

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/egress-pep/egress-pep/mission"
)

// FuzzRequestHead shows that net/http reads the judged target from what would be sent,
// and that nothing meant for the gateway goes with it.
func FuzzRequestHead(f *testing.F) {
	for _, seed := range []string{
		"GET /a%2Fb;c?d=e HTTP/1.1\r\nHost: A.test:443\r\nConnection: x-gone\r\nX-Gone: 1\r\nMission-Permit: p",
		"POST http://a.test?x HTTP/1.1\r\nHost: b.test\r\nProxy-Authorization: Basic dTp0\r\nTransfer-Encoding: chunked",
		"CONNECT [::1]:443 HTTP/1.1", "GET /a/%2e%2e/b HTTP/1.1\r\nHost: a.test", "GET / HTTP/1.1\r\nHost: b.test", "OPTIONS * HTTP/1.1\r\nHost: a.test",
		"GET /?_method=PUT HTTP/1.1\r\nHost: a.test", "GET / HTTP/1.1\r\nHost: a.test\r\nX_Original_Url: /b",
		"GET //b.test/ HTTP/1.1\r\nHost: a.test\r\nConnection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==",
	} {
		f.Add(seed+"\r\n\r\n", true)
		f.Add(seed+"\r\n\r\n", false)
	}
	f.Fuzz(func(t *testing.T, text string, inTunnel bool) {
		r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(text)))
		if err != nil {
			return
		}
		conn := &clientConn{explicit: !inTunnel}
		if inTunnel {
			conn.tunnel, r.TLS = mission.Origin{Scheme: "https", Host: "a.test", Port: 443}, &tls.ConnectionState{ServerName: "a.test"}
		}
		if _, password, ok := (&http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}).BasicAuth(); ok &&
			len(r.Header["Proxy-Authorization"]) == 1 && proxyToken(r) != password {
			t.Fatalf("the token is %q; net/http has %q", proxyToken(r), password)
		}
		var h head
		target, err := readTarget(r, conn)
		if err == nil {
			h, err = readHead(r, target)
		}
		if err != nil {
			if _, ok := errors.AsType[*mission.Refusal](err); !ok || strings.ContainsAny(err.Error(), "\x00\x1b\r\n\u202e") {
				t.Fatalf("unfit error %q", err)
			}
			return
		}
		if inTunnel && target.Origin != conn.tunnel {
			t.Fatalf("%s passed in a tunnel to %s", target, conn.tunnel)
		}
		for _, name := range slices.Concat(hopByHop, overrides, []string{permitHeader, "Host", "Content-Length"}) {
			if h.header[name] != nil {
				t.Fatalf("%s would be sent", name)
			}
		}
		sent, err := http.ReadRequest(bufio.NewReader(strings.NewReader("GET " + target.String() + " HTTP/1.1\r\n\r\n")))
		if err != nil || sent.URL.EscapedPath() != target.Path() || sent.URL.RawQuery != target.Query {
			t.Fatalf("net/http reads %s as %v, %v", target, sent, err)
		}
		if named, err := mission.ParseOrigin(target.Scheme, h.authority); named != target.Origin || (r.URL.Path != "" && sent.URL.Path != r.URL.Path) {
			t.Fatalf("%s would go to %s with the Host %s, %v", r.URL, sent.URL, h.authority, err)
		}
	})
}

// cannedClient has fixed bytes to read, keeps what it is sent, and touches no network.
type cannedClient struct {
	net.Conn
	from  io.Reader
	heard bytes.Buffer
}

func (c *cannedClient) Read(p []byte) (int, error)    { return c.from.Read(p) }
func (c *cannedClient) Write(p []byte) (int, error)   { return c.heard.Write(p) }
func (*cannedClient) SetReadDeadline(time.Time) error { return nil }

func FuzzPeekAtAHelloLosesNothing(f *testing.F) {
	g := &Gateway{closing: context.Background()}
	for name, want := range map[string]mission.Host{"A.test": "a.test", "not a host": "", "": ""} {
		client := &cannedClient{from: strings.NewReader("")}
		_ = tls.Client(client, &tls.Config{ServerName: name, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake() // only its hello is wanted
		hello := client.heard.Bytes()
		if got := g.peekServerName(&clientConn{Conn: &cannedClient{from: bytes.NewReader(hello)}}, time.Minute); got != want {
			f.Fatalf("the hello for %q names %q", name, got)
		}
		f.Add(slices.Concat(hello, []byte("early")))
		f.Add(hello[:len(hello)/2])
	}
	f.Add([]byte("SSH-2.0\r\n"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		var hosts []mission.Host
		for _, from := range []io.Reader{bytes.NewReader(sent), iotest.OneByteReader(bytes.NewReader(sent))} {
			client := &cannedClient{from: from}
			conn := &clientConn{Conn: client}
			hosts = append(hosts, g.peekServerName(conn, time.Minute))
			if again, err := io.ReadAll(conn); err != nil || !bytes.Equal(again, sent) || client.heard.Len() > 0 {
				t.Fatalf("left %q, %v, and answered %q", again, err, client.heard.Bytes())
			}
		}
		if hosts[0] != hosts[1] {
			t.Fatalf("whole and byte by byte, it names %q", hosts)
		}
	})
}
