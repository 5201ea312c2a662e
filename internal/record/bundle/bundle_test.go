package bundle

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/permits"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// source is a state directory with one Mission.
type source struct {
	*permits.Authority
	id   string
	keys Keys
}

func newSource(t testing.TB, events func(missionID string) []audit.Event) source {
	t.Helper()
	options := permits.Options{StateDir: t.TempDir(), KeysDir: t.TempDir()}
	a, err := permits.Open(t.Context(), options)
	must(t, err)
	m, err := a.Create(t.Context(), permits.Proposal{Approver: "alice", File: []byte("tools: []\ngrants: [{url: 'https://docs.test'}]")})
	must(t, err)
	must(t, a.Close())
	a, err = permits.Open(t.Context(), options)
	must(t, err)
	t.Cleanup(func() { _ = a.Close() })
	log, err := audit.Open(a.AuditOptions())
	must(t, err)
	for _, e := range events(m.ID) {
		must(t, log.Append(e))
	}
	must(t, log.Close())
	keys, err := audit.SigningKeys(options.KeysDir)
	must(t, err)
	return source{a, m.ID, keys}
}

func decisions(count int, members string) func(string) []audit.Event {
	return func(id string) []audit.Event {
		return slices.Repeat([]audit.Event{{Type: evidence.TypeDecision, MissionID: id, Members: []byte(members)}}, count)
	}
}

func (s source) export(t testing.TB) []byte {
	t.Helper()
	var out bytes.Buffer
	_, err := Export(t.Context(), &out, Store{s.Authority, permits.ErrNotFound}, s.AuditOptions(), s.id)
	must(t, err)
	return out.Bytes()
}

func (s source) faults(t testing.TB, content []byte) []Fault {
	t.Helper()
	report, err := Verify(bytes.NewReader(content), s.keys)
	must(t, err)
	return report.Faults
}

func TestEveryChangedByteAndEveryCutShows(t *testing.T) {
	s := newSource(t, decisions(1, `{"detail":"a\u202eb"}`))
	good := s.export(t)
	if faults := s.faults(t, good); faults != nil || bytes.ContainsRune(good, '\u202e') {
		t.Fatalf("%v in %s", faults, good)
	}
	// A stride keeps the test quick; the last byte is a newline that nothing needs.
	for at := 0; at < len(good)-1; at += 23 {
		changed := bytes.Clone(good)
		changed[at] ^= 1
		if s.faults(t, changed) == nil || s.faults(t, good[:at]) == nil {
			t.Fatalf("byte %d does not count", at)
		}
	}
}

func TestVerificationIsBounded(t *testing.T) {
	s := newSource(t, decisions(0, ""))
	if faults := s.faults(t, bytes.Repeat([]byte("{}\n"), 1000)); len(faults) != maxListedFaults {
		t.Errorf("%d faults", len(faults))
	}
	if faults := s.faults(t, make([]byte, maxLineBytes+1)); len(faults) != 1 || !strings.Contains(faults[0].Reason, "longer than") {
		t.Errorf("got %v", faults)
	}
}

func TestARecordMustCiteItsMissionsTerms(t *testing.T) {
	for members, want := range map[string]string{
		`{"entry_digest":"sha-256:x"}`: "no grant",
		`{"mission":{"id":"other"}}`:   "another authority_hash",
	} {
		s := newSource(t, decisions(1, members))
		if _, err := Export(t.Context(), new(bytes.Buffer), Store{s.Authority, permits.ErrNotFound}, s.AuditOptions(), s.id); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", members, err)
		}
	}
}

func TestTheStoreCannotHideAChild(t *testing.T) {
	s := newSource(t, func(id string) []audit.Event {
		return []audit.Event{{Type: evidence.TypeLifecycle, MissionID: "msn_gone", Members: []byte(`{"parent":"` + id + `"}`)}}
	})
	if _, err := Export(t.Context(), new(bytes.Buffer), Store{s.Authority, permits.ErrNotFound}, s.AuditOptions(), s.id); err == nil || !strings.Contains(err.Error(), "child Mission") {
		t.Errorf("got %v", err)
	}
}

// The drafts' decision is the one vector whose envelope has a real payload.
func TestTheDraftsDecision(t *testing.T) {
	dir := os.Getenv("EGRESS_PEP_TEST_DATA")
	if dir == "" {
		t.Skip("EGRESS_PEP_TEST_DATA does not name the directory of mission-vectors.json")
	}
	type vector struct {
		Name  string
		Input json.RawMessage
	}
	var file struct{ Digests []vector }
	data, err := os.ReadFile(filepath.Join(dir, "mission-vectors.json"))
	must(t, err)
	must(t, json.Unmarshal(data, &file))
	at := slices.IndexFunc(file.Digests, func(v vector) bool { return v.Name == "audit_decision_evidence" })
	if at < 0 {
		t.Fatal("the vector is missing")
	}
	compact, canonical, err := split(file.Digests[at].Input)
	must(t, err)
	if strings.Split(compact, ".")[1] != base64URL.EncodeToString(canonical) {
		t.Errorf("the envelope does not sign %s", canonical)
	}
	decoder := json.NewDecoder(bytes.NewReader(canonical))
	decoder.DisallowUnknownFields()
	must(t, decoder.Decode(new(evidence.Decision)))
}

func BenchmarkTenThousandRecords(b *testing.B) {
	s := newSource(b, decisions(10_000, `{"detail":"`+strings.Repeat("x", 1000)+`"}`))
	exported := s.export(b)
	b.Run("export", func(b *testing.B) {
		for b.Loop() {
			s.export(b)
		}
	})
	b.Run("verify", func(b *testing.B) {
		for b.Loop() {
			if faults := s.faults(b, exported); faults != nil {
				b.Fatal(faults)
			}
		}
	})
}
