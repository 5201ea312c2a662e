package pep_test

import (
	"bufio"
	"cmp"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/proxy"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

const (
	docs   = "grants:\n- {url: 'http://a.test/docs/**'"
	notify = "\n- {url: 'http://a.test/p', methods: POST, legs: [external_comm], params: {to: {prefix: b}}"
	toBob  = "POST http://a.test/p to=bob"
	sent   = "POST a.test /p to=bob"
	noWait = "approvals: {wait: 1ms}"
)

// posting returns a Mission that can read the docs and post, with more keys for the latter.
func posting(keys string) string { return docs + "}" + notify + ", " + keys + "}" }

func TestNothingCrossesWithoutAGrantOfAnActiveMission(t *testing.T) {
	w := newWorld(t)
	a := w.agent(posting(""))
	a.gets("ok", "GET http://a.test/docs/x")
	w.expect("GET a.test /docs/x")
	a.gets("out_of_authority", "GET http://b.test/docs/x")
	a.gets("parameter_violation", "POST http://a.test/p to=eve")
	a.gets("policy_denied", "GET http://a.test/docs/x", "X-HTTP-Method-Override: DELETE")
	if got := a.send("GET https://b.test/"); !strings.Contains(got, "Forbidden") {
		t.Errorf("a tunnel to an ungranted host: %s", got)
	}
	for user, want := range map[string]string{"": "mission_claim_missing", "agent:wrong@": "token_invalid"} {
		transport := &http.Transport{Proxy: http.ProxyURL(must(url.Parse("http://" + user + w.proxy))), DisableKeepAlives: true}
		(&agent{w: w, client: &http.Client{Transport: transport}}).gets(want, "GET http://a.test/docs/x")
	}
	must(w.gateway.Authority().Suspend(t.Context(), a.ID, "alice"))
	a.client.CloseIdleConnections()
	a.gets("mission_inactive", "GET http://a.test/docs/x")
	w.expect()
}

func TestASandboxCannotUseAnotherMissionsToken(t *testing.T) {
	w := newWorld(t)
	own, listener := w.agent("grants: []"), must(net.Listen("tcp", "127.0.0.1:0"))
	w.gateway.Serve(pep.Listeners{Proxy: listener, Sandbox: own.ID})
	w.proxy = listener.Addr().String()
	w.agent(docs+"}").gets("mission_reference_conflict", "GET http://a.test/docs/x")
	w.expect()
}

func TestTheHostInsideATunnelIsTheTunnelsOwn(t *testing.T) {
	w := newWorld(t)
	conn, reader := w.agent("grants: [{url: 'http://a.test'}, {url: 'http://b.test'}]").connect("a.test:80")
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: b.test\r\n\r\n")
	if line, _ := reader.ReadString('\n'); !strings.Contains(line, "403") {
		t.Errorf("got %q", line)
	}
	w.expect()
}

func TestDNSAnswersOnlyForGrantedNames(t *testing.T) {
	w := newWorld(t)
	a, socket := w.agent(docs+"}"), must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	w.gateway.Serve(pep.Listeners{DNSOverUDP: socket, Sandbox: a.ID})
	answers := func(name string) int {
		reply, _, err := (&dns.Client{Timeout: time.Minute}).Exchange(new(dns.Msg).SetQuestion(name, dns.TypeA), socket.LocalAddr().String())
		return len(must(reply, err).Answer)
	}
	granted, other := answers("a.test."), answers("secret.a.test.")
	must(w.gateway.Authority().Revoke(t.Context(), a.ID, "alice"))
	if revoked := answers("a.test."); granted != 1 || other != 0 || revoked != 0 {
		t.Errorf("answers: %d granted, %d other, %d after the revocation", granted, other, revoked)
	}
}

func TestAWildcardNeverReachesAPrivateAddress(t *testing.T) {
	w := newWorld(t)
	a := w.agent("grants: [{url: 'http://*.a.test', max_calls: 1, legs: []}]")
	a.gets("resource_policy", "GET http://x.a.test/")
	if w.expect(); a.used() != 0 {
		t.Error("a request that never left stays charged")
	}
}

// connect opens a tunnel through the proxy.
func (a *agent) connect(to string) (net.Conn, *bufio.Reader) {
	conn := must(net.Dial("tcp", a.w.proxy))
	a.w.t.Cleanup(func() { _ = conn.Close() })
	must(0, conn.SetDeadline(time.Now().Add(20*time.Second)))
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\nProxy-Authorization: Basic %s\r\n\r\n", to, base64.StdEncoding.EncodeToString([]byte("agent:"+a.Token)))
	reader := bufio.NewReader(conn)
	if status := must(reader.ReadString('\n')) + must(reader.ReadString('\n')); !strings.Contains(status, " 200 ") {
		a.w.t.Fatalf("CONNECT gave %q", status)
	}
	return conn, reader
}

func TestAConnectionTakesTheSameStepsByConnectAndBySOCKS(t *testing.T) {
	w := newWorld(t)
	a := w.agent("budget: {egress_bytes: 100}\ngrants: [{url: 'tcp://a.test:7', max_calls: 2}]")
	dialer := must(proxy.SOCKS5("tcp", w.proxy, &proxy.Auth{User: "agent", Password: a.Token}, proxy.Direct))
	tunnel, fromTunnel := a.connect("a.test:7")
	socks := must(dialer.Dial("tcp", "a.test:7"))
	defer socks.Close()
	for conn, reader := range map[net.Conn]*bufio.Reader{tunnel: fromTunnel, socks: bufio.NewReader(socks)} {
		fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: opaque\r\n\r\n")
		must(reader.ReadString('\n'))
		w.expect("GET opaque /")
	}
	if _, err := dialer.Dial("tcp", "a.test:7"); err == nil {
		t.Error("a third connection passed max_calls")
	}
	fmt.Fprintf(tunnel, "GET /%s HTTP/1.1\r\nHost: opaque\r\n\r\n", strings.Repeat("x", 50))
	if _, err := io.ReadAll(fromTunnel); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("bytes past egress_bytes gave %v", err)
	}
	if w.expect(); !must(w.gateway.Authority().Mission(t.Context(), a.ID)).Tainted {
		t.Error("the connection did not taint")
	}
}

