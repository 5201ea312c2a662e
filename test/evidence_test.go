package test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-jose/go-jose/v4"
)

func (w *world) export(id string) string {
	w.t.Helper()
	return w.cli("audit", "export", "--mission", id)
}

// review verifies a bundle as someone does who has only it and a key file: with a
// config that does not exist, and a state directory that must not come to.
func (w *world) review(bundle, keys string, flags ...string) outcome {
	w.t.Helper()
	absent := filepath.Join(w.dir, "absent")
	args := words("audit verify", w.write("review/bundle.jsonl", bundle), "--key", w.write("review/keys", keys), "--config", absent, "--state-dir", absent)
	out := w.try(append(args, flags...)...)
	if _, err := os.Stat(absent); err == nil {
		w.t.Error("verifying a bundle made a state directory")
	}
	return out
}

func (w *world) accepts(bundle, keys string, pieces ...string) {
	w.t.Helper()
	out := w.review(bundle, keys)
	if out.status != 0 {
		w.t.Errorf("the bundle was refused: %s", out)
	}
	contains(w.t, out.stdout, pieces...)
}

func TestABundleHoldsAMissionAndItsDescendants(t *testing.T) {
	w := newWorld(t)
	g, m, a := w.served(accepted + delegates + readsDocs)
	child, stranger := a.spawn(readsDocs), w.create(accepted+readsDocs)
	for _, who := range []issued{m, child, stranger} {
		passes(t, g.agent(who).get("https://docs.test/page?q=canary"))
	}
	g.stop()

	keys := w.cli("audit", "keys")
	w.expect(0, words("audit export -o out.jsonl --mission", m.ID), "Exported", "1 descendant")
	bundle := w.read("out.jsonl")
	w.accepts(bundle, keys, "ok:", m.ID, "1 descendant")
	w.accepts(bundle, w.cli("audit", "keys", "--pem"))
	w.accepts(bundle, string(decode[struct{ Keys []json.RawMessage }](t, keys).Keys[0]))
	w.accepts(w.export(child.ID), keys, child.ID)
	logged := strings.Count(w.cli("audit", "show", "--mission", m.ID)+w.cli("audit", "show", "--mission", child.ID), "\n")
	equal(t, "records", decode[struct{ Records int }](t, w.review(bundle, keys, "--json").stdout).Records, logged)
	for _, never := range []string{stranger.ID, m.Token, "canary"} {
		if strings.Contains(bundle, never) {
			t.Errorf("the bundle holds %s", never)
		}
	}

	w.expect(2, words("audit verify out.jsonl"), "--key")
	w.expect(2, words("audit verify out.jsonl --key out.jsonl"), "no P-256 public key")
	w.expect(2, words("audit verify --key review/keys"), "for a bundle")
	w.expect(2, words("audit export"), "--mission")
	w.expect(1, words("audit export --mission msn_unknown"), "not found")
}

