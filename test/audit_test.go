package test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func (w *world) logFile() string {
	w.t.Helper()
	files, err := filepath.Glob(filepath.Join(w.stateDir, "audit", "*.jsonl"))
	if len(files) != 1 {
		w.t.Fatalf("the log's files are %v (%v)", files, err)
	}
	return strings.TrimPrefix(files[0], w.dir)
}

func TestAWriteIsOnRecordBeforeItLeaves(t *testing.T) {
	w := newWorld(t)
	_, _, a := w.served(notifyMission)
	log := w.logFile()
	w.upstream.routes.HandleFunc("/api/notify", func(answer http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(answer, strings.Count(w.read(log), `"action_class":"consequential_write"`))
	})
	for i := 1; i <= 10; i++ {
		equal(t, "decisions in the file when the write arrives", passes(t, a.post(notifyURL, goodNotice)).body, fmt.Sprint(i))
	}
}

func TestRecordsHaveTheDraftsNamesAndNoValues(t *testing.T) {
	w := newWorld(t)
	g, m, a := w.served(notifyMission + "  - url: https://docs.test")
	passes(t, a.post(notifyURL, "group=audit-committee&text=canary"))
	passes(t, a.get("https://docs.test/page?q=canary", "X-Note: canary"))
	denied(t, a.post(notifyURL, "group=canary&text=canary"), "parameter_violation")
	denied(t, a.post(notifyURL, `{"canary`, asJSON), "parameter_violation")
	denied(t, a.post(notifyURL, "a canary in plain text"), "parameter_violation")
	contains(t, denied(t, a.post(notifyURL, `{"text":"canary"}`, asForm), "parameter_violation").Detail, "looks like JSON")
	g.stop()

	lines := slices.Collect(strings.Lines(w.cli("audit", "show", "--json", "--mission", m.ID)))
	for marker, members := range map[string]string{
		`"decision":"permit","evaluated_at"`: "evidence_id evaluation_id mission subject resource action action_class class_source parameter_digest " +
			"conditions valid_until use_limit entry_digest audience emitter sequence authority_hash policy_view_id mission_state_version legs taint",
		`"decision":"deny"`:        "denial_reason contributing_constraints parameter_names",
		`"event_type":"execution"`: "execution_id evaluation_id mission_id outcome outcome_at authorized_parameter_digest effective_parameter_digest",
	} {
		at := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, marker) })
		if at < 0 {
			t.Fatalf("no record has %s", marker)
		}
		for member := range strings.FieldsSeq(members) {
			contains(t, lines[at], `"`+member+`":`)
		}
	}
	if w.stateHolds("canary") || strings.Contains(g.stderr.String(), "canary") {
		t.Error("a value of a request was written down")
	}
	contains(t, w.cli("audit", "show"), "permit POST "+notifyURL, "deny POST "+notifyURL+": parameter_violation")
}

func TestVerifyFindsTampering(t *testing.T) {
	w := newWorld(t)
	g, _, a := w.served(notifyMission)
	for range 3 {
		passes(t, a.post(notifyURL, goodNotice))
	}
	g.stop()
	w.expect(0, words("audit verify"), "unbroken")

	log := w.logFile()
	original := w.read(log)
	lines := slices.Collect(strings.Lines(original))
	replaced := func(count int, with ...string) string {
		return strings.Join(slices.Replace(slices.Clone(lines), 3, 3+count, with...), "")
	}
	for content, fault := range map[string]string{
		replaced(1, strings.Replace(lines[3], `"time":"2`, `"time":"1`, 1)): "line 4, record 4: the MAC does not match",
		replaced(1):                     "line 4, record 4: record 4 is missing here",
		replaced(2, lines[4], lines[3]): "record 4 is here instead: it is out of order",
		replaced(1, lines[3], lines[3]): "line 5, record 5: record 4 is here instead",
		replaced(0, "{}\n"):             "line 4, record 4: the line is not a record",
		replaced(len(lines) - 3):        fmt.Sprintf("records 4 to %d are checkpointed but missing: the log was cut", len(lines)),
		original[:len(original)-20]:     fmt.Sprintf("record %d is checkpointed but missing", len(lines)),
	} {
		w.write(log, content)
		w.expect(1, words("audit verify"), "broken", fault)
	}
	must(t, os.RemoveAll(filepath.Join(w.stateDir, "audit")))
	w.expect(1, words("audit verify --json"), `"ok": false`, "the log was deleted")
	// A later writer does not cover the deletion up.
	w.create(notifyMission)
	w.expect(1, words("audit verify"), "was deleted")
	w.expect(1, words("audit verify --state-dir mistyped"), "no store")
}

func TestAFloodOfRefusalsIsCounted(t *testing.T) {
	const flood = 400
	w := newWorld(t)
	g, _, a := w.served(notifyMission)
	for range flood {
		denied(t, a.get(notifyURL), "out_of_authority")
	}
	g.stop()
	listed, counted := len(w.records("denials", func(r record) bool { return r.Decision == "deny" })), 0
	for _, r := range w.records("a count", func(r record) bool { return r.Type == "repeated" }) {
		counted += r.Count
	}
	equal(t, "listed and counted", listed+counted, flood)
	w.upstream.expect(0)
}

func TestFollowShowsAnAgentsTextAsText(t *testing.T) {
	w := newWorld(t)
	_, m, a := w.served(notifyMission)
	follow := w.start("audit", "show", "--follow")
	denied(t, a.post(notifyURL, goodNotice+"&%1B%5B2J%E2%80%AE=1"), "parameter_violation")
	w.cli("mission", "trust", m.ID, "\x1b[2J\u202e=1")
	awaitText(t, &follow.stdout, "parameter_violation")
	awaitText(t, &follow.stdout, "vouched")
	contains(t, follow.stdout.String(), `\x1b[2J\u202e`)
	if strings.ContainsAny(follow.stdout.String()+w.cli("audit", "show", "--json"), "\x1b\u202e") {
		t.Error("a control character reached the terminal")
	}
}
