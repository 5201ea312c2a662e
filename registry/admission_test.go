package registry

import (
	"slices"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/mission"
)

var web = []GrantLegs{{"web", mission.UntrustedInput | mission.ExternalComm}}

func TestAdmitAndReplay(t *testing.T) {
	m := mustLoad(t, Sources{})
	for _, c := range []struct {
		tools       string
		grants      []GrantLegs
		accept      bool
		failed      string
		heldOutOnly bool
	}{
		{"", web, false, "", false},
		{"fs.read git.push", nil, false, "", false},
		{"fs.read web.fetch", nil, false, checkTools, false},
		{"fs.read web.fetch adapter.claude", nil, true, checkTools, false},
		{"fs.read", web, false, checkAccept, false},
		{"fs.read", web, true, "", false},
		{"ruff", nil, false, checkAccept, true},
		{"ruff", nil, true, "", true},
		{"adapter.claude fs.read", nil, true, "", true},
	} {
		candidate := Candidate{strings.Fields(c.tools), c.grants, c.accept}
		for mode, suffix := range map[Mode]string{Enforce: "", Warn: "(warn-only)", Off: "(enforcement off)"} {
			got := m.Admit(candidate, mode)
			passed := c.failed == ""
			if got.FailedCheck != c.failed || got.Allowed != (passed || mode != Enforce) || got.Mode != mode ||
				(m.Advice(got) == "") != passed || (!passed && !strings.HasSuffix(got.Reason, suffix)) {
				t.Errorf("%+v under %s: got %+v", c, mode, got)
			}
		}
		if verdict, heldOutOnly := m.Replay(candidate); heldOutOnly != c.heldOutOnly || verdict.Allowed != (c.failed == "" && !c.heldOutOnly) {
			t.Errorf("%+v replayed: got %+v, %t", c, verdict, heldOutOnly)
		}
	}
}

func TestManifestSaysWhatWasHeldOut(t *testing.T) {
	got := mustLoad(t, Sources{}).Admit(Candidate{Tools: []string{"adapter.claude", "fs.read", "ruff"}, AcceptTrifecta: true}, Enforce)
	if !slices.Equal(got.HeldOut, []HeldOut{{"adapter.claude", "outer-envelope"}, {"ruff", "undeclared-tool"}}) ||
		!slices.Equal(got.Evaluated, []string{"fs.read"}) || !slices.Equal(got.UnknownTools, []string{"ruff"}) ||
		got.Triggered != mission.PrivateData || got.Legs != mission.Trifecta {
		t.Errorf("got %+v", got)
	}
}

func TestAdviceSaysWhoBringsEachLeg(t *testing.T) {
	m := mustLoad(t, Sources{})
	for want, c := range map[string]Candidate{
		"  private_data     tool fs.read\n  untrusted_input  tool web.fetch\n": {Tools: []string{"fs.read", "web.fetch"}},
		"  external_comm    grant web\nDrop a leg":                             {Tools: []string{"fs.read"}, Grants: web},
		`tool \x1b[2J (undeclared)`:                                            {Tools: []string{"\x1b[2J"}},
		"grant web, and 2 more":                                                {Tools: []string{"fs.read"}, Grants: slices.Repeat(web, 10)},
	} {
		if got := m.Advice(m.Admit(c, Enforce)); !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func TestReplayUsesTodaysRows(t *testing.T) {
	recorded := Candidate{Tools: []string{"shell.exec", "git.commit"}}
	today := mustLoad(t, Sources{OperatorDir: dirWith(t, map[string]string{"a.yaml": "tools: [{name: git.commit, capabilities: untrusted_input}]"})})
	if !mustLoad(t, Sources{}).Admit(recorded, Enforce).Allowed {
		t.Fatal("refused under the bundled rows")
	}
	if verdict, heldOutOnly := today.Replay(recorded); verdict.Allowed || heldOutOnly || len(verdict.OffendingTools) != 2 {
		t.Errorf("got %+v, %t", verdict, heldOutOnly)
	}
}

func TestAdmitEmission(t *testing.T) {
	m := mustLoad(t, Sources{})
	phases := []mission.Phase{"research", "plan", "implement", "verify"}
	for _, phase := range phases {
		for _, emits := range phases {
			if got := m.AdmitEmission(phase, emits); got.Allowed != (phase == emits) || got.Allowed == (got.FailedCheck == checkEmission) {
				t.Errorf("%s emits %s: got %+v", phase, emits, got)
			}
		}
	}
	if m.AdmitEmission("deploy", "deploy").Allowed {
		t.Error("a phase without a row was admitted")
	}
}
