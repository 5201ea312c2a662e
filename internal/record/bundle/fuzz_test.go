package bundle

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// recordsOf returns each line in its canonical form, without its envelope.
func recordsOf(t *testing.T, content []byte) (records []string) {
	t.Helper()
	for line := range bytes.Lines(content) {
		var members map[string]json.RawMessage
		must(t, json.Unmarshal(line, &members))
		delete(members, envelopeMember)
		record, err := json.Marshal(members)
		must(t, err)
		must(t, (*jsontext.Value)(&record).Canonicalize())
		records = append(records, string(record))
	}
	return records
}

// FuzzAnEditShowsOrChangesNothing takes an edit as its input, since keys differ from run to run.
func FuzzAnEditShowsOrChangesNothing(f *testing.F) {
	s := newSource(f, decisions(1, `{"detail":"a\u202eb","n":1}`))
	good := s.export(f)
	f.Add(uint16(0), uint16(0), []byte(" "))
	f.Add(uint16(1), uint16(0), []byte(`"seq":1,`))
	f.Add(uint16(0), uint16(bytes.IndexByte(good, '\n')+1), []byte{})
	f.Add(uint16(len(good)), uint16(0), []byte(`{"evidence_envelope":{"format":"jws-compact","value":"eyJhbGciOiJFUzI1NiIsImtpZCI6Ilx1MDAxYiJ9.."}}`))
	f.Fuzz(func(t *testing.T, at, removed uint16, added []byte) {
		start := int(at) % (len(good) + 1)
		edited := slices.Concat(good[:start], added, good[min(start+int(removed), len(good)):])
		faults := s.faults(t, edited)
		if faults == nil && !slices.Equal(recordsOf(t, edited), recordsOf(t, good)) {
			t.Fatalf("no fault in %s", edited)
		}
		for _, fault := range faults {
			if safetext.Message(fault.Reason) != fault.Reason || strings.Contains(fault.Reason, "\n") {
				t.Fatalf("unfit reason %q", fault.Reason)
			}
		}
	})
}

func FuzzKeysSurviveBothForms(f *testing.F) {
	// The curve's base point.
	const jwk = `{"kty":"EC","crv":"P-256","kid":"k","x":"axfR8uEsQkf4vOblY6RA8ncDfYEt6zOg9KE5RdiYwpY","y":"T-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU"}`
	seed, err := ParseKeys([]byte(jwk))
	must(f, err)
	seedPEM, err := seed.PEM()
	must(f, err)
	for _, text := range []string{jwk, `{"keys":[{"kty":"RSA"},` + jwk + `]}`, string(seedPEM), `{"kty":"EC","d":"private"}`} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		keys, err := ParseKeys(text)
		if err != nil {
			if err.Error() != errNoKeys.Error() {
				t.Fatalf("unfit error %q", err)
			}
			return
		}
		set, err := keys.JWKSet()
		must(t, err)
		asJSON, err := json.Marshal(set)
		must(t, err)
		asPEM, err := keys.PEM()
		must(t, err)
		for _, written := range [][]byte{asJSON, asPEM} {
			again, err := ParseKeys(written)
			if err != nil || !slices.EqualFunc(again, keys, func(a, b audit.SigningKey) bool { return a.Public.Equal(b.Public) }) {
				t.Fatalf("%s reads back as %v, %v", written, again, err)
			}
		}
	})
}
