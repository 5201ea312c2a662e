package pep_test

import (
	"bufio"
	"context"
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

// http2To returns a client that speaks HTTP/2 in a tunnel, with TLS if the port is 443.
func (a *agent) http2To(target string) *http.Client {
	transport := &http.Transport{
		Protocols:       &http.Protocols{},
		TLSClientConfig: &tls.Config{RootCAs: a.w.roots()},
		DialContext:     func(context.Context, string, string) (net.Conn, error) { return a.tunnelTo(target), nil },
	}
	transport.Protocols.SetHTTP2(true)
	transport.Protocols.SetUnencryptedHTTP2(true)
	return &http.Client{Transport: transport}
}

func TestHTTP2WithoutTLSIsServed(t *testing.T) {
	w := newWorld(t)
	a := w.agent(readsOfA)
	a.client = a.http2To("a.test:80")
	a.gets("ok", "GET http://a.test/apt/x")
	a.gets("out_of_authority", "GET http://a.test/other")
	a.gets("out_of_authority", "GET http://b.test/apt/x")
	w.expect("GET a.test /apt/x")
}

func TestAHeadThatCannotBeServedGetsItsCause(t *testing.T) {
	w := newWorld(t)
	a := w.agent(readsOfA)
	const end = " HTTP/1.1\r\nHost: a.test\r\n\r\n"
	for _, c := range []struct {
		head   string
		status int
		cause  string
	}{
		{"GET /apt/sale-50%-off" + end, 400, "write it as %25"},
		{"GET /apt/a b" + end, 400, "write it as %20"},
		{"OPTIONS *" + end, 400, "ask about a path"},
		{"GET /apt/x HTTP/1.1\r\n\r\n", 400, "missing required Host header"},
		{"GET /apt/x HTTP/1.1\r\nHost: a.test\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400, "multiple Content-Length"},
		{"POST /apt/x HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: gzip\r\n\r\n", 501, "unsupported transfer encoding"},
		{"GET /apt/" + strings.Repeat("x", 200_000) + end, 431, "larger than 64 KiB"},
	} {
		conn := a.tunnelTo("a.test:80")
		go func() { _, _ = io.WriteString(conn, c.head) }()
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		must(0, err)
		body := string(must(io.ReadAll(response.Body)))
		if _ = response.Body.Close(); response.StatusCode != c.status || !strings.Contains(body, c.cause) || !strings.Contains(body, `"evaluation_id":"evl_`) {
			t.Errorf("%.40q: got %s %s", c.head, response.Status, body)
		}
	}
	w.expect()
}

func TestATunnelNamesTheHostOfAnHTTP10Request(t *testing.T) {
	w := newWorld(t)
	conn := w.agent(readsOfA).tunnelTo("a.test:80")
	must(io.WriteString(conn, "GET /apt/x HTTP/1.0\r\n\r\n"))
	must(io.ReadAll(conn))
	w.expect("GET a.test /apt/x")
}

func TestALargeHeaderOverHTTP2GetsItsCause(t *testing.T) {
	w := newWorld(t)
	a := w.agent("grants: [{url: 'https://a.test'}]")
	response, err := a.http2To("a.test:443").Do(request("GET https://a.test/", "X-Large: "+strings.Repeat("x", 90_000)))
	must(0, err)
	defer response.Body.Close()
	if body := string(must(io.ReadAll(response.Body))); response.StatusCode != http.StatusRequestHeaderFieldsTooLarge || !strings.Contains(body, "64 KiB") {
		t.Errorf("got %s %s", response.Status, body)
	}
	w.expect()
}

func TestGRPCGetsItsRefusalAsAStatus(t *testing.T) {
	w := newWorld(t)
	a := w.agent("grants: [{url: 'https://a.test/chat.Chat/*', methods: POST, params: content}, {url: 'http://a.test', methods: POST, params: content}]")
	for _, c := range []struct{ target, url, code, cause string }{
		{"a.test:443", "https://a.test/chat.Chat/Talk", "9", "bidirectional streaming needs a tcp:// grant"},
		{"a.test:443", "https://a.test/other.Service/Call", "7", "out_of_authority"},
		{"a.test:80", "http://a.test/chat.Chat/Talk", "9", "use https or a tcp:// grant"},
	} {
		call := request("POST "+c.url, "Content-Type: application/grpc")
		messages, send := io.Pipe()
		go func() { _, _ = send.Write(make([]byte, 5)) }()
		call.Body, call.GetBody, call.ContentLength = messages, nil, -1
		response, err := a.http2To(c.target).Do(call)
		must(0, err)
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		if status := response.Trailer; status.Get("Grpc-Status") != c.code || !strings.Contains(must(url.PathUnescape(status.Get("Grpc-Message"))), c.cause) {
			t.Errorf("%s: got %v", c.url, status)
		}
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
	}{
		{[]uint16{withRSA}, x509.RSA},
		{[]uint16{withRSA, withECDSA}, x509.ECDSA},
		{[]uint16{tls.TLS_RSA_WITH_AES_128_GCM_SHA256}, x509.RSA},
		{[]uint16{tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256}, x509.RSA},
	} {
		conn := tls.Client(a.tunnelTo("a.test:443"), &tls.Config{ServerName: "a.test", RootCAs: w.roots(), MaxVersion: tls.VersionTLS12, CipherSuites: c.suites})
		must(0, conn.HandshakeContext(t.Context()))
		if got := conn.ConnectionState().PeerCertificates[0].PublicKeyAlgorithm; got != c.want {
			t.Errorf("suites %x: got %s, want %s", c.suites, got, c.want)
		}
	}
}
