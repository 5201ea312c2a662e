package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (w *world) logName() string {
	name, err := os.ReadFile(filepath.Join(w.stateDir, "audit", "name"))
	must(w.t, err)
	return strings.TrimSpace(string(name))
}

// recordedFleet has a Mission that was used on a, refused on b and used on a again.
// Only another Mission was used on c.
func recordedFleet(t *testing.T) (f *fleet, m issued, gateways []*gateway) {
	f = newFleet(t)
	gateways = f.serveThree(f.server.Addr)
	m = f.create(notifyMission)
	passes(t, gateways[0].agent(m).post(notifyURL, goodNotice))
	denied(t, gateways[1].agent(m).get("https://docs.test/"), "out_of_authority")
	passes(t, gateways[0].agent(m).post(notifyURL, goodNotice))
	passes(t, gateways[2].agent(f.create(anything)).get("https://api.test/"))
	for _, g := range gateways {
		g.stop()
	}
	return f, m, gateways
}

func TestAFleetsLogsAreReadAndVerifiedTogether(t *testing.T) {
	f, m, gateways := recordedFleet(t)
	a, b, c := gateways[0].w.logName(), gateways[1].w.logName(), gateways[2].w.logName()

	var decisions []string
	for line := range strings.Lines(f.cli(words("audit show --json --log nodes --log nodes/a/audit --mission", m.ID)...)) {
		if r := decode[struct{ Node, Decision string }](t, line); r.Decision != "" {
			decisions = append(decisions, r.Node+" "+r.Decision)
		}
	}
	equal(t, "decisions", strings.Join(decisions, ", "), fmt.Sprintf("%s permit, %s permit, %s deny, %[2]s permit", f.logName(), a, b))
	f.expect(0, words("audit show"), "one node's log")
	f.expect(0, words("mission suggest", m.ID), "leaves out the records of", b)
	equal(t, "warnings", f.expect(0, words("mission suggest --log nodes", m.ID), "docs.test:443").stderr, "")
	gateways[0].w.expect(0, words("audit capabilities --log state"), "2 manifests")

	f.expect(0, words("audit verify --log nodes"), a, b, c, "in 4 logs")
	f.expect(1, words("audit verify --log nodes/a --log nodes/b"), "missing: the log "+c)
	f.expect(0, words("audit verify --log nodes/a --log nodes/b --without", c), "not checked: "+c)
	f.expect(1, words("audit verify --log nodes/a --without", c), "missing: the log "+b)
	report := decode[struct {
		OK               bool
		Missing, Excused []string
		Logs             []struct{ Name string }
	}](t, f.cli(words("audit verify --partial --json")...))
	equal(t, "report", fmt.Sprint(report.OK, len(report.Missing), len(report.Excused), report.Logs), fmt.Sprintf("true 0 3 [{%s}]", f.logName()))
	for flags, want := range map[string]string{
		"--log nowhere": "no such file", "--log fleet-keys": "holds no log", "--without nobody": "knows no log", "--checkpoints gateway.yaml": "is not the output",
	} {
		f.expect(2, words("audit verify "+flags), want)
	}

	// One node's records under another's name, and a log without its records.
	const first = "/audit/00000000000000000001.jsonl"
	f.write("nodes/b"+first, f.read("nodes/a"+first))
	must(t, os.Remove(filepath.Join(f.dir, "nodes/c"+first)))
	f.expect(1, words("audit verify --log nodes"), "the log was replaced", "the log was deleted")
}

func TestCopiesOfARunningNodesLogAreVerifiedAgainstSavedHeads(t *testing.T) {
	f := newFleet(t)
	node := f.node("a", f.server.Addr)
	g := node.serve()
	f.expect(1, words("audit verify"), "missing: the log "+node.logName(), "not saved yet")
	m := node.create(anything)
	following := f.start(words("audit show --follow --log nodes")...)

	f.write("heads.json", f.cli("audit", "checkpoints", "--json"))
	f.tcpSucceeds(f.program("cp", "-a", "nodes", "copies"))
	passes(t, g.agent(m).get("https://api.test/later"))
	awaitText(t, &following.stdout, "api.test")
	f.cli("audit", "rotate-keys")
	awaitText(t, &following.stdout, f.logName())
	passes(t, g.agent(m).get("https://api.test/"))
	g.stop()

	contains(t, node.cli("audit", "show", "--json"), "log_key_rotation")
	f.expect(0, words("audit verify --log nodes"), "in 2 logs")
	f.expect(1, words("audit verify --log copies"), "the log was cut", "audit checkpoints --help")
	f.expect(0, words("audit verify --log copies --checkpoints heads.json"), "in 2 logs")
	f.expect(0, words("audit export -o bundle --log copies/a --checkpoints heads.json --mission", m.ID))
	f.expect(2, words("audit verify --log copies --log nodes"), "are both the log")
}

func TestAFleetsBundlesNameTheOtherLogs(t *testing.T) {
	f, m, gateways := recordedFleet(t)
	f.write("keys.json", gateways[1].w.cli("audit", "keys"))
	for node, records := range map[string]bool{"a": true, "b": true, "c": false} {
		f.cli("audit", "export", "--mission", m.ID, "--log", "nodes/"+node, "-o", node+".jsonl")
		f.expect(0, words("audit verify --key keys.json", node+".jsonl"), "may also have records in", f.logName())
		summary := decode[struct {
			Records   int
			OtherLogs []string `json:"other_logs"`
		}](t, f.cli("audit", "verify", "--json", "--key", "keys.json", node+".jsonl"))
		equal(t, "other logs", len(summary.OtherLogs), 3)
		equal(t, node+" has records", summary.Records > 0, records)
	}
	for _, logs := range []string{"--log nodes", "--log nodes/a --log nodes/b --log nodes/c"} {
		f.cli(words("audit export -o all.jsonl "+logs+" --mission", m.ID)...)
		contains(t, f.cli(words("audit verify --key keys.json all.jsonl")...), "may also have records in", f.logName())
		equal(t, "bundles", strings.Count(f.read("all.jsonl"), `"event_type":"bundle_start"`), 3)
	}
}
