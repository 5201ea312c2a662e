package registry

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

func expectVerdict(t *testing.T, m *Matrix, line []byte) {
	t.Helper()
	var want struct {
		Verdict
		Tools []string
	}
	if err := json.Unmarshal(line, &want); err != nil {
		t.Fatal(err)
	}
	if got := m.Check(want.Tools, want.Mode); !reflect.DeepEqual(got, want.Verdict) {
		t.Errorf("got %+v for %s", got, line)
	}
}

func TestCheck(t *testing.T) {
	m := mustLoad(t, Sources{})
	for _, line := range []string{
		`{"tools":["git.read","git.push"],"mode":"enforce","allowed":true,"reason":"capability chain ok",
		  "triggered":["private_data","external_comm"],"offending_tools":[],"unknown_tools":[]}`,
		`{"tools":["web.search","git.commit","git.read","web.search"],"mode":"misspelt","allowed":false,"reason":"lethal trifecta",
		  "triggered":["private_data","external_comm","untrusted_input"],"offending_tools":["git.read","web.search"],"unknown_tools":[]}`,
		`{"tools":["z","a","z"],"mode":"warn","allowed":true,"reason":"lethal trifecta (unknown tool defaults to all capabilities) (warn-only)",
		  "triggered":["private_data","external_comm","untrusted_input"],"offending_tools":["a","z"],"unknown_tools":["z","a","z"]}`,
	} {
		expectVerdict(t, m, []byte(line))
	}
	if new(Matrix).Check([]string{"fs.write"}, Enforce).Allowed {
		t.Error("the zero Matrix allowed a tool")
	}
}

func TestCheckAgreesWithTheReferenceChains(t *testing.T) {
	dir := os.Getenv("EGRESS_PEP_TEST_DATA")
	if dir == "" {
		t.Skip("EGRESS_PEP_TEST_DATA does not name the directory of capability-chains.jsonl")
	}
	data, err := os.ReadFile(filepath.Join(dir, "capability-chains.jsonl"))
	if err != nil || len(data) == 0 {
		t.Fatalf("no chains: %v", err)
	}
	m := mustLoad(t, Sources{})
	for line := range bytes.Lines(data) {
		expectVerdict(t, m, line)
	}
}
