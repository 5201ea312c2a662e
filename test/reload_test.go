package test

import (
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
)

// reload sends SIGHUP, and requires pieces of the line that the gateway logs for it.
func (g *gateway) reload(pieces ...string) {
	g.w.t.Helper()
	before := len(g.stderr.String())
	g.signal(syscall.SIGHUP)
	eventually(g.w.t, "the reload is logged", func() bool { return strings.Contains(g.stderr.String()[before:], "reloaded") })
	contains(g.w.t, g.stderr.String()[before:], pieces...)
}

func TestAReloadChangesCredentialsAndLimitsAndCutsNoStream(t *testing.T) {
	w := newWorld(t)
	g, _, a := w.served(payMission)
	lines, _ := w.upstream.stream("/events")
	stream := a.open("https://docs.test/events")
	passes(t, a.post(payURL, "twelve bytes"))

	w.configure("credentials", "{chat: {hosts: api.test, file: erp.secret, header: X-Key, format: '{secret}'}}")
	w.configure("limits", "{body_bytes: 10}")
	g.reload("is reloaded")
	refused(t, a.post(payURL, "twelve bytes"), 413, "policy_denied")
	passes(t, a.post(payURL, "short"))
	equal(t, "the new header", w.upstream.last().header.Get("X-Key"), erpSecret)
	equal(t, "the old header", w.upstream.last().header.Get("Authorization"), "")
	lines <- "still here"
	nextLine(t, stream, "still here")

	w.configure("credentials", "{}")
	g.reload("is reloaded")
	denied(t, a.post(payURL, "short"), "credential_invalid")
	w.upstream.expect(3)
}

func TestAReloadKeepsMintedTokensAndOldSecretsScrubbed(t *testing.T) {
	w := newWorld(t)
	server := w.authServer()
	const api = "{api: {type: oauth2, " + oauthClient + ", file: client.secret}, "
	w.configure("credentials", api+"chat: {hosts: chat.test, env: CHAT_TOKEN}}")
	w.upstream.routes.HandleFunc("/echo", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, chatSecret) })
	g, _, a := w.served(apiMission)
	chatter := g.agent(w.create(accepted + "grants: {url: 'https://chat.test', credential: chat}"))
	passes(t, a.get(resourceURL))
	passes(t, chatter.get("https://chat.test/"))

	w.configure("credentials", api+"chat: {hosts: chat.test, file: erp.secret}}")
	g.reload("is reloaded")
	passes(t, a.get(resourceURL))
	mints, _ := server.counts()
	equal(t, "mints", mints, 1)
	if r := passes(t, chatter.get("https://chat.test/echo")); strings.Contains(r.body, chatSecret) {
		t.Error("the earlier secret came back")
	}
}

func TestAReloadClosesAnAddressAlsoToKeptConnections(t *testing.T) {
	w := newWorld(t)
	g, _, a := w.served(payMission)
	passes(t, a.get("https://docs.test/"))
	w.configure("upstream", strings.Replace(w.sections["upstream"], "allow_private: 127.0.0.0/8, ", "", 1))
	g.reload("is reloaded")
	denied(t, a.get("https://docs.test/"), "resource_policy")
	w.upstream.expect(1)
}

func TestABadReloadLeavesTheOldConfigInForce(t *testing.T) {
	w := newWorld(t)
	g, _, a := w.served(payMission)
	// Each bad file also has a change that would show, had any of it been taken.
	w.configure("limits", "{body_bytes: 1}")
	good := w.read("gateway.yaml")
	for text, cause := range map[string]string{
		good + "limts: {}": `did you mean \"limits\"`,
		strings.Replace(good, "lease: 15s", "lease: 5s", 1) + "keys_dir: more": "lease, keys_dir cannot change",
		good + "capabilities_dir: missing":                                     "missing",
		good + "ca: {cert_file: erp.secret, key_file: erp.secret}":             "erp.secret",
		"\n": "the file is empty",
	} {
		w.write("gateway.yaml", text)
		g.reload("not reloaded", cause)
		passes(t, a.post(payURL, "twelve bytes"))
	}
	must(t, os.Remove(w.write("gateway.yaml", "")))
	g.reload("not reloaded", "gateway.yaml")
	passes(t, a.post(payURL, "twelve bytes"))

	w.write("gateway.yaml", good)
	g.reload("is reloaded")
	refused(t, a.post(payURL, "twelve bytes"), 413, "policy_denied")
	w.upstream.expect(6)
	g.stop()
}

func TestReloadsUnderLoadLoseNoRequest(t *testing.T) {
	w := newWorld(t)
	g, _, a := w.served(payMission)
	const clients, each = 4, 50
	passed := inBackground(func() []int {
		return together(clients, func(int) int {
			var replies []reply
			for range each {
				replies = append(replies, a.post(payURL, "body"))
			}
			return countPassed(replies)
		})
	})
	for range 10 {
		g.reload("is reloaded")
	}
	for _, count := range receive(t, "the load ends", passed) {
		equal(t, "passed", count, each)
	}
	w.upstream.expect(clients * each)
}
