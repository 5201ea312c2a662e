package test

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"strings"
	"testing"
)

const corporatePassword = "corp/pass:4be1-77c0"

var corporateLogin = base64.StdEncoding.EncodeToString([]byte("svc:" + corporatePassword))

// corporateProxy wants a login, and tunnels only to the targets in its table. Like
// some real ones, it quotes the request on its error page.
type corporateProxy struct {
	net.Listener
	routes map[string]net.Addr
	asked  lockedBuffer
}

// corporateProxy gives the world no pins, so that names lead nowhere without it.
func (w *world) corporateProxy(listener net.Listener, more map[string]net.Addr) *corporateProxy {
	secure := w.upstream.secure.Addr()
	p := &corporateProxy{Listener: listener, routes: map[string]net.Addr{"api.test:443": secure, "docs.test:443": secure, "a.docs.test:443": secure, secure.String(): secure}}
	for target, to := range more {
		p.routes[target] = to
	}
	server := &http.Server{Handler: p, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = server.Serve(listener) }()
	w.t.Cleanup(func() { _ = server.Close() })
	w.env = append(w.env, "CORP="+corporatePassword)
	return p
}

func (w *world) useProxy(proxy string) {
	w.configure("upstream", fmt.Sprintf("{ca_files: upstream-ca.pem, allow_private: 127.0.0.0/8, resolver: '%s', proxy: %s}", w.upstream.resolver.LocalAddr(), proxy))
}

func (p *corporateProxy) with(keys string) string {
	return fmt.Sprintf("{url: 'http://%s', username: svc, password: {env: CORP}, %s}", p.Addr(), keys)
}

func (p *corporateProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fmt.Fprintln(&p.asked, r.Method, r.RequestURI)
	login, to := r.Header.Get("Proxy-Authorization"), p.routes[r.RequestURI]
	if login != "Basic "+corporateLogin {
		http.Error(w, login, http.StatusProxyAuthRequired)
		return
	}
	if to == nil {
		http.Error(w, login, http.StatusForbidden)
		return
	}
	server, err := net.Dial("tcp", to.String())
	if err != nil {
		http.Error(w, login, http.StatusServiceUnavailable)
		return
	}
	defer server.Close()
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.(*net.TCPConn).CloseWrite()
	}()
	_, _ = io.Copy(client, server)
}

func (g *gateway) keptThePasswordFrom(seen ...string) {
	g.w.t.Helper()
	g.stop()
	all := strings.Join(append(seen, g.stderr.String(), g.w.cli("scope"), g.w.cli("scope", "--json"), fmt.Sprint(g.w.upstream.all())), "\n")
	for _, secret := range []string{"4be1-77c0", corporateLogin} {
		if strings.Contains(all, secret) || g.w.stateHolds(secret) {
			g.w.t.Errorf("the proxy's password got out:\n%s", all)
		}
	}
}

func TestAnUpstreamProxyCarriesRequestsTokensAndTCP(t *testing.T) {
	w := newWorld(t)
	db, tokens := newTCPService(t, "127.0.0.1", "db"), w.authServer()
	p := w.corporateProxy(listen(t, "127.0.0.1"), map[string]net.Addr{
		"db.test:5432": db.Addr(), "plain.test:80": w.upstream.plain.Addr(), strings.Split(tokenURL, "/")[2] + ":443": w.upstream.secure.Addr(),
	})
	w.useProxy(p.with("direct: '*.direct.test'"))
	w.configure("credentials", "{api: {type: dpop, "+oauthClient+", file: client.secret}}")
	direct := "https://a.direct.test:" + portOf(w.upstream.secure)
	g, m, a := w.served(apiMission + "  - url: tcp://db.test:5432\n  - url: http://plain.test\n  - url: http://closed.test\n  - url: " + direct)

	denied(t, a.get("https://bad.test/"), "out_of_authority")
	denied(t, a.get("https://api.test/closed"), "out_of_authority")
	equal(t, "what the proxy heard before any permit", p.asked.String(), "")

	passes(t, a.post(resourceURL, "a=1"))
	equal(t, "mints and effects", fmt.Sprint(tokens.counts()), "1 1")
	passes(t, a.get("http://plain.test/"))
	limit := refused(t, a.get("http://closed.test/"), 502, "channel_failure")
	contains(t, limit.Detail, "answered 403", "port 443 only")
	c := g.tunnel(m, "db.test:5432")
	nextLine(t, c.in, "db")
	equal(t, "the gateway's own lookups", w.upstream.asked(), "")

	passes(t, a.get(direct))
	equal(t, "the proxy heard of a direct host", strings.Contains(p.asked.String(), portOf(w.upstream.secure)), false)
	w.cli("mission", "revoke", m.ID)
	_ = receive(t, "the tunnel ends", db.ended) // how is up to the proxy
	equal(t, "the client is cut", c.closed(), true)
	g.keptThePasswordFrom(limit.body)
}

func TestAWildcardReachesNoPrivateAddressThroughAProxyUnlessChosen(t *testing.T) {
	w := newWorld(t)
	p := w.corporateProxy(listen(t, "127.0.0.1"), nil)
	w.useProxy(p.with(""))
	exact := "https://api.test:" + portOf(w.upstream.secure)
	g, _, a := w.served(accepted + "grants: [{url: 'https://*.docs.test'}, {url: '" + exact + "'}]")
	denied(t, a.get("https://a.docs.test/"), "resource_policy")
	equal(t, "what the proxy heard", p.asked.String(), "")
	w.upstream.expect(0)

	w.useProxy(p.with("resolves: all"))
	g.reload("is reloaded")
	passes(t, a.get("https://a.docs.test/"))
	w.useProxy(p.with("resolves: none"))
	g.reload("is reloaded")
	passes(t, a.get(exact))
	equal(t, "what the proxy heard", p.asked.String(), "CONNECT a.docs.test:443\nCONNECT "+w.upstream.secure.Addr().String()+"\n")
}

