package dnsguard

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egress-pep/egress-pep/mission"
)

const stubProxyAddress = "10.0.0.9:3128"

// proxied returns a Dialer whose proxy is a pipe, and the targets that it is asked for.
func (n *stubNetwork) proxied(resolves Resolves, answer func(target string) string) (*Dialer, *[]string) {
	direct, _ := mission.ParseHostPattern("*.corp.test")
	dialer := n.dialer(Upstream{
		AllowPrivate: prefixes("10.1.0.0/16", "127.0.0.2/32"),
		Pins: map[mission.Host]netip.AddrPort{
			"proxy.test": netip.MustParseAddrPort(stubProxyAddress), "pinned.test": netip.MustParseAddrPort("10.1.2.3:0"), "near.test": netip.MustParseAddrPort("10.1.9.1:0"),
		},
		Proxy: &Proxy{
			Origin: mission.Origin{Scheme: "http", Host: "proxy.test", Port: 3128}, Resolves: resolves,
			DirectHosts: []mission.HostPattern{direct}, DirectRanges: prefixes("10.1.9.0/24"),
		},
	})
	connect, targets := dialer.connect, new([]string)
	dialer.connect = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
		if to.String() != stubProxyAddress {
			return connect(ctx, to)
		}
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			if request, err := http.ReadRequest(bufio.NewReader(far)); err == nil {
				n.note(targets, request.RequestURI)
				if text := answer(request.RequestURI); text != "" {
					_, _ = io.WriteString(far, text)
				} else {
					_, _ = io.Copy(io.Discard, far)
				}
			}
		}()
		return near, nil
	}
	return dialer, targets
}

func always(answer string) func(string) string { return func(string) string { return answer } }

const established = "HTTP/1.1 200 Connection established\r\n\r\n"

func TestWhoResolvesBehindAProxy(t *testing.T) {
	const public, private = "8.8.8.8", "10.1.2.3"
	for _, c := range []struct {
		resolves Resolves
		host     mission.Host
		exact    bool
		answers  string
		// want is what the proxy is asked for, what is dialled directly, or the refusal.
		want, asked string
	}{
		{ResolvesExact, "a.test", true, "", "CONNECT a.test:443", ""},
		{ResolvesExact, "a.test", false, public, "CONNECT 8.8.8.8:443", "a.test."},
		{ResolvesExact, "a.test", false, private + " 2606:4700::1", "CONNECT [2606:4700::1]:443", "a.test."},
		{ResolvesExact, "a.test", false, private, refused, "a.test."},
		{ResolvesExact, "a.test", false, "", failed, "a.test."},
		{ResolvesNone, "a.test", true, public, "CONNECT 8.8.8.8:443", "a.test"},
		{ResolvesNone, "a.test", true, "10.2.0.1", refused, "a.test"},
		{"", "a.test", true, public, "CONNECT 8.8.8.8:443", "a.test"},
		{ResolvesAll, "a.test", false, private, "CONNECT a.test:443", ""},
		{ResolvesAll, "intranet", false, private, refused, "intranet."},
		{ResolvesAll, "intranet", true, private, "CONNECT intranet:443", ""},
		{ResolvesAll, "localhost", true, "127.0.0.1", refused, "localhost"},
		{ResolvesAll, "a.localhost", false, "127.0.0.1", refused, "a.localhost."},
		{ResolvesAll, "10.2.0.1", true, "", refused, ""},
		{ResolvesAll, private, false, "", refused, ""},
		{ResolvesAll, private, true, "", "CONNECT 10.1.2.3:443", ""},
		{ResolvesAll, "pinned.test", true, "", "CONNECT 10.1.2.3:443", ""},
		{ResolvesAll, "pinned.test", false, "", refused, ""},
		{ResolvesAll, "erp.corp.test", true, private, "10.1.2.3:443", "erp.corp.test"},
		{ResolvesAll, "erp.corp.test", false, private, refused, "erp.corp.test."},
		{ResolvesAll, "127.0.0.2", true, "", "127.0.0.2:443", ""},
		{ResolvesAll, "localhost", true, "127.0.0.2", "127.0.0.2:443", "localhost"},
		{ResolvesAll, "near.test", true, "", "10.1.9.1:443", ""},
		{ResolvesAll, "10.1.9.2", true, "", "10.1.9.2:443", ""},
	} {
		network := &stubNetwork{answers: c.answers}
		dialer, targets := network.proxied(c.resolves, always(established))
		conn, err := dialer.Dial(t.Context(), c.host, 443, c.exact)
		got := "CONNECT " + strings.Join(*targets, " ")
		if *targets == nil {
			got = outcome(conn, err)
		}
		if got != c.want || strings.Join(network.asked, " ") != c.asked || (*targets != nil && (err != nil || network.dialled != nil)) {
			t.Errorf("%+v: got %s (%v), asked %v, dialled %v", c, got, err, network.asked, network.dialled)
		}
	}
}