func TestAPresentedPermitPassesOnceAndForItsOwnRequest(t *testing.T) {
	w := newWorld(t)
	a := w.agent(posting("permit: presented"))
	permit := must(w.gateway.IssuePermit(t.Context(), a.ID, request(toBob)))
	parts := strings.Split(permit, ".")
	a.gets("policy_denied", toBob)
	a.gets("parameter_violation", "POST http://a.test/p to=bea", "Mission-Permit: "+permit)
	a.gets("token_invalid", toBob, "Mission-Permit: "+parts[0]+"."+parts[1]+"."+strings.Repeat("A", len(parts[2])))
	w.expect()
	var results []<-chan string
	for range 8 {
		results = append(results, a.later(toBob, "Mission-Permit: "+permit, "X-Added: 1"))
	}
	for _, result := range results {
		if got := <-result; got != "ok" && got != "permit_consumed" {
			t.Errorf("got %q", got)
		}
	}
	if header := w.expect(sent)[0]; header["X-Added"] != nil || header["Mission-Permit"] != nil {
		t.Errorf("it went out with %v", header)
	}
}

func TestAWriteIsNotRepeatedWhenAKeptConnectionFails(t *testing.T) {
	w := newWorld(t)
	a := w.agent("grants: [{url: 'http://a.test/p', methods: [GET, POST], params: content}]")
	a.gets("ok", "GET http://a.test/p")
	w.respondWith(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	a.gets("channel_failure", toBob, "Idempotency-Key: 1")
	w.expect("GET a.test /p", sent)
}

func TestTheCredentialReplacesTheAgentsAndNeverComesBack(t *testing.T) {
	w := newWorld(t)
	w.respondWith(func(out http.ResponseWriter, r *http.Request) {
		out.Header().Set("Set-Cookie", "session=ours")
		fmt.Fprint(out, r.Header.Get("Authorization"), r.Header.Get("Cookie"))
	})
	a := w.agent(docs + ", credential: key}\n- {url: 'http://b.test', credential: key}")
	a.gets("Bearer "+strings.Repeat("*", len(secret)), "GET http://a.test/docs/x?api_key=theirs", "Authorization: Bearer theirs", "Cookie: theirs")
	if got := w.expect("GET a.test /docs/x")[0].Get("Authorization"); got != "Bearer "+secret {
		t.Errorf("the upstream got %q", got)
	}
	a.gets("credential_invalid", "GET http://b.test/")
	w.expect()
	response := must(a.client.Do(request("GET http://a.test/docs/x"))) //nolint:bodyclose // closed on the next line
	defer response.Body.Close()
	if cookies := response.Cookies(); len(cookies) > 0 {
		t.Errorf("the agent got the session %v", cookies)
	}
}

func TestNothingIsMintedForARequestOverItsQuota(t *testing.T) {
	w := newWorld(t)
	w.agent(posting("credential: minted, max_calls: 0")).gets("quota_exceeded", toBob)
	spent := w.agent("budget: {writes: 1}\n" + posting("credential: minted") + "\n- {url: 'http://b.test', methods: POST, params: content}")
	spent.gets("ok", "POST http://b.test/")
	spent.gets("quota_exceeded", toBob)
	if _, err := os.Stat(w.path("minted")); err == nil {
		t.Error("the credential's command ran")
	}
	w.agent(posting("credential: minted")).gets("ok", toBob)
	w.expect("POST b.test /", sent)
	must(os.Stat(w.path("minted")))
}

func TestNothingIsMintedToLookUpAnIDForARequestOverItsQuota(t *testing.T) {
	profiles := t.TempDir()
	must(0, os.WriteFile(filepath.Join(profiles, "shop.yaml"), []byte(`{version: 2, description: d, credential: minted, default_allow: [note], operations: {note: {description: d, effect: write, legs: [],
  grants: [{url: 'http://a.test/p', methods: POST, params: {to: shop}, wire: {format: rest, lookups_at: /graphql, ids: {to: [{name: shop, query: '{shop{id}}', path: shop.id}]}}}]}}}`), 0o600))
	w := newWorld(t, "profiles_dir: "+profiles)
	w.respondWith(func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, `{"data":{"shop":{"id":"bob"}}}`) })
	w.agent("budget: {writes: 0}\ngrants: [{profile: shop}]").gets("quota_exceeded", toBob)
	if _, err := os.Stat(w.path("minted")); err == nil {
		t.Error("the credential's command ran")
	}
	w.expect()
	w.agent("grants: [{profile: shop}]").send(toBob)
	w.expect(`POST a.test /graphql {"query":"{shop{id}}"}`, sent)
}

