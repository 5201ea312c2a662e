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
	swapped := slices.Clone(lines)
	swapped[2], swapped[3] = swapped[3], swapped[2]
	for name, content := range map[string]string{
		"edited":    strings.Replace(original, "chat.test", "chat.best", 1),
		"dropped":   strings.Join(slices.Delete(slices.Clone(lines), 3, 4), ""),
		"reordered": strings.Join(swapped, ""),
		"cut":       strings.Join(lines[:len(lines)-1], ""),
	} {
		w.write(log, content)
		if out := w.try("audit", "verify"); out.status != 1 || !strings.Contains(out.stdout, "broken") {
			t.Errorf("a log that was %s gave %s", name, out)
		}
	}
	must(t, os.RemoveAll(filepath.Join(w.stateDir, "audit")))
	w.expect(1, words("audit verify --json"), `"ok": false`)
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
	_, _, a := w.served(notifyMission)
	follow := w.start("audit", "show", "--follow")
	denied(t, a.post(notifyURL, goodNotice+"&%1B%5B2J%E2%80%AE=1"), "parameter_violation")
	eventually(t, "the denial is shown", func() bool { return strings.Contains(follow.stdout.String(), "parameter_violation") })
	contains(t, follow.stdout.String(), `\x1b[2J\u202e`)
	if strings.ContainsAny(follow.stdout.String()+w.cli("audit", "show", "--json"), "\x1b\u202e") {
		t.Error("a control character reached the terminal")
	}
}
