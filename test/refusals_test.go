package test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
)

const notifyURL = "https://chat.test/api/notify"

const notifyGrant = `
  - name: notify
    url: https://chat.test/api/notify
    methods: post
    credential: chat
    params:
      group: audit-committee
      text: {content: true, max_bytes: 100}
      urgent: {one_of: [true, false], optional: true}
`

const notifyMission = accepted + "grants:" + notifyGrant

const goodNotice = "group=audit-committee&text=done"

func TestAStrangerGetsNothing(t *testing.T) {
	w := newWorld(t)
	g, _, _ := w.served(anything)
	r := refused(t, g.agent(issued{}).get("https://api.test/"), http.StatusProxyAuthRequired, "mission_claim_missing")
	contains(t, r.header.Get("Proxy-Authenticate"), "Basic")
	refused(t, g.agent(issued{}).get("http://plain.test/"), http.StatusProxyAuthRequired, "mission_claim_missing")
	refused(t, g.agent(issued{Token: "guess"}).get("https://api.test/"), http.StatusProxyAuthRequired, "token_invalid")
	refused(t, g.transparentAgent().get("https://api.test/"), http.StatusProxyAuthRequired, "mission_claim_missing")
	equal(t, "recorded reason", w.recordOf("refusal", r).DenialReason, "mission_claim_missing")
	w.upstream.expect(0)
}

func TestATokenMustAgreeWithItsSource(t *testing.T) {
	w := newWorld(t)
	g, roaming, a := w.served(anything)
	resident := w.create("goal: nothing", "--source", "127.0.0.1")
	denied(t, g.agent(roaming).get("https://api.test/"), "mission_reference_conflict")
	w.expect(1, words("mission create mission.yaml --source 127.0.0.1"), resident.ID)
	w.upstream.expect(0)
	w.cli("mission", "complete", resident.ID)
	passes(t, a.get("https://api.test/"))
}

func TestAMissionWithoutGrantsAllowsNothing(t *testing.T) {
	w := newWorld(t)
	g := w.serve()
	m := w.create("grants: []", "--source", "127.0.0.1")
	for _, a := range []*agent{g.agent(m), g.transparentAgent()} {
		denied(t, a.get("https://api.test/"), "out_of_authority")
		denied(t, a.get("http://plain.test/"), "out_of_authority")
	}
	equal(t, "DNS", g.lookUp("udp", "api.test."), "NXDOMAIN")
	w.upstream.expect(0)
}

func TestOnlyGrantedHostsAndPortsOpenATunnel(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(accepted + "grants: [{url: 'https://API.test'}, {url: 'https://*.docs.test'}, {url: 'https://bücher.test'}]")
	for target, want := range map[string]int{
		"api.test:443": 200, "API.TEST.:443": 200, "a.b.docs.test:443": 200, "xn--bcher-kva.test:443": 200,
		"api.test:9999": 403, "api.test:80": 403, "BAD.test.:443": 403, "docs.test:443": 403, "baddocs.test:443": 403,
		"api.test.bad.test:443": 403, "127.0.0.1:443": 403,
		"api.test": 400, "[api.test]:443": 400, "bad.test%00.docs.test:443": 400, "a..docs.test:443": 400,
		"2130706433:443": 400, "bad.test@api.test:443": 400, "api.test:443/path": 400,
	} {
		r := dial(t, g.Proxy).ask(fmt.Sprintf("CONNECT %s HTTP/1.1\nHost: api.test:443\n%s\n\n", target, proxyAuthorization(m)))
		equal(t, target, r.code, want)
	}
	w.upstream.expect(0)
	equal(t, "lookups", w.upstream.asked(), "")
}

func TestEveryNameOfARequestMustAgree(t *testing.T) {
	w := newWorld(t)
	g := w.serve()
	m := w.create(accepted+"grants: [{url: 'https://api.test', credential: chat}, {url: 'https://other.test'}, {url: 'https://api.test:8443'}]", "--source", "127.0.0.1")
	for _, tc := range []struct{ connect, sni, request string }{
		{"other.test:443", "other.test", "GET / HTTP/1.1\nHost: api.test"},
		{"other.test:443", "api.test", "GET / HTTP/1.1\nHost: api.test"},
		{"api.test:443", "other.test", "GET / HTTP/1.1\nHost: api.test"},
		{"api.test:8443", "api.test", "GET / HTTP/1.1\nHost: api.test"},
		{"other.test:443", "other.test", "GET https://api.test/ HTTP/1.1\nHost: other.test"},
	} {
		denied(t, g.secure(g.tunnel(m, tc.connect), tc.sni).ask(tc.request+"\n\n"), "out_of_authority")
	}
	denied(t, g.secure(dial(t, g.HTTPS), "other.test").ask("GET / HTTP/1.1\nHost: api.test\n\n"), "out_of_authority")
	// Plain text in a tunnel to the TLS port is not the granted scheme.
	denied(t, g.tunnel(m, "api.test:443").ask("GET / HTTP/1.1\nHost: api.test:443\n\n"), "out_of_authority")
	w.upstream.expect(0)

	// A connection is judged anew for each request.
	c := g.secure(g.tunnel(m, "other.test:443"), "other.test")
	passes(t, c.ask("GET / HTTP/1.1\nHost: other.test\n\n"))
	denied(t, c.ask("GET / HTTP/1.1\nHost: api.test\n\n"), "out_of_authority")
	w.upstream.expect(1)
}

