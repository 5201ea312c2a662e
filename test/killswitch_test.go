package test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
)

func TestEndingAMissionCutsEverything(t *testing.T) {
	t.Parallel()
	for command, state := range map[string]string{"revoke": "revoked", "suspend": "suspended", "complete": "completed"} {
		t.Run(command, func(t *testing.T) {
			w := newWorld(t)
			w.upstream.routes.HandleFunc("/socket", echoWebSocket)
			lines, upstreamSawEnd := w.upstream.stream("/events")
			plainLines, plainSawEnd := w.upstream.stream("/plain")
			first, second := w.serve(), w.serve()
			m := w.create(anything, "--source", "127.0.0.1")
			stream, plainStream := first.agent(m).open("https://api.test/events"), second.agent(m).open("http://plain.test/plain")
			socket, tunnel := second.transparentAgent().webSocket("wss://api.test/socket"), first.tunnel(m, "api.test:443")
			lines <- "before"
			nextLine(t, stream, "before")
			plainLines <- "before"
			nextLine(t, plainStream, "before")

			contains(t, w.cli("mission", command, m.ID), state)

			if answer, err := echo(socket, "after"); err == nil {
				t.Errorf("the WebSocket still echoes %q", answer)
			}
			for _, body := range []io.Reader{stream, plainStream} {
				if rest, err := io.ReadAll(body); err == nil || len(rest) > 0 {
					t.Errorf("a stream went on with %q, and ended with %v", rest, err)
				}
			}
			receive(t, "the upstream's stream ends", upstreamSawEnd)
			receive(t, "the upstream's plain stream ends", plainSawEnd)
			equal(t, "the idle tunnel is closed", tunnel.closed(), true)
			for _, g := range []*gateway{first, second} {
				denied(t, g.agent(m).get("https://api.test/"), "mission_inactive")
				denied(t, g.transparentAgent().get("http://plain.test/"), "mission_inactive")
				equal(t, "DNS", g.lookUp("udp", "api.test."), "NXDOMAIN")
			}
			w.upstream.expect(3)
			w.records("the cut", func(r record) bool { return r.Error == "kill_switch" })
		})
	}
}

func TestRevokingOneMissionSparesAnother(t *testing.T) {
	w := newWorld(t)
	lines, _ := w.upstream.stream("/events")
	g, doomed, a := w.served(anything)
	passes(t, a.get("https://api.test/"))
	spared := w.create(anything)
	stream := g.agent(spared).open("https://api.test/events")
	w.cli("mission", "revoke", doomed.ID)
	lines <- "after"
	nextLine(t, stream, "after")

	contains(t, w.cli("mission", "revoke", "--all"), spared.ID)
	denied(t, g.agent(spared).get("https://api.test/"), "mission_inactive")
}

func TestLifecycle(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(anything)
	for _, step := range []struct {
		command string
		status  int
		state   string
	}{
		{"resume", 1, "active"}, {"suspend", 0, "suspended"}, {"suspend", 0, "suspended"}, {"resume", 0, "active"},
		{"suspend", 0, "suspended"}, {"revoke", 0, "revoked"}, {"revoke", 0, "revoked"},
		{"resume", 1, "revoked"}, {"suspend", 1, "revoked"}, {"complete", 1, "revoked"},
	} {
		w.expect(step.status, words("mission", step.command, m.ID))
		equal(t, "state after "+step.command, w.show(m.ID).State, step.state)
		equal(t, "a request passes after "+step.command, g.agent(m).get("https://api.test/").code == http.StatusOK, step.state == "active")
	}
	w.upstream.expect(2)
	w.expect(1, words("mission revoke msn_unknown"), "not found")
	if w.stateHolds(m.Token) {
		t.Error("the token is stored in the clear")
	}
}

func TestExpiryCutsAStream(t *testing.T) {
	w := newWorld(t)
	_, upstreamSawEnd := w.upstream.stream("/events")
	g, m, a := w.served(anything + "expires_in: " + briefLife)
	if _, err := io.ReadAll(a.open("https://api.test/events")); err == nil {
		t.Error("the stream ended as if whole")
	}
	receive(t, "the upstream's stream ends", upstreamSawEnd)
	denied(t, g.agent(m).get("https://api.test/"), "mission_inactive")
	w.upstream.expect(1)
	equal(t, "state", w.show(m.ID).State, "expired")
	w.records("the expiry", func(r record) bool { return r.State == "expired" })
}

func TestARevocationStopsAnUploadThatIsStillArriving(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(anything)
	c := g.secure(g.tunnel(m, "api.test:443"), "api.test")
	equal(t, "interim status", c.ask("POST / HTTP/1.1\nHost: api.test\nExpect: 100-continue\nContent-Length: 2\n\n").code, http.StatusContinue)
	c.say("a")
	w.cli("mission", "revoke", m.ID)
	_, _ = io.WriteString(c, "b") // the gateway may have hung up already
	equal(t, "closed", c.closed(), true)
	w.upstream.expect(0)
}

