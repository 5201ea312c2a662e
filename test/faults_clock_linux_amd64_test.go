package test

import (
	"crypto/tls"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"
)

// buildShifted links the product with testdata/shiftclock, which an overlay imports.
var buildShifted = sync.OnceValues(func() (string, error) {
	if err := makeBuildDir(); err != nil {
		return "", err
	}
	importer, overlay := filepath.Join(buildDir, "shift.go"), filepath.Join(buildDir, "overlay.json")
	added, err := filepath.Abs("../cmd/egress-pep/shift.go")
	if err != nil {
		return "", err
	}
	replace, _ := json.Marshal(map[string]map[string]string{"Replace": {added: importer}}) // strings always encode
	for path, content := range map[string]string{
		importer: "package main\nimport _ \"github.com/egress-pep/egress-pep/test/testdata/shiftclock\"\n",
		overlay:  string(replace),
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			return "", err
		}
	}
	return goBuild(".", "shifted", underRace, "-overlay", overlay, "-ldflags=-checklinkname=0 -w", "../cmd/egress-pep")
})

const oneDay = 24 * time.Hour

// shiftedWorld is a world with a wall clock that can be set. Those of its commands that
// go by that clock are started by its own methods; the world's go by the true time.
type shiftedWorld struct {
	*world
	binary  string
	seconds *atomic.Int64
	gateway *gateway
}