func TestRequestsWithTwoReadings(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(accepted + `
grants:
  - {url: "https://api.test/public/**", methods: [GET, POST], params: any, legs: []}
  - {url: "https://api.test/files/*"}`)
	const host = " HTTP/1.1\nHost: api.test\n"
	for request, want := range map[string]int{
		"GET /public/../secret" + host:         400,
		"GET /public/%2e%2E/secret" + host:     400,
		"GET /public/..;/secret" + host:        400,
		"GET /public/..%2fsecret" + host:       400,
		"GET /public/%252e%252e/secret" + host: 400,
		`GET /public/..\secret` + host:         400,
		"GET /public/a%00" + host:              400,
		"GET /public/a#/../../secret" + host:   400,
		"GET /public%2Fa" + host:               403,
		"GET /files/a%2Fb" + host:              403,
		"GET /publicity" + host:                403,
		"DELETE /public/a" + host:              403,
		"TRACE /public/a" + host:               403,
		"OPTIONS *" + host:                     400,

		"CONNECT api.test:443" + host:                                           400,
		"POST /public/a" + host + "X-HTTP-Method-Override: DELETE\n":            400,
		"POST /public/a" + host + "X_HTTP_Method: DELETE\n":                     400,
		"POST /public/a?%5Fmethod=DELETE" + host:                                400,
		"GET /public/a" + host + "X-Original-URL: /secret\n":                    400,
		"GET /public/a" + host + "Connection: Upgrade\nUpgrade: SPDY/3.1\n":     400,
		"POST /public/a" + host + "Content-Length: 1\nContent-Length: 2\n":      400,
		"GET /public/a" + host + "Host: other.test\n":                           400,
		"GET /public/a" + host + "X-Big: " + strings.Repeat("a", 70_000) + "\n": 431,
		"GET /files/a" + host + "Content-Length: 1\n\nx":                        403,

		"POST /public/a" + host + "Transfer-Encoding: chunked\n\n1\nx\n0\nX-Http-Method-Override: DELETE\n":                                          400,
		"POST /public/a" + host + "Transfer-Encoding: chunked\n\nzz\n":                                                                               400,
		"GET /public/a" + host + "Connection: Upgrade\nUpgrade: websocket\nSec-WebSocket-Version: 13\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\n": 403,
	} {
		r := g.secure(g.tunnel(m, "api.test:443"), "api.test").ask(request + "\n")
		equal(t, fmt.Sprintf("%.90q", request), r.code, want)
	}
	w.upstream.expect(0)

	// A length beside chunks is dropped, and the body is framed afresh.
	passes(t, g.secure(g.tunnel(m, "api.test:443"), "api.test").ask("POST /public/a"+host+"Content-Length: 1\nTransfer-Encoding: chunked\n\n3\nabc\n0\n\n"))
	equal(t, "framing", w.upstream.last().header.Get("Content-Length")+w.upstream.last().body, "3abc")
}

func multipartOf(fields ...string) (body, header string) {
	for _, field := range fields {
		name, value, _ := strings.Cut(field, "=")
		body += fmt.Sprintf("--B\r\nContent-Disposition: form-data; name=%q\r\n\r\n%s\r\n", name, value)
	}
	return body + "--B--\r\n", "Content-Type: multipart/form-data; boundary=B"
}