func TestAGreetingBehindTheProxysAnswerIsKept(t *testing.T) {
	for _, answer := range []string{established, "HTTP/1.0 200 OK\n\n", "HTTP/1.1 100 Continue\r\n\r\n" + established, "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n"} {
		dialer, _ := new(stubNetwork).proxied(ResolvesExact, always(answer+"SSH-2.0\r\n"))
		conn, err := dialer.Dial(t.Context(), "a.test", 22, true)
		if err != nil {
			t.Fatalf("%q: %v", answer, err)
		}
		if greeting, _ := io.ReadAll(conn); string(greeting) != "SSH-2.0\r\n" {
			t.Errorf("%q: got %q", answer, greeting)
		}
	}
}

func TestOnlyTheProxysStatusIsPassedOn(t *testing.T) {
	for answer, want := range map[string]string{
		"HTTP/1.1 407 quoted\r\nX-Login: quoted\r\n\r\nquoted":       "other credentials",
		"HTTP/1.1 401 quoted\r\n\r\n":                                "other credentials",
		"HTTP/1.1 403 quoted\r\n\r\n":                                "port 443 only",
		"HTTP/1.1 302 quoted\r\nLocation: http://quoted\r\n\r\n":     "answered 302",
		"HTTP/1.1 503 quoted\r\n\r\n":                                "answered 503",
		"quoted\r\n":                                                 "did not answer as an HTTP proxy",
		"HTTP/1.1 quoted\r\n\r\n":                                    "did not answer as an HTTP proxy",
		"HTTP/1.1 200 OK\r\n" + strings.Repeat("A: quoted\r\n", 7e3): "broke off",
	} {
		network := &stubNetwork{answers: "8.8.8.8"}
		dialer, _ := network.proxied(ResolvesExact, always(answer))
		_, err := dialer.Dial(t.Context(), "a.test", 80, true)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "quoted") || network.dialled != nil {
			t.Errorf("%.40q: got %v, dialled %v", answer, err, network.dialled)
		}
	}
}

func TestTheNextAddressIsTriedOnlyAfterAFault(t *testing.T) {
	for status, want := range map[string]string{"503": "8.8.4.4:443 8.8.8.8:443", "407": "8.8.4.4:443"} {
		dialer, targets := (&stubNetwork{answers: "8.8.4.4 8.8.8.8"}).proxied(ResolvesNone, func(target string) string {
			if target == "8.8.8.8:443" {
				return established
			}
			return "HTTP/1.1 " + status + " No\r\n\r\n"
		})
		if _, err := dialer.Dial(t.Context(), "a.test", 443, true); strings.Join(*targets, " ") != want || (err == nil) != (status == "503") {
			t.Errorf("after %s: asked for %v, got %v", status, *targets, err)
		}
	}
}

func TestASilentProxyIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dialer, _ := new(stubNetwork).proxied(ResolvesExact, always(""))
		started := time.Now()
		_, err := dialer.Dial(t.Context(), "a.test", 443, true)
		if refusal, ok := errors.AsType[*mission.Refusal](err); !ok || !strings.Contains(refusal.Detail, "no tunnel within") || time.Since(started) != tunnelWait {
			t.Errorf("got %v after %s", err, time.Since(started))
		}
	})
}

func TestTheGatewayIsNotItsOwnProxy(t *testing.T) {
	dialer, targets := new(stubNetwork).proxied(ResolvesExact, always(established))
	dialer.Forbid(netip.MustParseAddrPort(stubProxyAddress))
	if _, err := dialer.Dial(t.Context(), "a.test", 443, true); err == nil || !strings.Contains(err.Error(), "the gateway itself") || *targets != nil {
		t.Errorf("got %v, asked for %v", err, *targets)
	}
}

// recordingProxy keeps what it is sent, and never answers.
type recordingProxy struct {
	net.Conn
	sent strings.Builder
}

func (p *recordingProxy) Write(b []byte) (int, error) { return p.sent.Write(b) }
func (*recordingProxy) Read([]byte) (int, error)      { return 0, io.EOF }

func TestNoTunnelIsAskedForAfterARevocation(t *testing.T) {
	revoked, revoke := context.WithCancel(t.Context())
	revoke()
	proxy := &recordingProxy{}
	if _, err := askForTunnel(revoked, proxy, "a.test:443", ""); err == nil || proxy.sent.Len() > 0 {
		t.Errorf("sent %q, and got %v", proxy.sent.String(), err)
	}
}

func TestOnlyAVerifiedHTTPSProxyGetsTheLogin(t *testing.T) {
	var logins atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "" {
			logins.Add(1)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	trusted := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	for wantLogins, roots := range [][]byte{nil, trusted} {
		proxy := &Proxy{Origin: mission.Origin{Scheme: "https", Host: "127.0.0.1", Port: 3128}, Roots: roots, Username: "user", Password: "made-up", Resolves: ResolvesAll}
		dialer := (&stubNetwork{}).dialer(Upstream{Proxy: proxy})
		dialer.proxyTLS = func() *tls.Config { return proxyTLS(proxy) }
		dialer.connect = func(ctx context.Context, _ netip.AddrPort) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
		}
		conn, err := dialer.Dial(t.Context(), "a.test", 443, true)
		if err == nil {
			_ = conn.Close()
		}
		if (err == nil) != (roots != nil) || logins.Load() != int64(wantLogins) {
			t.Errorf("with %d bytes of roots: got %v, and %d logins", len(roots), err, logins.Load())
		}
	}
}
