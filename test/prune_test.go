package test

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestAPrunedLogStillVerifiesAndSaysSo(t *testing.T) {
	w := newWorld(t)
	w.configure("missions", "[{file: "+w.write("declared.yaml", accepted+readsDocs)+", source: 192.0.2.1}]")
	idle := w.serve()
	w.expect(2, words("prune"), "keeps everything")
	declared, old := w.show("last"), w.create(accepted+readsDocs+"goal: Old-canary", "--idempotency-key", "job-1")
	passes(t, idle.agent(old).get("https://docs.test/old-canary"))
	w.records("the request's end", func(r record) bool { return r.Type == "execution" })
	w.cli("mission", "revoke", "--all")
	time.Sleep(2 * time.Second)
	kept := w.create(accepted + readsDocs)
	w.configure("retention", "{missions: 1s, audit: 1s}")
	contains(t, w.cli("prune"), "Deleted 1 Mission", "were pruned by")
	equal(t, "anything of the old Mission is left", w.stateHolds("old-canary") || w.stateHolds("Old-canary"), false)

	// A gateway that last wrote before the cut goes on without a break.
	passes(t, idle.agent(kept).get("https://docs.test/new"))
	idle.stop()
	w.expect(0, words("audit verify"), "unbroken chain", "were pruned by")
	contains(t, w.cli("audit", "show"), "were pruned by", "successors: 1 Mission")
	w.accepts(w.export(kept.ID), w.cli("audit", "keys"))
	w.expect(1, words("audit export --mission", declared.ID), "pruned")
	w.expect(1, words("mission create --idempotency-key job-1 mission.yaml"), "pruned")
	w.serve().stop()
	equal(t, "Missions", len(decode[[]issued](t, w.cli(words("mission list --json")...))), 2)
	equal(t, "the declared Mission", w.show(declared.ID).State, "revoked")

	time.Sleep(time.Second)
	contains(t, w.cli("prune"), "kept for a Mission that has not ended")
	cuts, err := filepath.Glob(filepath.Join(w.stateDir, "audit", "*.cut"))
	must(t, err)
	signed, err := os.ReadFile(cuts[0])
	must(t, err)
	must(t, os.WriteFile(cuts[0], append(signed[:len(signed)-8], "AAAAAAAA"...), 0o600))
	w.expect(1, words("audit verify"), "forged or damaged")
	w.cli("mission", "revoke", "--all")
	w.expect(1, words("prune"), "broken")
	must(t, os.Remove(cuts[0]))
	w.expect(1, words("audit verify"), "missing")
}
