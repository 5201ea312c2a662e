package test

import (
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// mountsVariable tells a test that it runs in a mount namespace of its own.
const mountsVariable = "EGRESS_PEP_TEST_OWN_MOUNTS"

// mountingWorld runs the test again where it may mount. The outer run gets nil, and returns.
func mountingWorld(t *testing.T) *world {
	t.Helper()
	if os.Getenv(mountsVariable) != "" {
		return newWorldAt(t, "127.0.0.1")
	}
	t.Parallel()
	inner := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	inner.Env = append(os.Environ(), binaryVariable+"="+binary(t), mountsVariable+"=1")
	inner.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := inner.CombinedOutput()
	if inner.ProcessState == nil || strings.Contains(string(output), "--- SKIP") {
		unavailable(t, "user namespaces are not available")
	}
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	contains(t, string(output), "--- PASS: "+t.Name())
	return nil
}

// smallDisk is a tmpfs of 8 MiB.
type smallDisk struct {
	t      *testing.T
	filler *os.File
}

func mountSmallDisk(t *testing.T, dir string) smallDisk {
	t.Helper()
	must(t, os.MkdirAll(dir, 0o700))
	err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=8m,mode=0700")
	if errors.Is(err, os.ErrPermission) {
		t.Skip("the namespace comes without privileges")
	}
	must(t, err)
	filler, err := os.CreateTemp(dir, "")
	must(t, err)
	must(t, os.Remove(filler.Name()))
	t.Cleanup(func() { must(t, errors.Join(filler.Close(), syscall.Unmount(dir, syscall.MNT_DETACH))) })
	return smallDisk{t, filler}
}

func (d smallDisk) fill() {
	d.t.Helper()
	if _, err := d.filler.Write(make([]byte, 9<<20)); !errors.Is(err, syscall.ENOSPC) {
		d.t.Fatalf("the disk did not fill: %v", err)
	}
}

func (d smallDisk) free() {
	d.t.Helper()
	must(d.t, d.filler.Truncate(0))
	_, err := d.filler.Seek(0, io.SeekStart)
	must(d.t, err)
}

func (w *world) awaitReserve() {
	w.t.Helper()
	eventually(w.t, "the reserve is full", func() bool { return len(w.read("state/state.reserve")) >= 2<<20 })
}

func TestAFullDiskUnderTheAuditLog(t *testing.T) {
	w := mountingWorld(t)
	if w == nil {
		return
	}
	disk := mountSmallDisk(t, w.inState("audit"))
	g, m, a := w.served(anything)
	for range 4 {
		w.create(anything)
	}

	disk.fill()
	// The log's last page has room for a few records.
	var sent []string
	r := a.post("https://api.test/fits", "n=1")
	for ; r.code == http.StatusOK; r = a.post("https://api.test/fits", "n=1") {
		sent = append(sent, "/fits")
	}
	refused(t, r, http.StatusServiceUnavailable, "state_unavailable")
	awaitText(t, &g.stderr, "no space left on device")
	// A short record may still fit, which ends the outage until the next one does not.
	eventually(t, "reads are refused too", func() bool { return a.get("https://api.test/").Reason == "state_unavailable" })
	g.refusesWrites(m, "state_unavailable", "audit log cannot be written")
	w.upstream.expectWrites(sent...)
	equal(t, "decisions on disk", strings.Count(w.read(w.logFile()), `"action_class":"consequential_write"`), len(sent))

	// Five Missions' records are more than can be left of the page.
	w.expect(1, words("mission revoke --all"), "the change is in force", "no space left on device")
	equal(t, "state", w.show(m.ID).State, "revoked")

	disk.free()
	g.awaitPassing(w.create(anything))
	denied(t, g.agent(m).post("https://api.test/revoked", "n=1"), "mission_inactive")
	w.upstream.expectWrites(sent...)
	w.records("the outage", func(r record) bool { return r.Type == "log_outage" })
	w.expect(0, words("audit verify"), "unbroken")
}

func TestAFullDiskUnderTheSpool(t *testing.T) {
	w := mountingWorld(t)
	if w == nil {
		return
	}
	disk := mountSmallDisk(t, w.inState("spool"))
	g, _, a := w.served(anything + "budget: {writes: 2}")
	large := strings.Repeat("n", 5<<20)
	tooLarge := func(body string) {
		refused(t, a.post("https://api.test/refused", body), http.StatusServiceUnavailable, "state_unavailable")
	}
	// A body that fills the disk by itself gives the room back.
	tooLarge(large + large)
	awaitText(t, &g.stderr, "no space left on device")
	disk.fill()
	tooLarge(large)
	passes(t, a.post("https://api.test/small", "n=1"))
	disk.free()
	passes(t, a.post("https://api.test/large", large))
	equal(t, "bytes", len(w.upstream.last().body), len(large))
	w.upstream.expectWrites("/small", "/large")
}

func TestAFullDiskUnderTheStoreStopsWritesButNotRevocation(t *testing.T) {
	w := mountingWorld(t)
	if w == nil {
		return
	}
	w.shortenLease()
	disk := mountSmallDisk(t, w.stateDir)
	_, upstreamSawEnd := w.upstream.stream("/events")
	g, m, a := w.served(anything + "budget: {writes: 1}")
	first, second, third := w.create(anything), w.create(anything), w.create(anything)
	g.agent(first).open("https://api.test/events")
	w.awaitReserve()
	// Others may take the room that is freed before the record is written, so only the change is sure.
	revoke := func(doomed issued) {
		if out := w.try("mission", "revoke", doomed.ID); out.status != 0 {
			contains(t, out.stderr, "the change is in force")
		}
		equal(t, "state", w.show(doomed.ID).State, "revoked")
	}

	disk.fill()
	refused(t, a.post("https://api.test/refused", "n=1"), http.StatusServiceUnavailable, "state_unavailable")
	awaitText(t, &g.stderr, "the disk is full")
	w.expect(1, words("mission create mission.yaml"), "space")
	revoke(first)
	receive(t, "the stream is cut", upstreamSawEnd)
	disk.fill()
	revoke(second)

	disk.free()
	g.awaitPassing(m)
	for _, doomed := range []issued{first, second} {
		denied(t, g.agent(doomed).post("https://api.test/revoked", "n=1"), "mission_inactive")
	}
	passes(t, g.agent(m).post("https://api.test/after", "n=1"))
	w.upstream.expectWrites("/after")
	w.awaitReserve()

	// With no gateway, there is no journal yet, and even opening the store takes room.
	g.stop()
	disk.fill()
	revoke(third)
	must(t, os.Truncate(filepath.Join(w.stateDir, "state.reserve"), 0))
	disk.fill()
	w.expect(1, words("mission revoke", m.ID), "the disk is full", "took no change", "free space in "+w.stateDir)
	disk.free()
	equal(t, "state", w.show(m.ID).State, "active")
	w.expect(0, words("audit verify"), "unbroken")
}
