package explain_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/authoring/explain"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestExplain(t *testing.T) {
	const file = `
tools: []
accept_trifecta: true
budget: {writes: 5}
grants:
  - {name: pay, url: 'https://a.test/pay', methods: POST, params: {to: {prefix: b}}, credential: key, max_calls: 2}
  - {name: sign, url: 'https://a.test/sign', methods: POST, params: content, permit: presented}
  - {name: db, url: 'tcp://db.test:5432'}
  - {name: near, url: 'http://10.0.0.1'}
  - {name: far, url: 'http://192.168.0.1'}`
	loaded := must(config.Parse("gateway.yaml", []byte("{limits: {body_bytes: 100}, upstream: {allow_private: 10.0.0.0/8}, credentials: {key: {hosts: [a.test], env: UNSET}}}")))
	explainer := must(explain.New(loaded, must(registry.Load(registry.Sources{})), must(mission.Parse("file", []byte(file)))))
	for _, row := range []struct {
		request, header string
		tainted         bool
		want            string
	}{
		{"POST https://a.test/pay?api_key=theirs to=bob", "Authorization", false, `plan:
      drop the headers: Authorization
      drop the parameters: api_key
      charge 1 to max_calls of "pay", which allows 2
      charge 1 to budget.writes, which allows 5
      add the credential "key"
      send POST https://a.test/pay with a body of 6 bytes
      taint the Mission, since what comes back is untrusted
      inspect the response: scrubbing
`},
		{"POST https://a.test/pay to=bob", "", true, "wait for a person's approval"},
		{"POST https://a.test/pay to=eve", "", false, "deny (parameter_violation)"},
		{"POST https://a.test/pay to=" + strings.Repeat("b", 100), "", false, "limits.body_bytes"},
		{"POST https://a.test/pay to=bob", "X-Http-Method-Override", false, "deny (policy_denied)"},
		{"POST https://a.test/sign a=1", "", false, `deny (policy_denied): the grant "sign" needs a permit`},
		{"POST https://a.test/sign a=1", "Mission-Permit", false, "deny (token_invalid)"},
		{"POST https://a.test/pay to=bob", "Host", false, "deny (out_of_authority): the request is for"},
		{"GET tcp://db.test:5432", "", false, "connect to tcp://db.test:5432"},
		{"GET http://10.0.0.1/", "", false, "permit: it is a read"},
		{"GET http://192.168.0.1/", "", false, "deny (resource_policy)"},
	} {
		words := append(strings.Fields(row.request), "")
		r := must(http.NewRequestWithContext(t.Context(), words[0], words[1], strings.NewReader(words[2])))
		if words[2] != "" {
			r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		}
		if row.header != "" {
			r.Header.Set(row.header, "theirs")
		}
		var out strings.Builder
		if must(explainer.Explain(r, explain.History{Tainted: row.tainted})).Print(&out); !strings.Contains(out.String(), row.want) || (row.header != "Host" && strings.Contains(out.String(), "theirs")) {
			t.Errorf("%s: want %q in:\n%s", row.request, row.want, &out)
		}
	}
}

func TestExplainShowsThePlanBehindAnIDThatItCannotConfirm(t *testing.T) {
	loaded, matrix := must(config.Parse("", nil)), must(registry.Load(registry.Sources{}))
	spec, _, err := loaded.Profiles.Compile("file", []byte("grants: [{profile: github, with: {repo: acme/widgets, branch: b}, allow: [edit_pr]}]"), "", matrix)
	explainer := must(explain.New(loaded, matrix, must(spec, err)))
	for body, hasPlan := range map[string]bool{`{"title":"a"}`: true, `{"unknown":"a"}`: false} {
		r := must(http.NewRequestWithContext(t.Context(), http.MethodPatch, "https://api.github.com/repos/acme/widgets/pulls/4", strings.NewReader(body)))
		r.Header.Set("Content-Type", "application/json")
		if got := must(explainer.Explain(r, explain.History{Tainted: true})); got.Decision != "deny" || (got.Plan != nil) != hasPlan || (hasPlan && got.Plan.Needs[0] != "id_lookup") {
			t.Errorf("%s: got %+v", body, got)
		}
	}
}