func newShiftedWorld(t *testing.T) *shiftedWorld {
	if os.Getenv(binaryVariable) != "" {
		t.Skip("a given binary has no clock that can be set")
	}
	w := impatientWorld(t)
	shifted := built(t, buildShifted)
	file, err := os.OpenFile(w.write("clock", string(make([]byte, 8))), os.O_RDWR, 0)
	must(t, err)
	defer file.Close()
	mapped, err := syscall.Mmap(int(file.Fd()), 0, 8, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	must(t, err)
	w.env = append(w.env, "EGRESS_PEP_TEST_CLOCK="+file.Name())
	return &shiftedWorld{world: w, binary: shifted, seconds: (*atomic.Int64)(unsafe.Pointer(&mapped[0]))}
}

// setClock puts the clock so far from the true time. A jump forward outdates the gateway's
// lease, and a request would wait only briefly for the next, so setClock waits for it.
func (w *shiftedWorld) setClock(off time.Duration) {
	seconds := int64(off / time.Second)
	if w.seconds.Swap(seconds) < seconds {
		eventually(w.t, "the lease is renewed", func() bool {
			return w.gateway.newAgent().get("http://"+w.gateway.Admin+"/readyz").code == http.StatusOK
		})
	}
}

func (w *shiftedWorld) now() time.Time {
	return time.Now().Add(time.Duration(w.seconds.Load()) * time.Second)
}

func (w *shiftedWorld) shifted() *world {
	shifted := *w.world
	shifted.installed = w.binary
	return &shifted
}

func (w *shiftedWorld) shiftedCLI(args ...string) string {
	w.t.Helper()
	return w.shifted().cli(args...)
}

func (w *shiftedWorld) shiftedMission(file string) issued {
	w.t.Helper()
	return decode[issued](w.t, w.shiftedCLI("mission", "create", "--json", w.write("mission.yaml", file)))
}

func (w *shiftedWorld) shiftedPermit(m issued) string {
	w.t.Helper()
	return "Mission-Permit: " + strings.TrimSpace(w.shiftedCLI("permit", "issue", m.ID, notifyURL, "-d", goodNotice))
}

func (w *shiftedWorld) shiftedGateway() *gateway {
	w.t.Helper()
	w.gateway = w.shifted().serve()
	return w.gateway
}

func TestAClockThatJumpsForwardEndsOnlyWhatIsDue(t *testing.T) {
	w := newShiftedWorld(t)
	lines, _ := w.upstream.stream("/lasting")
	_, upstreamSawEnd := w.upstream.stream("/brief")
	g := w.shiftedGateway()
	const days = "expires_in: 48h\n"
	brief, lasting, presenter, publisher := w.create(anything), w.create(days+anything), w.create(days+presentedMission), w.create(days+publishMission)
	g.agent(brief).open("https://api.test/brief")
	stream := g.agent(lasting).open("https://api.test/lasting")
	permit := w.shiftedPermit(presenter)
	approved := denied(t, g.agent(publisher).post(publishURL, "n=1"), "approval_required").ApprovalID
	w.cli("approvals", "approve", approved)

	w.setClock(2 * time.Hour)
	denied(t, g.agent(brief).post("https://api.test/expired", "n=1"), "mission_inactive")
	denied(t, g.agent(presenter).post(notifyURL, goodNotice, permit), "permit_expired")
	denied(t, g.agent(publisher).post(publishURL, "n=1"), "approval_required")
	receive(t, "the expired Mission's stream is cut", upstreamSawEnd)
	awaitText(t, &g.stderr, `"by":"2h0m0s"`)
	// The jump outdates the lease, which is renewed before anything is cut.
	lines <- "after"
	nextLine(t, stream, "after")
	passes(t, g.agent(presenter).post(notifyURL, goodNotice, w.shiftedPermit(presenter)))

	w.setClock(0)
	awaitText(t, &g.stderr, `"by":"-2h0m0s"`)
	denied(t, g.agent(brief).post("https://api.test/expired", "n=1"), "mission_inactive")
	denied(t, g.agent(publisher).post(publishURL, "n=1"), "approval_required")
	w.expect(1, words("approvals approve", approved), "already expired")
	passes(t, g.agent(lasting).post("https://api.test/after", "n=1"))
	w.upstream.expectWrites("/api/notify", "/after")
	g.stop()
	w.expect(0, words("audit verify"), "unbroken")
	w.accepts(w.export(presenter.ID), w.cli("audit", "keys"))
}

func TestAClockThatJumpsBackProlongsNothing(t *testing.T) {
	w := newShiftedWorld(t)
	w.shortenLease()
	_, briefSawEnd := w.upstream.stream("/brief")
	_, lastingSawEnd := w.upstream.stream("/lasting")
	g := w.shiftedGateway()
	lasting, presenter, publisher := w.create(anything), w.create(presentedMission), w.create(publishMission)
	permit := w.shiftedPermit(presenter)
	w.cli("approvals", "approve", denied(t, g.agent(publisher).post(publishURL, "n=1"), "approval_required").ApprovalID)
	brief := w.create(anything + "expires_in: " + briefLife)
	g.agent(brief).open("https://api.test/brief")

	w.setClock(-2 * time.Hour)
	contains(t, denied(t, g.agent(presenter).post(notifyURL, goodNotice, permit), "permit_expired").Detail, "clock")
	again := denied(t, g.agent(publisher).post(publishURL, "n=1"), "approval_required").ApprovalID
	w.upstream.expectWrites()
	w.shiftedCLI("approvals", "approve", again)
	passes(t, g.agent(publisher).post(publishURL, "n=1"))
	passes(t, g.agent(presenter).post(notifyURL, goodNotice, w.shiftedPermit(presenter)))

	receive(t, "the Mission ends after its time", briefSawEnd)
	w.records("the expiry", func(r record) bool { return r.MissionID == brief.ID && r.State == "expired" })
	denied(t, g.agent(brief).post("https://api.test/expired", "n=1"), "mission_inactive")

	// A lease that began before a jump still runs out.
	g.agent(lasting).open("https://api.test/lasting")
	unblock := w.blockRenewals()
	w.setClock(-4 * time.Hour)
	receive(t, "the stream is cut", lastingSawEnd)
	g.refusesWrites(lasting, "stale_state", "the lease has run out")
	unblock()
	g.awaitPassing(lasting)
	w.upstream.expectWrites("/packets", "/api/notify")
	g.stop()
	w.shiftedCLI("audit", "verify")
}

func TestAClockThatWasAheadLeavesNothingBehind(t *testing.T) {
	w := newShiftedWorld(t)
	_, upstreamSawEnd := w.upstream.stream("/events")
	g := w.shiftedGateway()
	m := w.create("expires_in: 720h\n" + presentedMission)
	permit := w.shiftedPermit(m)
	passes(t, g.agent(m).post(notifyURL, goodNotice, permit))

	// Spending a permit forgets old ones. It is spent, though the upstream's certificate looks old.
	w.setClock(8 * oneDay)
	a := g.agent(m)
	a.transport.TLSClientConfig.Time = w.now
	refused(t, a.post(notifyURL, goodNotice, w.shiftedPermit(m)), http.StatusBadGateway, "channel_failure")
	w.setClock(0)
	if again := g.agent(m).post(notifyURL, goodNotice, permit); again.Reason != "permit_expired" {
		denied(t, again, "permit_consumed")
	}
	w.upstream.expect(1)

	w.setClock(oneDay)
	brief := w.shiftedMission(anything + "expires_in: " + briefLife)
	w.setClock(0)
	g.agent(brief).open("https://api.test/events")
	receive(t, "the Mission ends after its time", upstreamSawEnd)
	denied(t, g.agent(brief).get("https://api.test/"), "mission_inactive")
}

func TestLeavesFollowTheClock(t *testing.T) {
	w := newShiftedWorld(t)
	g := w.shiftedGateway()
	handshake := func(m issued) error {
		conn := g.tunnel(m, "api.test:443").Conn
		return tls.Client(conn, &tls.Config{RootCAs: g.roots, ServerName: "api.test", Time: w.now}).Handshake()
	}
	// Each is outside the life of the leaf before it.
	for _, off := range []time.Duration{0, 30 * oneDay, -time.Hour} {
		w.setClock(off)
		must(t, handshake(w.shiftedMission(anything)))
	}
	// The upstream goes by the true time, so its certificate looks old.
	w.setClock(30 * oneDay)
	a := g.agent(w.shiftedMission(anything))
	a.transport.TLSClientConfig.Time = w.now
	contains(t, refused(t, a.post("https://api.test/unverified", "n=1"), http.StatusBadGateway, "channel_failure").Detail, "clock")

	// The CA lasts 3,652 or 3,653 days.
	w.setClock(3651 * oneDay)
	last := w.shiftedMission(anything + "expires_in: 168h")
	must(t, handshake(last))
	w.setClock(3654 * oneDay)
	if handshake(last) == nil {
		t.Error("a CA that has expired signed a leaf")
	}
	awaitText(t, &g.stderr, "check the clock")
	w.setClock(0)
	passes(t, g.agent(w.create(anything)).post("https://api.test/after", "n=1"))
	w.upstream.expectWrites("/after")
}
