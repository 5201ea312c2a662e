package test

import (
	"os"
	"path/filepath"
	"testing"
)

const casesMission = accepted + `grants:
  - {url: "https://docs.test/a/**"}
  - {url: "https://api.test/rooms/*", methods: POST, params: {count: 42, code: "7", deep.on: true}, max_calls: 1}
  - {url: "https://chat.test/notify", methods: POST, credential: chat, params: {group: audit}}
  - {url: "tcp://erp.test:5432"}
  - {profile: slack, with: {channels: C0123456789}}
`

func TestMissionTestJudgesEachCaseOnItsOwn(t *testing.T) {
	w := newWorld(t)
	// A machine in CI has the config, and no home, secret or key.
	w.env = []string{w.env[0], w.env[2], "EGRESS_PEP_CONFIG=gateway.yaml"}
	w.configure("keys_dir", "keys")
	w.configure("ca", "{cert_file: absent.pem, key_file: absent.key}")
	const room = `url: "https://api.test/rooms/1", json: {count: 42, code: "7", deep: {on: true}}`
	w.expect(0, words("mission test", w.write("mission.yaml", casesMission), w.write("cases.yaml", `version: 1
cases:
  - {url: "https://docs.test/a/b", expect: permit}
  - {url: "https://docs.test/a/b", method: delete, expect: deny}
  - {url: "https://docs.test/a/b", headers: {X-HTTP-Method-Override: PUT}, expect: policy_denied}
  - {url: "https://bad.test/", expect: out_of_authority}
  - {`+room+`, tainted: true, expect: approval_required}
  - {`+room+`, expect: permit}
  - {`+room+`, expect: permit}
  - {url: "https://api.test/rooms/1", json: {count: 42, code: 7, deep: {on: true}}, expect: parameter_violation}
  - {url: "https://chat.test/notify", body: group=audit, expect: permit}
  - {url: "tcp://erp.test:5432", expect: permit}
  - {url: "tcp://erp.test:22", expect: out_of_authority}
  - {url: "https://slack.com/api/chat.postMessage", json: {channel: C0123456789, text: hi}, expect: permit}
  - {url: "https://slack.com/api/chat.postMessage", json: {channel: C9999999999, text: hi}, expect: parameter_violation}
`)), "13 passed, 0 failed")
	w.upstream.expect(0)
	equal(t, "lookups", w.upstream.asked(), "")
	for _, name := range []string{"state", "keys"} {
		if _, err := os.Stat(filepath.Join(w.dir, name)); err == nil {
			t.Errorf("%s was created", name)
		}
	}
}

func TestMissionTestReportsFailures(t *testing.T) {
	w := newWorld(t)
	w.write("mission.yaml", casesMission)
	w.write("cases.yaml", `cases:
  - {name: fine, url: "https://docs.test/a", expect: permit}
  - {name: too wide, url: "https://docs.test/a/b", expect: deny}
  - {url: "https://docs.test/b", expect: parameter_violation}
`)
	w.expect(1, words("mission test mission.yaml cases.yaml"), "cases.yaml:3: too wide: expected deny, got permit:",
		"cases.yaml:4: GET docs.test/b: expected parameter_violation, got deny (out_of_authority)", "1 passed, 2 failed")
	report := decode[struct {
		OK    bool
		Cases []struct {
			Line   int
			Passed bool
		}
	}](t, w.expect(1, words("mission test --json mission.yaml cases.yaml")).stdout)
	if report.OK || len(report.Cases) != 3 || !report.Cases[0].Passed || report.Cases[2].Line != 4 {
		t.Errorf("report: %+v", report)
	}

	w.write("mission.yaml", "grants: {url: https://docs.test}")
	w.write("cases.yaml", "cases: {url: https://docs.test, expect: permit}")
	w.expect(1, words("mission test mission.yaml cases.yaml"), "1 passed", "would be refused")
}

func TestMissionTestRefusesBadFiles(t *testing.T) {
	w := newWorld(t)
	w.write("mission.yaml", casesMission)
	for file, problem := range map[string]string{
		"":                                      "there are no cases",
		"cases: []":                             "there are no cases",
		"- url: https://docs.test":              "the list has no key",
		"version: 2":                            "format version 2",
		"cases: {url: 'https://docs.test'}":     "needs url and expect",
		"cases: {url: docs.test, expect: deny}": "write the URL whole",
		"cases: {url: 'https://mission.internal', expect: deny}":    "the gateway itself",
		"cases:\n- url: https://docs.test\n  expect: permitt":       `cases.yaml:3: cases[0].expect`,
		"cases: {url: 'https://docs.test', expects: deny}":          `did you mean "expect"`,
		"cases: {url: 'https://docs.test', body: a, json: {a: b}}":  "both body and json",
		"cases: {url: 'https://docs.test', json: '{}'}":             "expected an object",
		"cases: {url: 'https://docs.test', headers: {'A: b': 'c'}}": "not a header's name",
	} {
		w.write("cases.yaml", file)
		w.expect(2, words("mission test mission.yaml cases.yaml"), problem)
	}
}
