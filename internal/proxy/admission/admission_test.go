package admission

import (
	"errors"
	"strings"
	"testing"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const credentials = "credentials: {docs: {hosts: [docs.test], env: DOCS_KEY}}\n"

func open(t *testing.T, path, content string) (*config.Config, *registry.Matrix, *permits.Authority) {
	loaded, err := config.Parse(path, []byte(content))
	must(t, err)
	matrix, err := loaded.Matrix(zap.NewNop())
	must(t, err)
	authority, err := permits.Open(t.Context(), loaded.AuthorityOptions(t.TempDir(), matrix, zap.NewNop()))
	must(t, err)
	t.Cleanup(func() { must(t, authority.Close()) })
	return loaded, matrix, authority
}

func TestEveryEntryPointGivesTheSameAnswer(t *testing.T) {
	const trifecta, unknown = "grants: [{url: 'https://docs.test'}]", "accept_trifecta: true\ngrants: [{url: 'https://docs.test', credential: absent}]"
	for _, c := range []struct {
		name, config, file string
		lenient            bool
		want               string
	}{
		{name: "no grants", file: "tools: []"},
		{name: "a known credential", config: credentials, file: "accept_trifecta: true\ngrants: [{url: 'https://docs.test', credential: docs}]"},
		{name: "a mistyped key", file: "grnats: []", want: "m.yaml:1"},
		{name: "an unknown profile", file: "grants: [{profile: absent}]", want: "m.yaml:1"},
		{name: "an unknown credential", file: unknown, want: "no credential"},
		{name: "an unknown credential beside a gateway", file: unknown, lenient: true},
		{name: "a credential that the given config lacks", config: credentials, file: unknown, lenient: true, want: "no credential"},
		{name: "a credential for another host", config: credentials, file: "accept_trifecta: true\ngrants: [{url: 'https://other.test', credential: docs}]", want: "m.yaml:2"},
		{name: "the trifecta", file: trifecta, want: "capability_matrix_refusal"},
		{name: "the trifecta, accepted", file: "accept_trifecta: true\n" + trifecta},
		{name: "the trifecta under warn", config: "security: {lethal_trifecta_enforcement: warn}", file: trifecta},
		{name: "the credential comes first", file: "grants: [{url: 'https://docs.test', credential: absent}]", want: "no credential"},
	} {
		t.Run(c.name, func(t *testing.T) {
			loaded, matrix, authority := open(t, map[bool]string{true: "gateway.yaml"}[c.config != ""], c.config)
			policy, warnings := Policy{Config: loaded}, 0
			if c.lenient {
				policy.OnUnknownCredentials = func() { warnings++ }
			}
			old, err := policy.Create(t.Context(), authority, permits.Proposal{File: []byte("tools: []"), Approver: "alice"})
			must(t, err)
			proposal, answers := permits.Proposal{FileName: "m.yaml", File: []byte(c.file), Approver: "alice"}, map[string]error{}
			checked, err := policy.Check(proposal, matrix)
			if answers["check"] = err; err == nil {
				answers["check"] = checked.Refusal()
				_, answers["check, then create"] = checked.Create(t.Context(), authority)
			}
			_, answers["create"] = policy.Create(t.Context(), authority, proposal)
			_, answers["replace"] = policy.Replace(t.Context(), authority, old.ID, proposal)
			for entry, err := range answers {
				if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
					t.Errorf("%s: got %v, want %q", entry, err, c.want)
				}
			}
			missions, err := authority.Missions(t.Context())
			if must(t, err); (len(missions) == 1) != (c.want != "") || (warnings == 3) != (c.lenient && c.want == "") {
				t.Errorf("there are %d Missions, after %d warnings", len(missions), warnings)
			}
		})
	}
}

// uncounted is the Meter that marks a proposal as an agent's.
type uncounted struct{ permits.Meter }

func (uncounted) Logged(int) {}

func TestAnAgentLearnsNothingOfTheConfigsCredentials(t *testing.T) {
	loaded, _, authority := open(t, "gateway.yaml", credentials)
	policy := Policy{Config: loaded}
	parent, err := policy.Create(t.Context(), authority, permits.Proposal{Approver: "alice", File: []byte("accept_trifecta: true\ndelegation: {max_depth: 1, max_children: 1}\ngrants: [{url: 'https://docs.test'}]")})
	must(t, err)
	_, err = policy.Create(t.Context(), authority, permits.Proposal{
		Parent: parent.ID, Meter: uncounted{}, Approver: "the agent", File: []byte("grants: [{url: 'https://docs.test', credential: doc}]"),
	})
	if refusal, ok := errors.AsType[*mission.Refusal](err); !ok || refusal.Reason != mission.NotStrictSubset || strings.Contains(err.Error(), "gateway.yaml") {
		t.Errorf("got %v", err)
	}
}
