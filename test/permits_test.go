package test

import (
	"encoding/pem"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const presentedMission = notifyMission + "    permit: presented\n"

func (w *world) permitFor(m issued, flags ...string) string {
	w.t.Helper()
	return "Mission-Permit: " + strings.TrimSpace(w.cli(append(words("permit issue", m.ID, notifyURL, "-d", goodNotice), flags...)...))
}

func TestAPresentedPermitIsGoodOnce(t *testing.T) {
	w := newWorld(t)
	g, m, a := w.served(presentedMission)
	denied(t, a.post(notifyURL, goodNotice), "policy_denied")
	w.expect(1, words("permit issue", m.ID, notifyURL, "-d", "group=everyone&text=done"), "parameter_violation")
	w.upstream.expect(0)

	permit := w.permitFor(m, "-H", "X-Given: then")
	passes(t, a.post(notifyURL, goodNotice, permit, "X-Added: later", "X-Given: changed"))
	got := w.upstream.last().header
	equal(t, "headers", got.Get("X-Given")+got.Get("X-Added")+got.Get("Mission-Permit")+got.Get("User-Agent"), "then")
	denied(t, a.post(notifyURL, goodNotice, permit), "permit_consumed")

	g.signal(syscall.SIGKILL)
	g.wait()
	denied(t, w.serve().agent(m).post(notifyURL, goodNotice, permit), "permit_consumed")
	w.upstream.expect(1)
}

func TestFiftyCopiesOfAPermitRace(t *testing.T) {
	w := newWorld(t)
	first, m, _ := w.served(presentedMission)
	gateways := []*gateway{first, w.serve()}
	permit := w.permitFor(m)
	replies := together(50, func(i int) reply { return gateways[i%2].agent(m).post(notifyURL, goodNotice, permit) })
	equal(t, "passed", countPassed(replies), 1)
	for _, r := range replies {
		if r.code != http.StatusOK {
			denied(t, r, "permit_consumed")
		}
	}
	w.upstream.expect(1)
}

// resign changes a permit's claims, and signs them again.
func resign(t *testing.T, permit string, method jwt.SigningMethod, key any, change jwt.MapClaims) string {
	t.Helper()
	token, _, err := jwt.NewParser().ParseUnverified(strings.TrimPrefix(permit, "Mission-Permit: "), jwt.MapClaims{})
	must(t, err)
	for name, value := range change {
		token.Claims.(jwt.MapClaims)[name] = value
	}
	token.Method, token.Header["alg"] = method, method.Alg()
	signed, err := token.SignedString(key)
	must(t, err)
	return "Mission-Permit: " + signed
}

func TestAPermitIsBoundToItsRequest(t *testing.T) {
	w := newWorld(t)
	g, m, a := w.served(presentedMission)
	other := g.agent(w.create(presentedMission))
	permit := w.permitFor(m)
	key, _ := pem.Decode([]byte(w.read("state/keys/permit.pem")))

	denied(t, a.post(notifyURL, goodNotice+"!", permit), "parameter_violation")
	denied(t, a.post(notifyURL+"?urgent=true", goodNotice, permit), "parameter_violation")
	denied(t, a.post(notifyURL, goodNotice, permit, "Content-Language: x"), "parameter_violation")
	denied(t, other.post(notifyURL, goodNotice, permit), "token_invalid")
	for _, forged := range []string{
		permit + "A", "Mission-Permit: nonsense",
		resign(t, permit, jwt.SigningMethodHS256, []byte("another key"), nil),
		resign(t, permit, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, nil),
		resign(t, permit, jwt.SigningMethodHS512, key.Bytes, nil),
	} {
		denied(t, a.post(notifyURL, goodNotice, forged), "token_invalid")
	}
	// With the gateway's own key, an old permit can be made without waiting for one.
	denied(t, a.post(notifyURL, goodNotice, resign(t, permit, jwt.SigningMethodHS256, key.Bytes, jwt.MapClaims{"exp": time.Now().Unix()})), "permit_expired")
	token, _, err := jwt.NewParser().ParseUnverified(strings.TrimPrefix(permit, "Mission-Permit: "), jwt.MapClaims{})
	must(t, err)
	if expires, _ := token.Claims.GetExpirationTime(); time.Until(expires.Time) > 30*time.Second {
		t.Errorf("the permit lasts until %s", expires)
	}

	w.cli("mission", "suspend", m.ID)
	w.cli("mission", "resume", m.ID)
	denied(t, g.agent(m).post(notifyURL, goodNotice, permit), "stale_state")
	w.upstream.expect(0)
}

func TestMaxCallsHoldsAcrossProcessesAndRestarts(t *testing.T) {
	w := newWorld(t)
	// The second grant ties with the first, and must not take over from it.
	first, m, a := w.served(notifyMission + "    max_calls: 3" + strings.Replace(notifyGrant, "name: notify", "name: spare", 1))
	gateways := []*gateway{first, w.serve()}
	denied(t, a.post(notifyURL, "group=everyone&text=costs-nothing"), "parameter_violation")
	equal(t, "passed", countPassed(together(30, func(i int) reply { return gateways[i%2].agent(m).post(notifyURL, goodNotice) })), 3)
	first.stop()
	denied(t, w.serve().agent(m).post(notifyURL, goodNotice), "quota_exceeded")
	w.upstream.expect(3)
}

func TestBudgets(t *testing.T) {
	w := newWorld(t)
	w.upstream.routes.HandleFunc("/socket", echoWebSocket)
	g, _, a := w.served(anything + "budget: {writes: 2}")
	passes(t, a.post("https://api.test/", "a=1"))
	passes(t, a.post("http://plain.test/", ""))
	denied(t, a.post("https://api.test/", "a=1"), "quota_exceeded")
	passes(t, a.get("https://api.test/reads-are-not-writes"))
	w.upstream.expect(3)

	a = g.agent(w.create(anything + "budget: {egress_bytes: 100}"))
	passes(t, a.post("https://api.test/", strings.Repeat("a", 60)))
	denied(t, a.post("https://api.test/", strings.Repeat("a", 41)), "quota_exceeded")
	denied(t, a.get("https://api.test/?"+strings.Repeat("a", 41)), "quota_exceeded")
	denied(t, a.get("https://api.test/", "X-Smuggled: "+strings.Repeat("a", 2000)), "quota_exceeded")
	w.upstream.expect(4)
	socket := a.webSocket("wss://api.test/socket")
	if answer, err := echo(socket, strings.Repeat("a", 41)); err == nil {
		t.Errorf("a frame beyond the budget was delivered: %q", answer)
	}
}

func TestTheMostSpecificGrantDecides(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served(accepted + `
grants:
  - {url: "https://api.test", methods: POST, params: any, legs: []}
  - {url: "https://api.test/send", methods: POST, params: {to: alice}}
  - {url: "https://api.test/send", methods: POST, params: {to: bob, id: 0123, ok: no}}`)
	denied(t, a.post("https://api.test/send", "to=eve"), "parameter_violation")
	denied(t, a.post("https://api.test//send", "to=eve"), "out_of_authority")
	denied(t, a.post("https://api.test/%73end", "to=eve"), "parameter_violation")
	denied(t, a.post("https://api.test/send", "to=bob&id=83&ok=no"), "parameter_violation")
	denied(t, a.post("https://api.test/send", `{"to":"bob","id":"0123","ok":false}`, asJSON), "parameter_violation")
	w.upstream.expect(0)
	passes(t, a.post("https://api.test/send", "to=alice"))
	passes(t, a.post("https://api.test/send", "to=bob&id=0123&ok=no"))
	passes(t, a.post("https://api.test/elsewhere", "to=eve"))
}
