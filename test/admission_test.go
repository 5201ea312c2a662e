package test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const (
	toolsHoldAll  = "tools: [fs.read, web.fetch]\n"
	grantsHoldAll = "grants: [{name: web, url: 'https://docs.test'}]\n"
)

func (w *world) admissions() []record {
	return w.records("an admission", func(r record) bool { return r.Occasion != "" })
}

func TestAdmissionInEachMode(t *testing.T) {
	w := newWorld(t)
	for _, mode := range []string{"enforce", "warn", "off"} {
		w.configure("security", "{lethal_trifecta_enforcement: "+mode+"}")
		for file, advice := range map[string][]string{
			toolsHoldAll + accepted: {"private_data     tool fs.read", "external_comm    tool web.fetch", "does not override"},
			grantsHoldAll:           {"private_data     tool fs.read", "untrusted_input  grant web", "accept_trifecta: true"},
			"tools: [my.plugin]":    {"tool my.plugin (undeclared)"},
		} {
			args, wantType, wantDecision := words("mission create", w.write("mission.yaml", file)), "admission", "permit"
			switch mode {
			case "enforce":
				wantType, wantDecision = "capability_matrix_refusal", "deny"
				w.expect(1, args, append(advice, "capability_matrix_refusal")...)
				w.expect(1, words("mission check mission.yaml"), advice...)
				equal(t, "Missions", strings.TrimSpace(w.cli("mission", "list", "--json")), "[]")
			case "warn":
				w.expect(0, args, append(advice, "warning")...)
			case "off":
				equal(t, "warnings", w.expect(0, args).stderr, "")
			}
			all := w.admissions()
			last := all[len(all)-1]
			equal(t, "record", last.Type+last.Decision+last.Mode, wantType+wantDecision+mode)
		}
	}
	equal(t, "manifests", len(w.admissions()), 9)
}

func TestTheManifestSaysWhatWasHeldOut(t *testing.T) {
	w := newWorld(t)
	m := w.create(accepted + "tools: [adapter.claude, fs.read, ruff]")
	equal(t, "tainted from the start", m.Tainted, true)
	manifest := w.admissions()[0]
	equal(t, "manifest", fmt.Sprint(manifest.Tools, manifest.Evaluated, manifest.HeldOut),
		"[adapter.claude fs.read ruff] [fs.read] [{adapter.claude outer-envelope} {ruff undeclared-tool}]")
	w.expect(0, words("audit capabilities"), "0 violations", "only by held-out tools", m.ID, "mcp.load_skill")
	w.expect(1, words("audit capabilities --strict"))
}

func TestARefusedMissionStartsNoProcess(t *testing.T) {
	w := newWorld(t)
	w.needSandbox()
	w.expect(125, words("run --allow docs.test --mission", w.write("mission.yaml", toolsHoldAll), "--", "touch", "ran"), "capability_matrix_refusal")
	if _, err := os.Stat(filepath.Join(w.dir, "ran")); err == nil {
		t.Error("the command ran")
	}
	w.expect(1, words("audit capabilities"), "1 violation", "refused at the time")
	w.expect(0, words("audit capabilities --admitted"))
}

func TestTodaysRegistryJudgesResumeAndReplay(t *testing.T) {
	w := newWorld(t)
	g, m, _ := w.served(anything + "tools: [fs.read, git.commit]")
	w.expect(0, words("audit capabilities --strict"), "1 manifest replayed")
	w.cli("mission", "suspend", m.ID)

	w.write("templates/capabilities/git.yaml", "tools: [{name: git.commit, capabilities: [untrusted_input, external_comm]}]")
	w.expect(1, words("audit capabilities"), m.ID, "admitted at the time")
	w.expect(1, words("mission resume", m.ID), "capability_matrix_refusal", "tool git.commit")
	denied(t, g.agent(m).get("https://api.test/"), "mission_inactive")
	w.upstream.expect(0)
	equal(t, "occasion", w.admissions()[1].Occasion, "resume")

	// An agent can write these files, so a spoilt one must not block the kill switch.
	w.write("templates/capabilities/git.yaml", "tools: [{name: git.commit}]")
	w.expect(2, words("mission resume", m.ID), "git.yaml:1", "capabilities is missing")
	w.cli("mission", "revoke", m.ID)
}

func TestOnlyTheOperatorTakesALegAway(t *testing.T) {
	w := newWorld(t)
	const harmless = "tools: [{name: fs.read_secret, capabilities: []}, {name: my.linter, capabilities: []}]"
	check := words("registry check --json fs.read_secret web.fetch my.linter")
	w.expect(1, check, `"my.linter"`)

	w.write("templates/capabilities/mine.yaml", harmless)
	w.expect(1, check, `"unknown_tools": []`, "keeps private_data")

	w.write("operator/mine.yml", harmless)
	w.configure("capabilities_dir", "operator")
	w.expect(0, check, `"allowed": true`)
}

func TestRegistryCheckAgreesWithTheReferenceEvaluator(t *testing.T) {
	data := os.Getenv("EGRESS_PEP_TEST_DATA")
	if data == "" {
		t.Skip("EGRESS_PEP_TEST_DATA is not set")
	}
	w := newWorld(t)
	lines, err := os.ReadFile(filepath.Join(data, "capability-chains.jsonl"))
	must(t, err)
	type verdict struct {
		Allowed   bool
		Triggered []string
		Offending []string `json:"offending_tools"`
		Unknown   []string `json:"unknown_tools"`
	}
	for _, mode := range []string{"enforce", "warn", "off"} {
		w.write(mode+".yaml", "security: {lethal_trifecta_enforcement: "+mode+"}")
	}
	for line := range strings.Lines(string(lines)) {
		chain := decode[struct {
			Mode  string
			Tools []string
		}](t, line)
		out := w.try(append(words("registry check --json --config", chain.Mode+".yaml"), chain.Tools...)...)
		want := decode[verdict](t, line)
		equal(t, line, fmt.Sprintf("%#v", decode[verdict](t, out.stdout)), fmt.Sprintf("%#v", want))
		equal(t, "success", out.status == 0, want.Allowed)
	}
}

func TestAPhaseEmitsOnlyItsOwnWork(t *testing.T) {
	w := newWorld(t)
	w.configure("security", "{lethal_trifecta_enforcement: off}")
	_, _, a := w.served(`
phase: implement
grants:
  - {url: "https://api.test/plans", methods: POST, params: content, emits: plan}
  - {url: "https://api.test/patches", methods: POST, params: content, emits: implement}`)
	r := denied(t, a.post("https://api.test/plans", "a=1"), "capability_matrix_refusal")
	w.upstream.expect(0)
	equal(t, "manifest", fmt.Sprint(w.recordOf("capability_matrix_refusal", r).Tools), "[phase_emit:plan]")
	passes(t, a.post("https://api.test/patches", "a=1"))
	w.records("the emission", func(r record) bool { return r.Type == "admission" && r.Occasion == "emit" })
}