func TestNothingIsPermittedAfterRevokeReturnsUnderLoad(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(anything + "budget: {writes: 1000000}")
	var revoked atomic.Bool
	load := inBackground(func() []int {
		return together(8, func(int) (passedLate int) {
			a := g.agent(m)
			for late := 0; late < 5; {
				target := "https://api.test/early"
				if revoked.Load() {
					target, late = "https://api.test/late", late+1
				}
				if a.post(target, "a=1").code == http.StatusOK && late > 0 {
					passedLate++
				}
			}
			return passedLate
		})
	})
	eventually(t, "the load is under way", func() bool { return len(w.upstream.all()) > 20 })
	out := w.try("mission", "revoke", m.ID)
	revoked.Store(true)
	equal(t, "revoke: "+out.String(), out.status, 0)
	for _, passedLate := range receive(t, "the load ends", load) {
		equal(t, "passed after the revocation", passedLate, 0)
	}
	for _, got := range w.upstream.all() {
		equal(t, "arrival", got.uri, "/early")
	}
}

func TestAFrozenGatewaySendsNothingWhenItThaws(t *testing.T) {
	w := newWorld(t)
	w.shortenLease()
	lines, _ := w.upstream.stream("/events")
	g, m, a := w.served(anything)
	stream := a.open("https://api.test/events")
	c := g.secure(g.tunnel(m, "other.test:443"), "other.test")
	passes(t, c.ask("GET / HTTP/1.1\nHost: other.test\n\n"))

	// Ctrl-Z's signal, which the gateway holds back while it has a lock.
	g.signal(syscall.SIGTSTP)
	var status syscall.WaitStatus
	_, err := syscall.Wait4(g.Process.Pid, &status, syscall.WUNTRACED, nil)
	must(t, err)
	w.cli("mission", "revoke", m.ID)
	lines <- "after"
	c.say("POST / HTTP/1.1\nHost: other.test\nContent-Length: 1\n\nx")
	g.signal(syscall.SIGCONT)

	if rest, err := io.ReadAll(stream); err == nil || len(rest) > 0 {
		t.Errorf("the stream went on with %q, and ended with %v", rest, err)
	}
	if r := c.hear(http.MethodPost); r.code == http.StatusOK {
		t.Errorf("the queued write passed: %s", r)
	}
	w.upstream.expect(2)
	passes(t, g.agent(w.create(anything)).get("https://api.test/"))
}

func TestAGatewayWithoutItsStoreRefusesAndRecovers(t *testing.T) {
	w := newWorld(t)
	w.shortenLease()
	_, upstreamSawEnd := w.upstream.stream("/events")
	g := w.serve()
	m := w.create(anything, "--source", "127.0.0.1")
	g.agent(m).open("https://api.test/events")

	unblock := w.blockRenewals()
	receive(t, "the stream is cut when the lease runs out", upstreamSawEnd)
	refused(t, g.agent(m).get("https://api.test/"), http.StatusServiceUnavailable, "stale_state")
	equal(t, "DNS", g.lookUp("udp", "api.test."), "SERVFAIL")
	equal(t, "readyz", g.newAgent().get("http://"+g.Admin+"/readyz").code, http.StatusServiceUnavailable)
	w.upstream.expect(1)

	unblock()
	eventually(t, "requests pass again", func() bool { return g.agent(m).get("https://api.test/").code == http.StatusOK })

	// Nobody could revoke a Mission of a store that is gone.
	must(t, os.Remove(filepath.Join(w.stateDir, "state.db")))
	eventually(t, "requests are refused", func() bool { return g.agent(m).get("https://api.test/").Reason == "stale_state" })
}

func TestOnViolation(t *testing.T) {
	w := newWorld(t)
	g := w.serve()
	for reaction, state := range map[string]string{"deny": "active", "suspend": "suspended", "revoke": "revoked"} {
		for _, prepare := range []func(*agent) *agent{(*agent).overHTTP1, func(a *agent) *agent { return a }} {
			m := w.create(notifyMission + "on_violation: " + reaction)
			a := prepare(g.agent(m))
			denied(t, a.get(notifyURL), "out_of_authority")
			r := denied(t, a.post(notifyURL, "group=everyone&text=done"), "parameter_violation")
			equal(t, "state after "+reaction, w.show(m.ID).State, state)
			if reaction != "deny" {
				denied(t, g.agent(m).post(notifyURL, goodNotice), "mission_inactive")
				denial, change := w.recordOf("decision", r), w.recordOf("lifecycle", r)
				equal(t, "the change that follows the denial", change.Seq, denial.Seq+1)
				equal(t, "recorded state", change.State, state)
			}
		}
	}
	w.upstream.expect(0)
}

func TestTheKillSwitchNeedsNoConfigButNeedsItsStore(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(anything)
	w.expect(1, words("mission revoke --all --state-dir mistyped"), "has no store")
	w.expect(0, words("mission revoke --all --config missing.yaml"), "without the config", m.ID+" is revoked")
	denied(t, g.agent(m).get("https://api.test/"), "mission_inactive")
	w.upstream.expect(0)
}

func TestAWriteThatWasCutIsNotSaidToBeSafeToRepeat(t *testing.T) {
	w := newWorld(t)
	w.upstream.routes.HandleFunc("/slow", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	_, m, a := w.served(anything)
	answer := inBackground(func() reply { return a.post("https://api.test/slow", "a=1") })
	eventually(t, "the write arrives", func() bool { return len(w.upstream.all()) == 1 })
	w.cli("mission", "suspend", m.ID)
	contains(t, denied(t, receive(t, "the answer", answer), "mission_inactive").body, "may have taken effect", `"next_action":"none"`)
}
