package test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

var storeFiles = []string{"state.db", "state.db-wal", "state.db-shm"}

func (w *world) inState(name string) string { return filepath.Join(w.stateDir, name) }

func moveFiles(t *testing.T, from, to string, names ...string) {
	t.Helper()
	for _, name := range names {
		must(t, os.Rename(filepath.Join(from, name), filepath.Join(to, name)))
	}
}

// awaitPassing sends reads, so that writes alone show what a fault let through.
func (g *gateway) awaitPassing(m issued) {
	g.w.t.Helper()
	eventually(g.w.t, "requests pass again", func() bool { return g.agent(m).get("https://api.test/").code == http.StatusOK })
}

// refusesWrites waits for the gateway's log to give a cause, and then tries a write.
func (g *gateway) refusesWrites(m issued, reason, cause string) {
	g.w.t.Helper()
	awaitText(g.w.t, &g.stderr, cause)
	r := refused(g.w.t, g.agent(m).post("https://api.test/refused", "n=1"), http.StatusServiceUnavailable, reason)
	contains(g.w.t, r.body, `"next_action":"retry"`)
}

func (u *upstream) expectWrites(paths ...string) {
	u.t.Helper()
	var got []string
	for _, request := range u.all() {
		if request.method == http.MethodPost {
			got = append(got, request.uri)
		}
	}
	equal(u.t, "writes at the upstream", strings.Join(got, " "), strings.Join(paths, " "))
}

func TestAStoreThatIsMovedAwayAndPutBack(t *testing.T) {
	w := newWorld(t)
	w.shortenLease()
	_, upstreamSawEnd := w.upstream.stream("/events")
	g, m, a := w.served(anything + "budget: {writes: 2}")
	passes(t, a.post("https://api.test/before", "n=1"))
	a.open("https://api.test/events")

	moveFiles(t, w.stateDir, w.dir, "state.db")
	receive(t, "the stream is cut", upstreamSawEnd)
	g.refusesWrites(m, "stale_state", "state.db was removed or replaced")
	w.expect(1, words("mission revoke --all"), "has no store")
	// A new store here would destroy the journal, which holds the Mission.
	w.expect(1, words("mission create mission.yaml"), "its journal is there", "put it back")

	// With the journal out of the way too, a command does make a new store.
	moveFiles(t, w.stateDir, w.dir, storeFiles[1:]...)
	stranger := w.create(anything)
	g.refusesWrites(m, "stale_state", "is another store")
	g.refusesWrites(stranger, "stale_state", "is another store")

	moveFiles(t, w.dir, w.stateDir, storeFiles...)
	g.awaitPassing(m)
	passes(t, g.agent(m).post("https://api.test/after", "n=1"))
	denied(t, g.agent(m).post("https://api.test/beyond", "n=1"), "quota_exceeded")
	w.cli("mission", "revoke", m.ID)
	denied(t, g.agent(m).get("https://api.test/"), "mission_inactive")
	w.upstream.expectWrites("/before", "/after")
	w.expect(0, words("audit verify"), "unbroken")
}

func TestAStoreThatIsRestoredFromABackup(t *testing.T) {
	w := newWorld(t)
	w.shortenLease()
	g, m, _ := w.served(anything)
	backup := filepath.Join(w.dir, "state.db")
	w.editStore("VACUUM INTO '" + backup + "'")
	w.own(backup)
	later := w.create(anything)
	passes(t, g.agent(later).post("https://api.test/before", "n=1"))

	moveFiles(t, w.dir, w.stateDir, "state.db")
	g.refusesWrites(m, "stale_state", "remove state.db-wal and state.db-shm")
	for _, name := range storeFiles[1:] {
		must(t, os.Remove(w.inState(name)))
	}
	g.awaitPassing(m)
	awaitText(t, &g.stderr, "replaced by a copy")
	refused(t, g.agent(later).post("https://api.test/forgotten", "n=1"), http.StatusProxyAuthRequired, "token_invalid")
	w.cli("mission", "revoke", m.ID)
	denied(t, g.agent(m).post("https://api.test/revoked", "n=1"), "mission_inactive")
	w.upstream.expectWrites("/before")
	g.stop()
	equal(t, "state", w.show(m.ID).State, "revoked")
	w.expect(0, words("audit verify"), "unbroken")
}

func TestAStoreWhoseJournalIsRemoved(t *testing.T) {
	w := newWorld(t)
	w.shortenLease()
	g, m, a := w.served(anything + "budget: {writes: 2}")
	passes(t, a.post("https://api.test/before", "n=1"))
	removeJournal := func() {
		for _, name := range storeFiles[1:] {
			must(t, os.Remove(w.inState(name)))
		}
	}

	// The gateway still has it open, and saves what it held.
	removeJournal()
	awaitText(t, &g.stderr, "state.db-wal was removed")
	g.awaitPassing(m)
	passes(t, g.agent(m).post("https://api.test/after", "n=1"))
	denied(t, g.agent(m).post("https://api.test/beyond", "n=1"), "quota_exceeded")

	// A command that comes first begins a journal which the gateway cannot see.
	g.signal(syscall.SIGTSTP)
	_, err := syscall.Wait4(g.Process.Pid, new(syscall.WaitStatus), syscall.WUNTRACED, nil)
	must(t, err)
	removeJournal()
	w.cli("mission", "revoke", m.ID)
	g.signal(syscall.SIGCONT)
	g.refusesWrites(m, "stale_state", "has begun a new one")
	g.signal(syscall.SIGTERM)
	g.wait()
	denied(t, w.serve().agent(m).get("https://api.test/"), "mission_inactive")
	w.upstream.expectWrites("/before", "/after")
}

func TestADamagedStoreIsNamedWithTheRemedy(t *testing.T) {
	w := newWorld(t)
	w.create(anything)
	pages := []byte(w.read("state/state.db"))
	for i := 4096; i < len(pages); i++ {
		pages[i] = 0xff
	}
	for _, content := range []string{string(pages), strings.Repeat("not a database\n", 1000)} {
		must(t, os.WriteFile(w.inState("state.db"), []byte(content), 0o600))
		w.expect(1, words("mission list"), w.inState("state.db")+" is damaged", "restore it from a backup")
	}
}