func TestEveryRequestHasABoundOnItsHeaders(t *testing.T) {
	a := newWorld(t).agent(docs + "}")
	var headers []string
	for i := range 501 {
		headers = append(headers, fmt.Sprint("X-", i, ": 1"))
	}
	a.gets("policy_denied", "GET http://a.test/docs/x", headers...)
	a.gets("policy_denied", "GET http://mission.internal/", headers...)
	a.w.expect()
}

func TestAMissingSecretCostsNeitherBudgetNorApproval(t *testing.T) {
	w := newWorld(t, noWait)
	a := w.agent(posting("credential: absent, max_calls: 1, approval: always"))
	a.gets("approval_required", toBob)
	w.approve(w.pending(1)[0])
	a.gets("credential_invalid", toBob)
	must(0, os.WriteFile(w.path("secret.absent"), []byte(secret), 0o600))
	a.gets("ok", toBob)
	w.expect(sent)
}

func TestRequestsThatRaceCannotOverdrawABudget(t *testing.T) {
	w := newWorld(t)
	a := w.agent(posting("max_calls: 3"))
	var results []<-chan string
	for range 24 {
		results = append(results, a.later(toBob))
	}
	for _, result := range results {
		<-result
	}
	w.expect(sent, sent, sent)
}

func TestAfterUntrustedContentAnUnnamedWriteNeedsAFreshApproval(t *testing.T) {
	w := newWorld(t, noWait)
	a := w.agent(posting(""))
	a.gets("ok", toBob)
	a.gets("ok", "GET http://a.test/docs/x")
	a.gets("approval_required", toBob, "Traceparent: shown")
	a.gets("approval_required", toBob, "Traceparent: again")
	w.expect(sent, "GET a.test /docs/x")
	w.approve(w.pending(1)[0])
	a.gets("ok", toBob, "Traceparent: unseen")
	a.gets("approval_required", toBob)
	if got := w.expect(sent)[0].Get("Traceparent"); got != "shown" {
		t.Errorf("it went out with %q, which nobody was shown", got)
	}
	must(w.gateway.Authority().Trust(t.Context(), a.ID, "to", "bea", "alice"))
	a.gets("ok", "POST http://a.test/p to=bea")
}

// Another gateway may commit taint an instant before this one hears of it.
func TestTaintIsReadFromTheStoreBeforeAnUnnamedWrite(t *testing.T) {
	w := newWorld(t, noWait)
	a := w.agent(posting(""))
	a.gets("ok", toBob)
	database := must(sql.Open("sqlite", "file:"+w.path("state/state.db")+"?_pragma=busy_timeout(10000)"))
	defer database.Close()
	must(database.ExecContext(t.Context(), "UPDATE families SET tainted_by = 'another gateway'"))
	a.gets("approval_required", toBob)
	w.expect(sent)
}

