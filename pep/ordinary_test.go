package pep_test

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"
)

const readsOfA = "grants: [{url: 'http://a.test/apt/**', methods: [GET]}]"

func TestOffersToUpgradeAreDropped(t *testing.T) {
	w := newWorld(t)
	a := w.agent(readsOfA)
	for _, offer := range []string{"h2c", "TLS/1.2", "TLS/1.3, h2c"} {
		a.gets("ok", "GET http://a.test/apt/x", "Connection: Upgrade, HTTP2-Settings", "Upgrade: "+offer, "HTTP2-Settings: AAEAAEAA")
		if got := w.expect("GET a.test /apt/x")[0]; got.Get("Upgrade")+got.Get("Http2-Settings")+got.Get("Connection") != "" {
			t.Errorf("%s: the upstream received %v", offer, got)
		}
	}
	for _, upgrade := range []string{"SPDY/3.1", "h2c, websocket"} {
		a.gets("policy_denied", "GET http://a.test/apt/x", "Connection: Upgrade", "Upgrade: "+upgrade)
	}
	w.expect()
}

func TestOnlyPlainSingleDotsAreRemoved(t *testing.T) {
	w := newWorld(t)
	a := w.agent(readsOfA)
	for sent, want := range map[string]string{
		"/apt/./Packages": "/apt/Packages", "/./apt/././a%2Bb?c=/./": "/apt/a%2Bb?c=/./", "/apt/.": "/apt/", "/apt/.a/b.": "/apt/.a/b.",
	} {
		a.gets("ok", "GET http://a.test"+sent)
		w.expect("GET a.test " + want)
	}
	for _, path := range []string{"/apt/./../x", "/apt/%2e/x", "/apt/.;/x", "/apt/.%2Fx"} {
		a.gets("policy_denied", "GET http://a.test"+path)
	}
	w.expect()
}

// tunnelTo returns a connection on which a CONNECT has succeeded.
func (a *agent) tunnelTo(target string) net.Conn {
	conn := must(net.Dial("tcp", a.w.proxy))
	a.w.t.Cleanup(func() { _ = conn.Close() })
	login := base64.StdEncoding.EncodeToString([]byte(must(url.Parse(a.ProxyURL(a.w.proxy))).User.String()))
	must(fmt.Fprintf(conn, "CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\nProxy-Authorization: Basic %s\r\n\r\n", target, login))
	response := must(http.ReadResponse(bufio.NewReader(conn), &http.Request{Method: http.MethodConnect})) //nolint:bodyclose // the body is the tunnel
	if response.StatusCode != http.StatusOK {
		a.w.t.Fatalf("CONNECT: %s", response.Status)
	}
	return conn
}

func TestHTTP2WithoutTLSIsRefusedByName(t *testing.T) {
	w := newWorld(t)
	conn := w.agent(readsOfA).tunnelTo("a.test:80")
	must(io.WriteString(conn, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(0, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), "HTTP/2 without TLS") {
		t.Errorf("got %s", body)
	}
	w.expect()
}

// roots trusts the gateway's CA.
func (w *world) roots() *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(must(os.ReadFile(w.path("state/keys/ca.pem"))))
	return roots
}

func TestTheCertificateSuitsTheClient(t *testing.T) {
	w := newWorld(t)
	a := w.agent("grants: [{url: 'https://a.test', methods: [GET]}]")
	const withRSA, withECDSA = tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256
	for _, c := range []struct {
		suites []uint16
		want   x509.PublicKeyAlgorithm
	}{{[]uint16{withRSA}, x509.RSA}, {[]uint16{withRSA, withECDSA}, x509.ECDSA}} {
		conn := tls.Client(a.tunnelTo("a.test:443"), &tls.Config{ServerName: "a.test", RootCAs: w.roots(), MaxVersion: tls.VersionTLS12, CipherSuites: c.suites})
		must(0, conn.HandshakeContext(t.Context()))
		if got := conn.ConnectionState().PeerCertificates[0].PublicKeyAlgorithm; got != c.want {
			t.Errorf("suites %x: got %s, want %s", c.suites, got, c.want)
		}
	}
}
