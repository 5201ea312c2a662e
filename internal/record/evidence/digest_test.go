package evidence

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/base/digest"
)

func TestDigestsAreOfTheCanonicalForm(t *testing.T) {
	if got := digest.Of(nil); got != "sha-256:47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU" {
		t.Errorf("empty input: %s", got)
	}
	const loose = `{ "z": 2.50, "k": "\u003c" }`
	text := []byte(loose)
	if got, err := DigestJSON(text); err != nil || got != digest.Of([]byte(`{"k":"<","z":2.5}`)) || string(text) != loose {
		t.Errorf("got %s, %v, and the input is now %s", got, err, text)
	}
	if got, err := DigestTyped("kind", "me", []string{"&"}); err != nil || got != digest.Of([]byte(`{"iss":"me","typ":"kind","value":["&"]}`)) {
		t.Errorf("got %s, %v", got, err)
	}
	if got, err := DigestJSON([]byte(`{"k":1,"k":1}`)); err == nil {
		t.Errorf("a repeated key gave %s", got)
	}
}

func TestNewID(t *testing.T) {
	if id := NewID("msn_"); !regexp.MustCompile(`^msn_[a-z2-7]{26}$`).MatchString(id) || id == NewID("msn_") {
		t.Errorf("got %s", id)
	}
}

type vector struct {
	Name, Kind, Typ, Iss, Canonical, Expected string
	Input                                     json.RawMessage
	InputText                                 string `json:"input_text"`
}

func (v vector) digest() (string, error) {
	switch v.Kind {
	case "envelope":
		return DigestTyped(v.Typ, v.Iss, v.Input)
	case "object":
		return Digest(v.Input)
	case "raw":
		var text string
		err := json.Unmarshal(v.Input, &text)
		return digest.Of([]byte(text)), err
	}
	return DigestJSON([]byte(v.InputText))
}

func TestDigestVectors(t *testing.T) {
	dir := os.Getenv("EGRESS_PEP_TEST_DATA")
	if dir == "" {
		t.Skip("EGRESS_PEP_TEST_DATA does not name the directory of mission-vectors.json")
	}
	var file struct {
		Digests []vector
		Derived struct{ Cases []vector } `json:"derived_not_upstream"`
		Strict  struct {
			Reject       []string
			Canonicalise []vector
		} `json:"strict_json"`
	}
	data, err := os.ReadFile(filepath.Join(dir, "mission-vectors.json"))
	if err == nil {
		err = json.Unmarshal(data, &file)
	}
	if err != nil || len(file.Digests)*len(file.Derived.Cases)*len(file.Strict.Reject) == 0 {
		t.Fatalf("no vectors: %v", err)
	}
	for _, v := range append(file.Digests, file.Derived.Cases...) {
		if got, err := v.digest(); err != nil || got != "sha-256:"+strings.TrimPrefix(v.Expected, "sha-256:") {
			t.Errorf("%s: got %s, %v", v.Name, got, err)
		}
	}
	for _, v := range file.Strict.Canonicalise {
		if got, err := v.digest(); err != nil || got != digest.Of([]byte(v.Canonical)) {
			t.Errorf("%s: got %s, %v", v.InputText, got, err)
		}
	}
	for _, text := range file.Strict.Reject {
		if got, err := DigestJSON([]byte(text)); err == nil {
			t.Errorf("%s gave %s", text, got)
		}
	}
}
