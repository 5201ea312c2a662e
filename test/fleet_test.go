package test

import (
	"io"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/egress-pep/egress-pep/internal/state/pgtest"
)

// fleet is an operator's machine, which is a node with no gateway, and its database.
type fleet struct {
	*world
	server   *pgtest.Server
	database string
}

func newFleet(t *testing.T) *fleet { return newWorld(t).joinNewFleet(pgtest.Shared(t)) }

func (w *world) joinNewFleet(server *pgtest.Server) *fleet {
	f := &fleet{w, server, server.NewDatabase(w.t)}
	w.configure("keys_dir", "fleet-keys")
	w.configure("store", "'"+pgtest.URL(server.Addr, f.database)+"'")
	return f
}

// node is another machine: it has a state directory and a config of its own, and
// reaches the database at via.
func (f *fleet) node(name string, via net.Addr, overrides ...string) *world {
	node := *f.world
	node.stateDir, node.sections = filepath.Join(f.dir, "nodes", name), maps.Clone(f.sections)
	node.sections["store"] = "'" + pgtest.URL(via, f.database) + "'"
	for pair := range slices.Chunk(overrides, 2) {
		node.sections[pair[0]] = pair[1]
	}
	var config strings.Builder
	for key, value := range node.sections {
		config.WriteString(key + ": " + value + "\n")
	}
	node.env = slices.Concat(f.env, []string{"EGRESS_PEP_STATE_DIR=" + node.stateDir, "EGRESS_PEP_CONFIG=" + f.write(name+".yaml", config.String())})
	return &node
}

// serveThree starts three gateways at once. The first reaches the database at via.
func (f *fleet) serveThree(via net.Addr) []*gateway {
	nodes := []*world{f.node("a", via), f.node("b", f.server.Addr), f.node("c", f.server.Addr)}
	gateways := together(len(nodes), func(i int) *gateway { return nodes[i].serve() })
	if f.t.Failed() {
		f.t.FailNow()
	}
	f.t.Cleanup(func() {
		for _, g := range gateways {
			keepsThePassword(f.t, g.stderr.String())
		}
	})
	return gateways
}

func keepsThePassword(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, pgtest.Password) {
		t.Errorf("the database's password is in:\n%s", text)
	}
}

func (g *gateway) eventuallyPasses(m issued) {
	g.w.t.Helper()
	eventually(g.w.t, "requests pass", func() bool { return g.agent(m).get("https://api.test/again").code == http.StatusOK })
}

func TestAFleetSpendsEachThingOnce(t *testing.T) {
	f := newFleet(t)
	f.configure("approvals", "{wait: 0s}")
	gateways := f.serveThree(f.server.Addr)
	race := func(m issued, reason string, send func(*agent) reply) {
		t.Helper()
		before := len(f.upstream.all())
		replies := together(30, func(i int) reply { return send(gateways[i%3].agent(m)) })
		equal(t, "passed of those that raced for "+reason, countPassed(replies), 1)
		for _, r := range replies {
			if r.code != http.StatusOK {
				denied(t, r, reason)
			}
		}
		f.upstream.expect(before + 1)
	}

	presented := f.create(presentedMission)
	permit := f.permitFor(presented)
	race(presented, "permit_consumed", func(a *agent) reply { return a.post(notifyURL, goodNotice, permit) })

	publishing := f.create(publishMission)
	f.cli("approvals", "approve", denied(t, gateways[0].agent(publishing).post(publishURL, "amount=10"), "approval_required").ApprovalID)
	race(publishing, "approval_required", func(a *agent) reply { return a.post(publishURL, "amount=10") })

	counted := f.create(accepted + "grants: [{url: 'https://api.test', max_calls: 4}]")
	for _, g := range gateways {
		passes(t, g.agent(counted).get("https://api.test/"))
	}
	race(counted, "quota_exceeded", func(a *agent) reply { return a.get("https://api.test/") })
}

func TestAFleetSharesTaintApprovalsAndItsCA(t *testing.T) {
	f := newFleet(t)
	gateways := f.serveThree(f.server.Addr)
	m := f.create(accepted + "grants: [{url: 'https://docs.test'}, {url: '" + publishURL + "', methods: POST, params: any}]")
	gateways[1].roots = gateways[0].roots
	passes(t, gateways[0].agent(m).get("https://docs.test/"))
	id, answer := f.hold(gateways[1].agent(m), "text=canary")
	f.upstream.expect(1)
	contains(t, gateways[2].w.cli("approvals", "show", id), "canary", "tainted")
	gateways[2].w.cli("approvals", "approve", id)
	passes(t, receive(t, "the answer", answer))
	contains(t, f.cli("approvals", "show", id), "deleted")
}