func TestADeniedRequestIsNotSent(t *testing.T) {
	w := newWorld(t)
	result := w.agent(posting("approval: always")).later(toBob)
	must(w.gateway.Authority().Deny(t.Context(), w.pending(1)[0].ID, "alice"))
	if got := <-result; got != "policy_denied" {
		t.Errorf("got %q", got)
	}
	w.expect()
}

func TestRequestsThatDifferInAHeaderGetAnApprovalEach(t *testing.T) {
	w := newWorld(t)
	w.respondWith(func(out http.ResponseWriter, r *http.Request) { fmt.Fprint(out, r.Header.Get("Stripe-Account")) })
	a := w.agent(posting("approval: always"))
	first := a.later(toBob, "Stripe-Account: one")
	approval := w.pending(1)[0]
	second := a.later(toBob, "Stripe-Account: two")
	w.pending(2)
	if w.approve(approval); <-first != "one" {
		t.Error("the first client did not get its own payment")
	}
	w.expect(sent)
	if w.approve(w.pending(1)[0]); <-second != "two" {
		t.Error("the second client did not get its own payment")
	}
}

func TestAViolationCanEndTheMission(t *testing.T) {
	w := newWorld(t)
	a := w.agent("on_violation: revoke\n" + posting(""))
	a.gets("parameter_violation", "POST http://a.test/p to=eve")
	if w.expect(); must(w.gateway.Authority().Mission(t.Context(), a.ID)).State != mission.Revoked {
		t.Error("the Mission goes on")
	}
}

func TestRevocationCutsBothSidesOfAStream(t *testing.T) {
	w := newWorld(t)
	upstreamCut := make(chan struct{})
	w.respondWith(func(out http.ResponseWriter, r *http.Request) {
		must(0, http.NewResponseController(out).Flush())
		select {
		case <-r.Context().Done():
			close(upstreamCut)
		case <-time.After(20 * time.Second):
		}
	})
	a := w.agent(docs + "}")
	response := must(a.client.Do(request("GET http://a.test/docs/x"))) //nolint:bodyclose // closed on the next line
	defer response.Body.Close()
	must(w.gateway.Authority().Revoke(t.Context(), a.ID, "alice"))
	if _, err := io.ReadAll(response.Body); err == nil {
		t.Error("a cut stream looks whole")
	}
	select {
	case <-upstreamCut:
	case <-time.After(20 * time.Second):
		t.Error("the upstream's connection stays open")
	}
}

func TestRevocationReachesAHeldRequestAndAChild(t *testing.T) {
	w := newWorld(t)
	a := w.agent("delegation: {max_depth: 1}\n" + posting("approval: always"))
	child := &agent{w: w, Created: must(w.gateway.Authority().Create(t.Context(), permits.Proposal{File: []byte(docs + "}"), Parent: a.ID}))}
	child.client = &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(must(url.Parse(child.ProxyURL(w.proxy)))), DisableKeepAlives: true}}
	child.gets("ok", "GET http://a.test/docs/x")
	result := a.later(toBob)
	w.pending(1)
	must(w.gateway.Authority().Revoke(t.Context(), a.ID, "alice"))
	child.gets("mission_inactive", "GET http://a.test/docs/x")
	if got := <-result; got != "mission_inactive" {
		t.Errorf("the held request got %q", got)
	}
	w.expect("GET a.test /docs/x")
}

func TestAnAgentsChildCannotWidenItsMission(t *testing.T) {
	w := newWorld(t)
	a := w.agent("delegation: {max_depth: 1}\n" + docs + "}")
	a.gets("not_strict_subset", "POST http://mission.internal/children grants: [{url: 'http://b.test'}]")
	w.agent(docs+"}").gets("delegation_not_permitted", "POST http://mission.internal/children grants: []")
	w.expect()
}

func TestAWritesDecisionIsOnDiskBeforeItLeaves(t *testing.T) {
	w := newWorld(t)
	w.respondWith(func(out http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(out, strings.Count(w.log(), "consequential_write"))
	})
	a := w.agent(posting(""))
	for i := range 5 {
		a.gets(strconv.Itoa(i+1), toBob)
	}
}