func TestParametersAreBoundInEveryEncoding(t *testing.T) {
	w := newWorld(t)
	w.configure("limits", "{parsed_body_bytes: 10KB}")
	_, _, a := w.served(notifyMission)
	goodParts, asMultipart := multipartOf("group=audit-committee", "text=done")
	badParts, _ := multipartOf("group=audit-committee", "text=done", "group=everyone")
	for _, tc := range []struct{ query, body, header string }{
		{"", "group=everyone&text=done", asForm},
		{"", goodNotice + "&group=everyone", asForm},
		{"", goodNotice + "&cc=everyone", asForm},
		{"", goodNotice + ";group=everyone", asForm},
		{"", "text=done", asForm},
		{"", goodNotice + strings.Repeat("!", 100), asForm},
		{"?group=everyone", goodNotice, asForm},
		{"", badParts, asMultipart},
		{"", goodNotice, "Content-Type: text/plain"},
		{"", goodNotice, "Content-Encoding: gzip"},
		{"", `{"group":"everyone","text":"done"}`, asJSON},
		{"", `{"group":"everyone","group":"audit-committee","text":"done"}`, asJSON},
		{"", `{"group":"audit-committee","Group":"everyone","text":"done"}`, asJSON},
		{"", `{"group":["audit-committee","everyone"],"text":"done"}`, asJSON},
		{"", `{"group":[],"text":"done"}`, asJSON},
		{"", `{"group":"audit-committee","text":"done","urgent":"true"}`, asJSON},
		{"", `{"group":"audit-committee","text":"done"}{"group":"everyone"}`, asJSON},
		{"", `[{"group":"audit-committee","text":"done"},{"text":"done"}]`, asJSON},
	} {
		r := denied(t, a.post(notifyURL+tc.query, tc.body, tc.header), "parameter_violation")
		if strings.Contains(r.body, "everyone") {
			t.Errorf("the refusal repeats a value: %s", r)
		}
	}
	denied(t, a.post(notifyURL, goodNotice, asForm, asJSON), "parameter_violation")
	padded := `{"group":"audit-committee","text":"done",` + strings.Repeat(" ", 20_000) + `"cc":"everyone"}`
	refused(t, a.post(notifyURL, padded, asJSON), http.StatusRequestEntityTooLarge, "policy_denied")
	unsized := newRequest(http.MethodPost, notifyURL, padded, asJSON)
	unsized.ContentLength = -1
	refused(t, a.send(unsized), http.StatusRequestEntityTooLarge, "policy_denied")
	w.upstream.expect(0)

	passes(t, a.post(notifyURL, goodNotice))
	passes(t, a.post(notifyURL+"?"+goodNotice, ""))
	passes(t, a.post(notifyURL, goodParts, asMultipart))
	passes(t, a.post(notifyURL, `{"group":"audit-committee","text":"done","urgent":true}`, asJSON))
	w.upstream.expect(4)
}

func TestRedirectsAreNotFollowed(t *testing.T) {
	w := newWorld(t)
	w.upstream.routes.Handle("/moved", http.RedirectHandler("https://bad.test/", http.StatusFound))
	_, _, a := w.served(anything)
	equal(t, "Location", a.get("https://api.test/moved").header.Get("Location"), "https://bad.test/")
	a.client.CheckRedirect = nil
	denied(t, a.get("https://api.test/moved"), "out_of_authority")
	w.upstream.expect(2)
}

func TestAnUnaskedUpgradeIsNotRelayed(t *testing.T) {
	w := newWorld(t)
	w.upstream.routes.HandleFunc("/switch", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Connection", "Upgrade")
		w.Header().Set("Upgrade", "websocket")
		w.WriteHeader(http.StatusSwitchingProtocols)
	})
	_, _, a := w.served(anything)
	refused(t, a.get("https://other.test/switch"), http.StatusBadGateway, "channel_failure")
}

func TestAnUnverifiedUpstreamGetsNothing(t *testing.T) {
	w := newWorld(t)
	w.write("upstream-ca.pem", w.cli("ca"))
	_, m, a := w.served(notifyMission + "    max_calls: 1")
	r := refused(t, a.post(notifyURL, goodNotice), http.StatusBadGateway, "channel_failure")
	contains(t, r.Detail, "certificate")
	w.upstream.expect(0)
	equal(t, "outcome", w.recordOf("execution", r).Outcome, "suppressed")
	contains(t, w.cli("mission", "show", m.ID), "0 of 1")
}

func TestTheGatewayIgnoresItsOwnProxyVariables(t *testing.T) {
	w := newWorld(t)
	trap := newUpstream(t, "127.0.0.1")
	for _, name := range []string{"HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"} {
		w.env = append(w.env, name+"=http://"+trap.plain.Addr().String())
	}
	_, _, a := w.served(anything)
	passes(t, a.get("https://api.test/"))
	passes(t, a.get("http://plain.test/"))
	trap.expect(0)
}
