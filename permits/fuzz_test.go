package permits_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

// FuzzOnlyTheIssuedPermitPasses takes an edit as its input, since keys differ from run to run.
func FuzzOnlyTheIssuedPermitPasses(f *testing.F) {
	matrix, err := registry.Load(registry.Sources{})
	must(f, err)
	authority, err := permits.Open(f.Context(), permits.Options{StateDir: f.TempDir(), KeysDir: f.TempDir(), Matrix: matrix})
	must(f, err)
	point, err := authority.Lease(f.Context(), permits.PointOptions{ParsedBodyBytes: 1 << 20})
	must(f, err)
	f.Cleanup(func() { _ = errors.Join(point.Close(), authority.Close()) })
	m, err := authority.Create(f.Context(), permits.Proposal{
		Approver: "alice", File: []byte("tools: []\nexpires_in: 7d\ngrants: [{url: 'https://a.test/p', methods: POST, params: any, legs: [], permit: presented}]"),
	})
	must(f, err)
	action := formAction(f, "POST", "https://a.test/p", "to=bob")
	begin := func(t *testing.T) *permits.Evaluation {
		e := point.Evaluate(action.Method)
		_, err := e.Identify(permits.Claim{Token: m.Token}, action.URL)
		skipIfStale(t, err)
		must(t, err)
		_, err = e.Cover(action.Method)
		must(t, err)
		return e
	}
	f.Add(uint16(0), uint16(0), "")
	f.Add(uint16(0), uint16(59), "eyJhbGciOiJub25lIn0")
	f.Add(uint16(100), uint16(1), "_")
	f.Add(uint16(100), uint16(999), ".")
	f.Fuzz(func(t *testing.T, at, removed uint16, added string) {
		// No header can hold these, and base64 passes over them.
		if strings.ContainsAny(added, "\r\n") {
			t.Skip()
		}
		issued, err := begin(t).Issue(t.Context(), action)
		skipIfStale(t, err)
		must(t, err)
		start := int(at) % (len(issued) + 1)
		edited := issued[:start] + added + issued[min(start+int(removed), len(issued)):]
		_, err = begin(t).Decide(t.Context(), action, edited)
		skipIfStale(t, err)
		if _, refused := errors.AsType[*mission.Refusal](err); refused != (edited != issued) || (err != nil && !refused) {
			t.Fatalf("%q gave %v", edited, err)
		}
	})
}

// skipIfStale allows for a machine so loaded that the lease ran out.
func skipIfStale(t *testing.T, err error) {
	t.Helper()
	if refusal, ok := errors.AsType[*mission.Refusal](err); ok && refusal.Reason == mission.StaleState {
		t.Skip(err)
	}
}