func TestEveryDecisionIsRecorded(t *testing.T) {
	w := newWorld(t)
	a := w.agent(posting(""))
	a.gets("ok", "GET http://a.test/docs/x")
	a.gets("parameter_violation", "POST http://a.test/p to=eve")
	must(0, w.gateway.Shutdown(t.Context()))
	for _, want := range []string{"consequential_read", `"outcome":"completed"`, "parameter_violation"} {
		if !strings.Contains(w.log(), want) {
			t.Errorf("the log lacks %s", want)
		}
	}
}

func TestAnExternalPDPCanOnlyNarrow(t *testing.T) {
	var answer atomic.Pointer[string]
	pdp := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, *answer.Load()) }))
	t.Cleanup(pdp.Close)
	w := newWorld(t, "decision_point: {url: '"+pdp.URL+"', timeout: 20s}")
	a := w.agent(posting(""))
	permit := func(id string, lasts time.Duration) string {
		return fmt.Sprintf(`{"decision":true,"context":{"evaluation_id":%q,"conditions":{"use_limit":1,"valid_until":%q}}}`, id, time.Now().Add(lasts).Format(time.RFC3339))
	}
	for _, row := range [][3]string{
		{`{"decision":false}`, toBob, "policy_denied"},
		{`broken`, toBob, "pdp_unreachable"},
		{permit("old", -time.Hour), toBob, "permit_expired"},
		{permit("once", time.Hour), "POST http://a.test/p to=eve", "parameter_violation"},
		{permit("once", time.Hour), toBob, "ok"},
		{permit("once", time.Hour), toBob, "permit_consumed"},
	} {
		answer.Store(&row[0])
		a.gets(row[2], row[1])
	}
	w.expect(sent)
}

func TestExplainGivesTheAnswerOfLiveTraffic(t *testing.T) {
	w := newWorld(t, noWait)
	for _, keys := range []string{"", "permit: presented", "approval: always", "max_calls: 0", "approval: always, max_calls: 0"} {
		for _, text := range []string{toBob, "POST http://a.test/p to=eve", "GET http://a.test/p", "GET http://a.test/docs/x?_method=PUT", "GET http://a.test/docs/x a=1"} {
			a, want := w.agent(posting(keys)), "ok"
			ruling, err := w.gateway.Explain(t.Context(), a.ID, request(text))
			if refusal, refused := errors.AsType[*mission.Refusal](err); refused {
				want = string(refusal.Reason)
			} else if ruling.Approval != "" {
				want = "approval_required"
			}
			a.gets(want, text)
			if want == "ok" {
				w.expect(sent)
			} else {
				w.expect()
			}
		}
	}
}

func TestShutdownLetsAnAdminRequestFinishAndEndsAStream(t *testing.T) {
	w := newWorld(t)
	listener, entered, streamEnded := must(net.Listen("tcp", "127.0.0.1:0")), make(chan struct{}, 2), make(chan struct{})
	w.gateway.Serve(pep.Listeners{Admin: listener, AdminRoutes: http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if entered <- struct{}{}; r.URL.Path == "/stream" {
			out.Header().Set("Content-Type", "text/event-stream")
			must(0, http.NewResponseController(out).Flush())
			<-r.Context().Done()
			close(streamEnded)
			return
		}
		<-streamEnded
		_, err := w.gateway.Authority().RevokeAll(r.Context(), "alice")
		fmt.Fprint(out, cmp.Or(err, r.Context().Err()))
	})})
	operator := &agent{w: w, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	stream, slow := operator.later("GET http://"+listener.Addr().String()+"/stream"), operator.later("GET http://"+listener.Addr().String()+"/slow")
	<-entered
	<-entered
	must(0, w.gateway.Shutdown(t.Context()))
	if <-stream; <-slow != "<nil>" {
		t.Error("the admin request was cut")
	}
}

func TestRevocationClosesAnIdleTunnel(t *testing.T) {
	w := newWorld(t)
	a := w.agent(docs + "}")
	conn, reader := a.connect("a.test:80")
	must(w.gateway.Authority().Revoke(t.Context(), a.ID, "alice"))
	// This is sooner than the gateway's own limit on a silent client.
	must(0, conn.SetReadDeadline(time.Now().Add(15*time.Second)))
	if _, err := reader.ReadByte(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestAMissionWithTheTrifectaIsNotAdmitted(t *testing.T) {
	authority := newWorld(t).gateway.Authority()
	_, err := authority.Create(t.Context(), permits.Proposal{File: []byte(docs + ", credential: key}")})
	if refusal, refused := errors.AsType[*mission.Refusal](err); !refused || refusal.Reason != mission.CapabilityMatrixRefusal || len(must(authority.Missions(t.Context()))) > 0 {
		t.Errorf("got %v", err)
	}
}