func TestVerifyFindsTamperingWithABundle(t *testing.T) {
	w := newWorld(t)
	g, m, a := w.served(notifyMission)
	for range 3 {
		passes(t, a.post(notifyURL, goodNotice))
	}
	g.stop()
	keys, original := w.cli("audit", "keys"), w.export(m.ID)
	lines := slices.Collect(strings.Lines(original))
	at := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, `"event_type":"decision"`) })
	this, next, seq := lines[at], lines[at+1], decode[record](t, lines[at]).Seq
	twin := slices.Collect(strings.Lines(w.export(m.ID)))[at]
	replaced := func(count int, with ...string) string {
		return strings.Join(slices.Replace(slices.Clone(lines), at, at+count, with...), "")
	}
	place := func(line, seq int) string { return fmt.Sprintf("line %d, record %d: ", line+1, seq) }
	unsigned, _, _ := strings.Cut(this, `,"evidence_envelope"`)

	for name, c := range map[string]struct{ content, place, reason string }{
		"edited":          {replaced(1, strings.Replace(this, "chat.test", "chat.best", 1)), place(at, seq), "it was edited"},
		"given two names": {replaced(1, `{"decision":"deny",`+this[1:]), place(at, seq), "distinct member names"},
		"annotated":       {replaced(1, strings.Replace(this, `{"format"`, `{"note":1,"format"`, 1)), place(at, seq), "evidence_envelope"},
		"dropped":         {replaced(1), place(at, seq+1), fmt.Sprintf("missing after record %d", seq-1)},
		"reordered":       {replaced(2, next, this), place(at+1, seq), "out of order"},
		"repeated":        {replaced(1, this, this), place(at+1, seq), "repeated"},
		"added":           {replaced(1, this, unsigned+"}\n"), place(at+1, seq), "it was added"},
		"moved in":        {replaced(1, twin), place(at, seq), "another bundle"},
		"cut":             {strings.Join(lines[:at+1], ""), fmt.Sprintf("after record %d", seq), "was cut"},
		"cut in a line":   {original[:len(original)-20], fmt.Sprintf("line %d: ", len(lines)), "cut"},
		"beheaded":        {strings.Join(lines[1:], ""), "line 1: ", "missing"},
		"extended":        {original + this, place(len(lines), seq), "repeated"},
		"emptied":         {"", "line 1: ", "empty"},
	} {
		out := w.review(c.content, keys)
		if out.status != 1 || !strings.Contains(out.stdout, c.place) || !strings.Contains(out.stdout, c.reason) || strings.Contains(out.stdout, "ok:") {
			t.Errorf("a bundle that was %s gave %s", name, out)
		}
	}

	w.cli("mission", "create", "mission.yaml", "--state-dir", "elsewhere")
	otherKeys := w.cli("audit", "keys", "--state-dir", "elsewhere")
	keyID := func(keys string) string { return decode[jose.JSONWebKeySet](t, keys).Keys[0].KeyID }
	for _, wrong := range []string{otherKeys, strings.Replace(otherKeys, keyID(otherKeys), keyID(keys), 1), w.cli("audit", "keys", "--pem", "--state-dir", "elsewhere")} {
		out := w.review(original, wrong, "--json")
		equal(t, "status under a wrong key", out.status, 1)
		contains(t, out.stdout, `"ok": false`, `"line": 1`, "wrong key", keyID(keys))
	}
}

func TestABrokenLogIsNotExported(t *testing.T) {
	w := newWorld(t)
	m := w.create(notifyMission)
	w.create(accepted + readsDocs)
	keys, log := w.cli("audit", "keys"), w.logFile()
	lines := slices.Collect(strings.Lines(w.read(log)))
	last := len(lines) - 1
	w.write("out.jsonl", "earlier")
	// Both faults are in the other Mission's records.
	for _, ending := range []string{strings.Replace(lines[last], "msn_", "msm_", 1), ""} {
		w.write(log, strings.Join(lines[:last], "")+ending)
		w.expect(1, words("audit export -o out.jsonl --mission", m.ID), fmt.Sprintf("record %d", last+1), "not exported")
		equal(t, "the file", w.read("out.jsonl"), "earlier")
		partial := w.expect(1, words("audit export --mission", m.ID)).stdout
		equal(t, "status of what was written", w.review(partial, keys).status, 1)
	}
	must(t, os.RemoveAll(filepath.Join(w.stateDir, "audit")))
	w.expect(1, words("audit export --mission", m.ID), "the log was deleted")
}

// sortedJSON is RFC 8785 for values with ASCII names and small whole numbers. It
// shares no code with the product's canonicaliser.
func sortedJSON[T any](t *testing.T, value T) string {
	t.Helper()
	text, err := json.Marshal(value)
	must(t, err)
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	must(t, encoder.Encode(decode[any](t, string(text))))
	return strings.TrimSpace(out.String())
}

func draftDigest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha-256:" + base64.RawURLEncoding.EncodeToString(sum[:])
}

// openWithJOSE verifies a JWS with the key that it names.
func openWithJOSE(t *testing.T, compact string, keys jose.JSONWebKeySet) (payload string, header jose.Header) {
	t.Helper()
	signature, err := jose.ParseSignedCompact(compact, []jose.SignatureAlgorithm{jose.ES256})
	must(t, err)
	signed, err := signature.Verify(keys)
	must(t, err)
	return string(signed), signature.Signatures[0].Protected
}

