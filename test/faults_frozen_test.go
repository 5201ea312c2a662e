package test

import (
	"context"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// freeze returns once all the process's threads have stopped.
func (p *process) freeze(t *testing.T) {
	must(t, p.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(p.Process.Pid, new(syscall.WaitStatus), syscall.WUNTRACED, nil)
	must(t, err)
}

func (u *upstream) count(path string) (n int) {
	for _, request := range u.all() {
		if request.uri == path {
			n++
		}
	}
	return n
}

func TestALockThatIsNeverReleasedHoldsUpNobody(t *testing.T) {
	for name, lock := range map[string]func(*world) (release func() error){
		"the store's": func(w *world) func() error {
			tx, err := w.openStore().Begin()
			must(w.t, err)
			return tx.Rollback
		},
		"the log's": func(w *world) func() error {
			dir, err := os.Open(w.inState("audit"))
			must(w.t, err)
			must(w.t, syscall.Flock(int(dir.Fd()), syscall.LOCK_EX))
			return dir.Close
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			lines, _ := w.upstream.stream("/events")
			g, _, a := w.served(anything + "budget: {writes: 3}")
			doomed := w.create(anything)
			passes(t, a.post("https://api.test/before", "n=1"))
			stream := a.open("https://api.test/events")

			release := lock(w)
			w.cli("mission", "revoke", doomed.ID)
			denied(t, g.agent(doomed).post("https://api.test/revoked", "n=1"), "mission_inactive")
			passes(t, a.post("https://api.test/during", "n=1"))
			must(t, release())

			passes(t, a.post("https://api.test/after", "n=1"))
			denied(t, a.post("https://api.test/beyond", "n=1"), "quota_exceeded")
			lines <- "still here"
			nextLine(t, stream, "still here")
			w.upstream.expectWrites("/before", "/during", "/after")
			equal(t, "state", w.show(doomed.ID).State, "revoked")
			w.expect(0, words("audit verify"), "unbroken")
		})
	}
}

// A busy gateway holds one of the locks for much of the time, so some of these freezes catch it there.
func TestAFrozenGatewayBlocksNobodyAndIsRevokedWhenItThaws(t *testing.T) {
	w := newWorld(t)
	w.shortenLease()
	const budgeted = anything + "budget: {writes: 1000000}"
	frozen := w.serve()
	_, _, neighbour := w.served(budgeted)
	for round := range 4 {
		m, path := w.create(budgeted), "/busy"+strings.Repeat("!", round)
		a := frozen.agent(m)
		ctx, stop := context.WithCancel(t.Context())
		var thawed atomic.Bool
		senders := inBackground(func() []int {
			return together(4, func(int) (late int) {
				for ctx.Err() == nil {
					if isLate := thawed.Load(); a.post("https://api.test"+path, "n=1").code == http.StatusOK && isLate {
						late++
					}
				}
				return late
			})
		})
		eventually(t, "writes flow", func() bool { return w.upstream.count(path) > 20 })

		frozen.freeze(t)
		passes(t, neighbour.post("https://api.test/neighbour", "n=1"))
		w.cli("mission", "revoke", m.ID)
		passes(t, neighbour.post("https://api.test/neighbour", "n=1"))
		sent := w.upstream.count(path)
		thawed.Store(true)
		frozen.signal(syscall.SIGCONT)

		eventually(t, "it refuses", func() bool { return frozen.agent(m).get("https://api.test/late").Reason == "mission_inactive" })
		stop()
		for _, late := range receive(t, "the senders stop", senders) {
			equal(t, "writes that passed after the thaw", late, 0)
		}
		equal(t, "requests after the revocation", w.upstream.count(path)+w.upstream.count("/late"), sent)
	}
	w.expect(0, words("audit verify"), "unbroken")
}

func TestTheMissionOfAKilledRunEnds(t *testing.T) {
	w := newWorld(t)
	w.needSandbox()
	run := w.start(w.confine(anything, "sh", "-c", "echo started; sleep 600")...)
	awaitText(t, &run.stdout, "started")
	id := decode[[]issued](t, w.cli(words("mission list --json")...))[1].ID

	run.freeze(t)
	equal(t, "the state while it is frozen", w.show(id).State, "active")
	must(t, run.Process.Kill())
	run.wait()
	equal(t, "the state once it is dead", w.show(id).State, "revoked")
	contains(t, w.cli("audit", "show", "--json"), "its run was killed")
}

func TestManyRunsShareAStateDirectory(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	w.configure("lease", "2s")
	const runs = 12
	args := w.confine(anything+"budget: {writes: 5}", words("curl -fsS https://api.test/write -d n=1")...)
	for _, out := range together(runs, func(int) outcome { return w.try(args...) }) {
		if out.status != 0 {
			t.Error(out)
		}
	}
	w.upstream.expect(runs)
	w.expect(0, words("audit verify"), "unbroken")
}
