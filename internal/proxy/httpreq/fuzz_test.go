package httpreq

import (
	"bufio"
	"crypto/tls"
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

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
		conn := Via{Explicit: !inTunnel}
		if inTunnel {
			conn.Tunnel, r.TLS = mission.Origin{Scheme: "https", Host: "a.test", Port: 443}, &tls.ConnectionState{ServerName: "a.test"}
		}
		if _, password, ok := (&http.Request{Header: http.Header{"Authorization": r.Header["Proxy-Authorization"]}}).BasicAuth(); ok &&
			len(r.Header["Proxy-Authorization"]) == 1 && ProxyToken(r) != password {
			t.Fatalf("the token is %q; net/http has %q", ProxyToken(r), password)
		}
		var h Head
		target, err := ReadTarget(r, conn)
		if err == nil {
			h, err = readHead(r, target)
		}
		if err != nil {
			if _, ok := errors.AsType[*mission.Refusal](err); !ok || strings.ContainsAny(err.Error(), "\x00\x1b\r\n\u202e") {
				t.Fatalf("unfit error %q", err)
			}
			return
		}
		if inTunnel && target.Origin != conn.Tunnel {
			t.Fatalf("%s passed in a tunnel to %s", target, conn.Tunnel)
		}
		for _, name := range slices.Concat(hopByHop, overrides, []string{PermitHeader, "Host", "Content-Length"}) {
			if h.header[name] != nil {
				t.Fatalf("%s would be sent", name)
			}
		}
		sent, err := http.ReadRequest(bufio.NewReader(strings.NewReader("GET " + target.String() + " HTTP/1.1\r\n\r\n")))
		if err != nil || sent.URL.EscapedPath() != target.Path() || sent.URL.RawQuery != target.Query {
			t.Fatalf("net/http reads %s as %v, %v", target, sent, err)
		}
		asked := r.URL.Path
		for strings.Contains(asked, "/./") {
			asked = strings.ReplaceAll(asked, "/./", "/")
		}
		if strings.HasSuffix(asked, "/.") {
			asked = strings.TrimSuffix(asked, ".")
		}
		if named, err := mission.ParseOrigin(target.Scheme, h.authority); named != target.Origin || (asked != "" && sent.URL.Path != asked) {
			t.Fatalf("%s would go to %s with the Host %s, %v", r.URL, sent.URL, h.authority, err)
		}
	})
}