func TestAnotherLibraryVerifiesTheEnvelopesAndDigests(t *testing.T) {
	w := newWorld(t)
	g, m, a := w.served(notifyMission)
	passes(t, a.post(notifyURL, goodNotice))
	denied(t, a.post(notifyURL, "group=press&text=done"), "parameter_violation")
	g.stop()
	w.upstream.expect(1)
	keys := decode[jose.JSONWebKeySet](t, w.cli("audit", "keys"))
	equal(t, "the key is public", keys.Keys[0].IsPublic(), true)

	type line struct {
		Type         string                         `json:"event_type"`
		Envelope     struct{ Format, Value string } `json:"evidence_envelope"`
		AuthoritySet []json.RawMessage              `json:"authority_set"`
		PolicyView   json.RawMessage                `json:"policy_view"`
		EntryDigest  string                         `json:"entry_digest"`
		Mission      map[string]string
		File         []byte
		Checkpoint   string
	}
	first := map[string]line{}
	for text := range strings.Lines(w.export(m.ID)) {
		l, members := decode[line](t, text), decode[map[string]json.RawMessage](t, text)
		delete(members, "evidence_envelope")
		payload, header := openWithJOSE(t, l.Envelope.Value, keys)
		equal(t, "format", l.Envelope.Format, "jws-compact")
		equal(t, "payload", payload, sortedJSON(t, members))
		if l.Type == "decision" || l.Type == "execution" {
			equal(t, "typ", fmt.Sprint(header.ExtraHeaders["typ"]), "application/mission-runtime-evidence+jws")
			equal(t, "cty", fmt.Sprint(header.ExtraHeaders["cty"]), "application/mission-"+l.Type+"-evidence+json")
		}
		if _, met := first[l.Type]; !met {
			first[l.Type] = l
		}
	}
	terms, permit := first["bundle_mission"], first["decision"]
	typed := func(kind, value string) string {
		return draftDigest(fmt.Sprintf(`{"iss":%q,"typ":%q,"value":%s}`, permit.Mission["issuer"], kind, value))
	}
	equal(t, "authority_hash", permit.Mission["authority_hash"], typed("mission-authority-set", sortedJSON(t, terms.AuthoritySet)))
	equal(t, "entry_digest", permit.EntryDigest, typed("mission-authority-entry", sortedJSON(t, terms.AuthoritySet[0])))
	equal(t, "policy_view_id", permit.Mission["policy_view_id"], typed("mission-policy-view", sortedJSON(t, terms.PolicyView)))
	equal(t, "file", string(terms.File), notifyMission)
	contains(t, string(terms.PolicyView), draftDigest(notifyMission))
	openWithJOSE(t, first["bundle_end"].Checkpoint, keys)
}

func TestEachRecordHasTheDraftsRequiredMembers(t *testing.T) {
	w := newWorld(t)
	g := w.serve()
	m := w.create(notifyMission, "--source", "127.0.0.1")
	passes(t, g.agent(m).post(notifyURL, goodNotice))
	denied(t, g.agent(m).get("https://bad.test/"), "out_of_authority")
	g.agent(issued{Token: "guess"}).get("https://chat.test/")
	dial(t, g.Proxy).ask("GET http://plain.test/a/../b HTTP/1.1\nHost: plain.test\n" + proxyAuthorization(m) + "\n\n")
	g.lookUp("udp", "bad.test.")
	g.stop()
	w.upstream.expect(1)

	const decided = "audience emitter sequence evidence_id evaluation_id mission subject resource action action_class class_source evaluated_at "
	required := map[string]string{
		"decision permit": decided + "parameter_digest conditions entry_digest",
		"decision deny":   decided + "denial_reason",
		"refusal deny":    "audience emitter refusal_id action denial_reason evaluated_at evaluation_request_digest",
		"execution ":      "audience emitter sequence execution_id evaluation_id mission_id outcome outcome_at",
		"egress ":         "mission channel_class destination outcome refusal_reason emitter occurred_at",
	}
	met := map[string]bool{}
	for line := range strings.Lines(w.cli("audit", "show", "--json")) {
		r, members := decode[record](t, line), decode[map[string]json.RawMessage](t, line)
		kind := r.Type + " " + r.Decision
		met[kind] = true
		for name := range strings.FieldsSeq(required[kind]) {
			if len(members[name]) == 0 || string(members[name]) == `""` {
				t.Errorf("%s is missing from %s", name, line)
			}
		}
	}
	for kind := range required {
		equal(t, "a record of "+kind, met[kind], true)
	}
}
