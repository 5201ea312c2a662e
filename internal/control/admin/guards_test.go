package admin

import (
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

func TestPlainHTTPIsForLoopbackOnly(t *testing.T) {
	for text, want := range map[string]string{
		"http://127.0.0.1:3129/": "http://127.0.0.1:3129", "http://[::1]:3129": "http://[::1]:3129", "http://LocalHost:3129": "http://127.0.0.1:3129",
		"https://gateway.test/pep/": "https://gateway.test/pep",

		"http://gateway.test": "", "http://192.0.2.1:3129": "", "http://localhost.test": "", "http://127.0.0.1.test": "", "http://0.0.0.0": "",
		"gateway.test:3129": "", "https://": "", "https://alice:hunter2@gateway.test": "", "https://gateway.test?hunter2": "", "ftp://127.0.0.1": "",
	} {
		base, err := parseServer(text)
		if (want == "") != (err != nil) || (err == nil && base.String() != want) || (err != nil && strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%s: got %v, %v", text, base, err)
		}
	}
}

// unbound is a listener with only an address.
type unbound struct {
	net.Listener
	ip string
}

func (u unbound) Addr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(u.ip), Port: 3129} }

func TestAListenerBeyondLoopbackNeedsACertificate(t *testing.T) {
	for ip, allowed := range map[string]bool{"127.0.0.1": true, "::1": true, "0.0.0.0": false, "::": false, "192.0.2.1": false} {
		if _, err := Guard(unbound{ip: ip}, nil); (err == nil) != allowed {
			t.Errorf("%s: got %v", ip, err)
		}
	}
}

func TestAProxyOnEveryAddressIsWhereTheCallerReachedIt(t *testing.T) {
	b := newBare(t)
	must(t, b.authority.Advertise(t.Context(), "[::]:3128"))
	for origin, want := range map[string]string{
		"https://gateway.test:3129": "@gateway.test:3128", "https://[2001:db8::1]:3129": "@[2001:db8::1]:3128", "https://a'b": "@127.0.0.1:3128",
	} {
		if got := expect[Attachment](b, 201, "POST", origin+"/v1/missions", `{"goal": "Wait", "tools": []}`).ProxyURL; !strings.HasSuffix(got, want) {
			t.Errorf("%s: got %s", origin, got)
		}
	}
}

func TestTheClientTakesNoProxyFromTheEnvironment(t *testing.T) {
	// net/http exempts loopback from proxies, so no request of a test would show this.
	if transport := newHTTPClient(nil).Transport.(*http.Transport); transport.Proxy != nil {
		t.Error("the client's transport has a proxy")
	}
}

func TestManyCallersShareOneLimitOnStreams(t *testing.T) {
	var streams streamCount
	for i := range maxStreams {
		must(t, streams.enter(strconv.Itoa(i)))
	}
	if streams.enter("late") == nil {
		t.Fatal("a stream past the limit was let in")
	}
	streams.leave("0")
	must(t, streams.enter("late"))
}
