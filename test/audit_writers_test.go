package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/go-jose/go-jose/v4"
)

const writesAnywhereOnAPI = accepted + "on_taint: deny\ngrants: [{url: 'https://api.test/**', methods: [POST], params: any, legs: []}]\n"

func (w *world) wantCrashes(recorded, unrecorded int) {
	w.t.Helper()
	report := decode[struct {
		Crashes    int
		Unrecorded int `json:"unrecorded_crashes"`
	}](w.t, w.cli("audit", "verify", "--json"))
	equal(w.t, "recorded crashes", report.Crashes, recorded)
	equal(w.t, "unrecorded crashes", report.Unrecorded, unrecorded)
}

func TestAKillUnderLoadLosesNoDecisionAndIsRecorded(t *testing.T) {
	w := newWorld(t)
	g, m, a := w.served(writesAnywhereOnAPI)
	w.wantCrashes(0, 0)
	load := inBackground(func() []int {
		return together(8, func(writer int) (sent int) {
			for a.post(fmt.Sprintf("https://api.test/%d/%d", writer, sent), "n=1").code == http.StatusOK {
				sent++
			}
			return sent
		})
	})
	eventually(t, "writes flow", func() bool { return len(w.upstream.all()) >= 100 })
	g.signal(syscall.SIGKILL)
	g.wait()
	receive(t, "the writers stop", load)

	w.expect(0, words("audit verify"), "unbroken", "the next writer will record")
	w.wantCrashes(0, 1)
	w.serve().stop()
	w.wantCrashes(1, 0)
	contains(t, w.cli("audit", "show"), fmt.Sprintf("process %d ended without closing the log", g.Process.Pid))

	bundle := w.export(m.ID)
	w.accepts(bundle, w.cli("audit", "keys"), "1 writer of the log crashed")
	permitted := map[string]bool{}
	for line := range strings.Lines(bundle) {
		r := decode[struct {
			Decision string
			Resource struct{ ID string }
		}](t, line)
		permitted[r.Resource.ID] = r.Decision == "permit" || permitted[r.Resource.ID]
	}
	for _, write := range w.upstream.all() {
		if !permitted["https://api.test"+write.uri] {
			t.Errorf("the write to %s has no decision", write.uri)
		}
	}
}

func TestKeysRotateUnderARunningGateway(t *testing.T) {
	const rotations = 4
	w := newWorld(t)
	g, m, a := w.served(notifyMission)
	passes(t, a.post(notifyURL, goodNotice))
	oldKeys, oldBundle := w.cli("audit", "keys"), w.export(m.ID)

	rotating := inBackground(func() []outcome {
		return together(rotations, func(int) outcome { return w.try("audit", "rotate-keys", "--json") })
	})
	for len(rotating) == 0 {
		passes(t, a.post(notifyURL, goodNotice))
	}
	passes(t, a.post(notifyURL, goodNotice))
	g.stop()

	keys := w.cli("audit", "keys")
	set := decode[jose.JSONWebKeySet](t, keys)
	equal(t, "public keys", len(set.Keys), rotations+1)
	log := w.cli("audit", "show", "--json")
	for _, out := range <-rotating {
		id := decode[map[string]string](t, out.stdout)["key_id"]
		equal(t, "keys with the id "+id, len(set.Key(id)), 1)
		contains(t, log, `"signing_key":"`+id+`"`)
	}
	keyFile := w.read("state/keys/audit-keys.json")
	equal(t, "private signing keys", strings.Count(keyFile, `"private"`), 1)
	lines := slices.Collect(strings.Lines(log))
	contains(t, lines[len(lines)-1], `"kid":"`+decode[struct {
		Current string `json:"current_mac"`
	}](t, keyFile).Current, `"event_type":"execution"`)

	report := decode[struct {
		Signed string `json:"signed_checkpoint"`
	}](t, w.cli("audit", "verify", "--json"))
	_, header := openWithJOSE(t, report.Signed, set)
	equal(t, "the gateway's checkpoint key", header.KeyID, set.Keys[0].KeyID)
	w.wantCrashes(0, 0)

	newBundle := w.export(m.ID)
	w.accepts(oldBundle, oldKeys)
	w.accepts(oldBundle, keys)
	w.accepts(newBundle, keys, set.Keys[0].KeyID)
	contains(t, w.review(newBundle, oldKeys).stdout, "lacks the key")
}