func TestAFailingUpstreamProxyIsNeverBypassed(t *testing.T) {
	w := newWorld(t)
	origin := "api.test:" + portOf(w.upstream.secure)
	p := w.corporateProxy(listen(t, "127.0.0.1"), map[string]net.Addr{origin: w.upstream.secure.Addr()})
	w.useProxy(strings.Replace(p.with(""), "env: CORP", "file: corp.secret", 1))
	g, _, a := w.served(accepted + "grants: [{url: 'https://" + origin + "'}]")
	contains(t, refused(t, a.get("https://"+origin), 503, "credential_invalid").Detail, "upstream.proxy.password")
	w.write("corp.secret", corporatePassword+"-old")
	wrong := refused(t, a.get("https://"+origin), 502, "channel_failure")
	contains(t, wrong.Detail, "answered 407")
	w.upstream.expect(0)
	w.write("corp.secret", corporatePassword+"\n")
	passes(t, a.get("https://"+origin))

	must(t, p.Close())
	g.reload("is reloaded") // which leaves the open tunnel behind
	contains(t, refused(t, a.get("https://"+origin), 502, "channel_failure").Detail, "cannot connect to upstream.proxy")
	w.upstream.expect(1)
	g.keptThePasswordFrom(wrong.body)
}

func TestAnUpstreamProxyOverTLS(t *testing.T) {
	w := newWorld(t)
	leaf, err := w.upstream.ca.Leaf("127.0.0.1")
	must(t, err)
	p := w.corporateProxy(tls.NewListener(listen(t, "127.0.0.1"), &tls.Config{Certificates: []tls.Certificate{*leaf}}), nil)
	w.useProxy(strings.Replace(p.with(""), "http:", "https:", 1))
	g, m, a := w.served(socksMission)
	_, ended := w.upstream.stream("/events")
	a.open("https://docs.test/events")
	w.cli("mission", "revoke", m.ID)
	receive(t, "the stream ends", ended)

	w.configure("upstream", strings.Replace(w.sections["upstream"], "ca_files: upstream-ca.pem, ", "", 1))
	g.reload("is reloaded")
	contains(t, refused(t, g.agent(w.create(socksMission)).get("https://docs.test/"), 502, "channel_failure").Detail, "upstream.proxy", "upstream.ca_files")
	equal(t, "what the proxy heard", p.asked.String(), "CONNECT docs.test:443\n")
}

func TestRunHidesTheUpstreamProxysPassword(t *testing.T) {
	for name, proxy := range map[string]string{
		"variable": "{url: 'http://%s', username: svc, password: {env: CORP}}",
		"file":     "{url: 'http://svc@%s', password: {file: corp.secret}}",
		"URL":      "'http://svc:corp%%2Fpass:4be1-77c0@%s'",
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.needSandbox("curl")
			w.useProxy(fmt.Sprintf(proxy, w.corporateProxy(listen(t, "127.0.0.1"), nil).Addr()))
			if name != "variable" {
				w.env = append(w.env, "CORP=")
			}
			if name == "file" {
				w.write("corp.secret", corporatePassword)
			}
			out := w.expect(0, w.confine(socksMission, "sh", "-c", "env; cat corp.secret gateway.yaml; curl -sS https://docs.test/"))
			w.upstream.expect(1)
			if strings.Contains(out.String()+w.cli("scope")+w.cli("scope", "--json"), "4be1-77c0") {
				t.Errorf("the password shows:\n%s", out)
			}
		})
	}
}

func TestRunTakesNoProxyPasswordFromTheAgent(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	p := w.corporateProxy(listen(t, "127.0.0.1"), nil)
	w.useProxy(strings.Replace(p.with(""), "env: CORP", "file: corp.secret", 1))
	out := w.try(w.confine(socksMission, "sh", "-c", "echo '"+corporatePassword+"' > corp.secret; curl -sS https://docs.test/")...)
	w.upstream.expect(0)
	equal(t, "status", out.status, 125)
	contains(t, out.stderr, "upstream.proxy.password", "corp.secret", "create it")
}

func TestMistakesInUpstreamProxy(t *testing.T) {
	w := newWorld(t)
	for proxy, remedy := range map[string]string{
		"proxy.test:3128":                        "http://proxy.example.com:3128",
		"socks5://svc:hunter2@proxy.test":        "http or https",
		"'http://svc:hunter2/x@proxy.test'":      "percent-encode",
		"'http://svc:12#hunter2@proxy.test'":     "percent-encode",
		"{username: svc}":                        "needs an http or https URL",
		"{url: 'http://svc@proxy.test'}":         "both parts",
		"{url: 'http://a', password: {env: A}}":  "both parts",
		"{url: 'http://a', password: hunter2}":   "not the password",
		"{url: 'http://a', password: {}}":        "exactly one source",
		"{url: 'http://a', direct: '*'}":         "*.example.com",
		"{url: 'http://a', direct: .corp.test}":  "*.example.com",
		"{url: 'http://a', resolves: sometimes}": "exact",

		"{url: 'http://svc:hunter2@a', password: {env: A}}":      "given twice",
		"{url: 'http://a', username: 'a:b', password: {env: A}}": "no colon",
	} {
		w.useProxy(proxy)
		if out := w.expect(2, words("scope"), "upstream.proxy", remedy); strings.Contains(out.stderr, "hunter2") {
			t.Errorf("the error repeats the password: %s", out)
		}
	}
}