func TestANodeThatLosesTouchSendsNothingAfterRevoke(t *testing.T) {
	t.Parallel()
	freeze := func(g *gateway, _ *pgtest.Relay) {
		g.signal(syscall.SIGSTOP)
		_, err := syscall.Wait4(g.Process.Pid, new(syscall.WaitStatus), syscall.WUNTRACED, nil)
		must(g.w.t, err)
	}
	for name, loseTouch := range map[string]func(*gateway, *pgtest.Relay){
		"black hole": func(_ *gateway, r *pgtest.Relay) { r.Break(pgtest.BlackHole) },
		"reset":      func(_ *gateway, r *pgtest.Relay) { r.Break(pgtest.Reset) },
		"frozen":     freeze,
		// It then wakes with no way to learn of the revocation.
		"frozen and cut off": func(g *gateway, r *pgtest.Relay) { freeze(g, r); r.Break(pgtest.BlackHole) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t)
			f.shortenLease()
			f.upstream.routes.HandleFunc("/socket", echoWebSocket)
			lines, upstreamSawEnd := f.upstream.stream("/events")
			relay := f.server.NewRelay(t)
			gateways := f.serveThree(relay.Addr())
			lost, m, spared := gateways[0], f.create(anything, "--source", "127.0.0.1"), f.create(anything)
			stream, socket := lost.agent(m).open("https://api.test/events"), lost.transparentAgent().webSocket("wss://api.test/socket")
			tunnel := lost.secure(lost.tunnel(m, "other.test:443"), "other.test")
			passes(t, tunnel.ask("GET / HTTP/1.1\nHost: other.test\n\n"))

			loseTouch(lost, relay)
			f.cli("mission", "revoke", m.ID)

			select {
			case lines <- "after":
			case <-upstreamSawEnd:
			}
			_, _ = io.WriteString(tunnel, "POST / HTTP/1.1\r\nHost: other.test\r\nContent-Length: 1\r\n\r\nx") // it may be closed
			lost.signal(syscall.SIGCONT)
			if answer, err := echo(socket, "after"); err == nil {
				t.Errorf("the WebSocket still echoes %q", answer)
			}
			if rest, err := io.ReadAll(stream); err == nil || len(rest) > 0 {
				t.Errorf("the stream went on with %q, and ended with %v", rest, err)
			}
			equal(t, "requests that passed", countPassed([]reply{tunnel.hear(http.MethodPost), lost.agent(m).get("https://api.test/")}), 0)
			if name != "frozen" {
				refused(t, lost.agent(spared).get("https://api.test/"), http.StatusServiceUnavailable, "stale_state")
				equal(t, "readyz", lost.newAgent().get("http://"+lost.Admin+"/readyz").code, http.StatusServiceUnavailable)
			}
			denied(t, gateways[1].agent(m).get("https://api.test/"), "mission_inactive")
			f.upstream.expect(3)

			relay.Mend()
			for _, g := range gateways {
				g.eventuallyPasses(spared)
				denied(t, g.agent(m).get("https://api.test/"), "mission_inactive")
			}
		})
	}
}

func TestANodeCutOffInATransactionDoesNotBlockARevocation(t *testing.T) {
	f := newFleet(t)
	f.shortenLease()
	relay := f.server.NewRelay(t)
	gateways := f.serveThree(relay.Addr())
	m := f.create(anything + "budget: {writes: 100}")
	passes(t, gateways[0].agent(m).post("https://api.test/", "a=1"))

	// Only the message that charges and commits names the counter.
	var cut atomic.Bool
	relay.Judge(func(sent []byte) pgtest.Fate {
		if cut.Load() || strings.Contains(string(sent), "budget.writes") {
			cut.Store(true)
			return pgtest.BlackHole
		}
		return pgtest.Pass
	})
	answer := inBackground(func() reply { return gateways[0].agent(m).post("https://api.test/", "a=2") })
	eventually(t, "the node is cut off while it has the lock", cut.Load)
	f.cli("mission", "revoke", m.ID)
	equal(t, "passed", countPassed([]reply{receive(t, "the request ends", answer)}), 0)
	f.upstream.expect(1)
}

func TestAFleetRecoversFromARestartOfItsDatabase(t *testing.T) {
	w := newWorld(t)
	w.shortenLease()
	f := w.joinNewFleet(pgtest.Private(t))
	gateways := f.serveThree(f.server.Addr)
	m, spent := f.create(anything), f.create(accepted+"grants: [{url: 'https://api.test', max_calls: 1}]")
	passes(t, gateways[0].agent(spent).get("https://api.test/"))
	for path, stop := range map[string]func(){"/stop": f.server.Stop, "/crash": f.server.Crash} {
		_, upstreamSawEnd := f.upstream.stream(path)
		gateways[0].agent(m).open("https://api.test" + path)
		stop()
		receive(t, "the stream is cut", upstreamSawEnd)
		for _, g := range gateways {
			eventually(t, "the lease runs out", func() bool {
				return g.newAgent().get("http://"+g.Admin+"/readyz").code == http.StatusServiceUnavailable
			})
		}
		before := len(f.upstream.all())
		for _, g := range gateways {
			refused(t, g.agent(m).get("https://api.test/"), http.StatusServiceUnavailable, "stale_state")
		}
		f.upstream.expect(before)
		keepsThePassword(t, f.expect(1, words("mission revoke --all"), "check that the server is up").String())
		contains(t, gateways[0].w.cli("audit", "show"), spent.ID)

		f.server.Start(t)
		for _, g := range gateways {
			g.eventuallyPasses(m)
			denied(t, g.agent(spent).get("https://api.test/"), "quota_exceeded")
		}
	}
	f.cli("mission", "revoke", m.ID)
	for _, g := range gateways {
		denied(t, g.agent(m).get("https://api.test/"), "mission_inactive")
		g.stop()
	}
	f.expect(0, words("audit verify --log nodes"), "in 4 logs")
}

func TestAGatewayDropsWhatItKnewWhenTheStoreGoesBack(t *testing.T) {
	f := newFleet(t)
	_, upstreamSawEnd := f.upstream.stream("/events")
	g, m, a := f.served(anything)
	// Returns once the gateway has the revision that is about to be lost.
	f.cli("mission", "revoke", f.create(anything).ID)
	a.open("https://api.test/events")
	f.server.Exec(t, f.database, "DELETE FROM mission_files; DELETE FROM missions; UPDATE revision SET n = 0")
	receive(t, "the stream is cut", upstreamSawEnd)
	refused(t, g.agent(m).get("https://api.test/"), http.StatusProxyAuthRequired, "token_invalid")
	awaitText(t, &g.stderr, "gone back to an earlier state")
	f.upstream.expect(1)
}
