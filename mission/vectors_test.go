package mission_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/mission"
)

type vectors struct {
	PrefixMatch struct {
		Resource string
		Cases    []struct {
			URI      string
			Expected bool
		}
	} `json:"prefix_match"`
	Domains struct {
		Cases []struct {
			Candidate, Reference string
			Expected             bool
		}
	} `json:"recipient_domain_within"`
	MaxAmount struct {
		Cases []struct {
			Amount  *string `json:"amount_usd"`
			Ceiling struct{ Amount, Currency string }
			Permit  bool
		}
	} `json:"max_amount"`
	Decimal struct {
		Valid, Invalid []string
		Compare        []struct {
			A, B     string
			Expected int
		}
	}
}

func loadVectors(t *testing.T) (v vectors) {
	t.Helper()
	dir := os.Getenv("EGRESS_PEP_TEST_DATA")
	if dir == "" {
		t.Skip("EGRESS_PEP_TEST_DATA does not name the directory of mission-vectors.json")
	}
	data, err := os.ReadFile(filepath.Join(dir, "mission-vectors.json"))
	if err == nil {
		err = json.Unmarshal(data, &v)
	}
	if err != nil || len(v.PrefixMatch.Cases)*len(v.Domains.Cases)*len(v.MaxAmount.Cases)*len(v.Decimal.Compare) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	return v
}

func TestPrefixVectors(t *testing.T) {
	prefix := loadVectors(t).PrefixMatch
	spec, err := mission.Parse("m.yaml", []byte("grants:\n- url: "+prefix.Resource+"/**"))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range prefix.Cases {
		u, err := mission.ParseURL(c.URI)
		if err == nil {
			_, err = spec.Cover("GET", u)
		}
		if (err == nil) != c.Expected {
			t.Errorf("%s: got %v", c.URI, err)
		}
	}
}

func TestRuleVectors(t *testing.T) {
	v := loadVectors(t)
	for _, c := range v.Domains.Cases {
		expect(t, "{v: {domain: "+c.Reference+"}}", c.Expected, asText(c.Candidate)...)
	}
	for _, text := range v.Decimal.Valid {
		expect(t, "{v: {min: 0}}", true, asText(text)...)
	}
	// The drafts' amounts have no sign, which here is min: 0.
	for _, text := range v.Decimal.Invalid {
		expect(t, "{v: {min: 0}}", false, asText(text)...)
	}
	for _, c := range v.Decimal.Compare {
		for rule, want := range map[string]bool{"max": c.Expected <= 0, "min": c.Expected >= 0} {
			expect(t, "{v: {"+rule+": "+c.B+"}}", want, append(asText(c.A), inJSON(`{"v":`+c.A+`}`))...)
		}
	}
	for _, c := range v.MaxAmount.Cases {
		var r request
		if c.Amount != nil {
			r.query = "amount_usd=" + *c.Amount
		}
		expect(t, "{amount_"+strings.ToLower(c.Ceiling.Currency)+": {max: "+c.Ceiling.Amount+"}}", c.Permit, r)
	}
}
