package permits_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

func TestMain(m *testing.M) {
	// Set before parsing, so that the command line can still choose another seed.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func openPoint(t *testing.T) (*permits.Authority, *permits.Point) {
	t.Helper()
	matrix, err := registry.Load(registry.Sources{})
	must(t, err)
	authority, err := permits.Open(t.Context(), permits.Options{StateDir: t.TempDir(), KeysDir: t.TempDir(), Matrix: matrix})
	must(t, err)
	point, err := authority.Lease(t.Context(), permits.PointOptions{ParsedBodyBytes: 1 << 20})
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(point.Close(), authority.Close())) })
	return authority, point
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func formAction(t rapid.TB, method, target, body string) permits.Action {
	url, err := mission.ParseURL(target)
	must(t, err)
	return permits.Action{
		Method: method, URL: url, Header: map[string][]string{"Content-Type": {"application/x-www-form-urlencoded"}},
		Body: permits.Body{Data: strings.NewReader(body), Size: int64(len(body)), SHA256: sha256.Sum256([]byte(body))},
	}
}

// decide returns the permit of a request that passes with nobody asked, or else nil.
func decide(t rapid.TB, point *permits.Point, token string, action permits.Action) *permits.Permit {
	e := point.Evaluate(action.Method)
	_, err := e.Identify(permits.Claim{Token: token}, action.URL)
	if err == nil {
		_, err = e.Cover(action.Method)
	}
	var ruling permits.Ruling
	if err == nil {
		ruling, err = e.Rehearse(context.Background(), action)
	}
	if _, refused := errors.AsType[*mission.Refusal](err); refused || ruling.Approval != "" {
		return nil
	}
	must(t, err)
	permit, err := e.Decide(context.Background(), action, "")
	if _, refused := errors.AsType[*mission.Refusal](err); !refused {
		must(t, err)
	}
	return permit
}

// grant is a grant's keys, which are drawn from so few choices that grants overlap.
type grant [8]string

var grantChoices = [len(grant{})][]string{
	{"url: 'https://a.test", "url: 'https://x.a.test", "url: 'https://*.a.test"},
	{"/**'", "/p'", "/p/*'", "/p/**'", "/p/q'"},
	{"methods: [GET, POST]", "methods: GET", "methods: POST"},
	{
		"params: any", "params: content", "params: {to: {prefix: b, optional: true}}", "params: {to: bob}",
		"params: {to: {one_of: [bob, eve]}}", "params: {to: {content: true, optional: true}}",
	},
	{"", "", "legs: []", "legs: [external_comm]", "legs: [private_data]"},
	{"", "", "credential: one", "credential: two"},
	{"", "", "", "approval: always", "permit: presented"},
	{"", "", "", "max_calls: 0", "emits: plan"},
}

// drawGrant changes some of a model's keys, or draws them all for the zero model.
func drawGrant(t *rapid.T, model grant) grant {
	fresh := model == grant{}
	for key, choices := range grantChoices {
		if fresh || rapid.IntRange(0, 3).Draw(t, "change") == 3 {
			model[key] = rapid.SampledFrom(choices).Draw(t, "key")
		}
	}
	return model
}

func missionFile(t *rapid.T, depth int, grants []grant) []byte {
	file := fmt.Sprintf("accept_trifecta: true\ndelegation: {max_depth: %d}\n%s\ngrants:\n", depth,
		rapid.SampledFrom([]string{"", "", "tools: []", "on_taint: deny", "phase: verify", "budget: {writes: 0}"}).Draw(t, "setting"))
	for _, g := range grants {
		file += "  - " + g[0] + strings.Join(g[1:], "\n    ") + "\n"
	}
	return []byte(file)
}

func everyRequest(t rapid.TB) (actions []permits.Action) {
	for _, host := range []string{"a.test", "x.a.test", "y.a.test"} {
		for _, path := range []string{"/", "/p", "/p/q", "/p/r", "/p/q%2Fr"} {
			target := "https://" + host + path
			actions = append(actions, formAction(t, "GET", target, ""), formAction(t, "GET", target+"?to=bob", ""))
			for _, body := range []string{"to=bob", "to=bea", "to=eve", "cc=eve"} {
				actions = append(actions, formAction(t, "POST", target, body))
			}
		}
	}
	return actions
}

func TestNoChildIsPermittedWhatItsParentIsNot(t *testing.T) {
	authority, point := openPoint(t)
	ctx, requests := t.Context(), everyRequest(t)
	var admitted, permitted int
	rapid.Check(t, func(t *rapid.T) {
		grants := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) grant { return drawGrant(t, grant{}) }), 1, 4).Draw(t, "grants")
		root, err := authority.Create(ctx, permits.Proposal{File: missionFile(t, 2, grants)})
		must(t, err)
		family := []permits.Created{root}
		for try := 0; try < 6 && len(family) < 3; try++ {
			childGrants := []grant{drawGrant(t, rapid.SampledFrom(grants).Draw(t, "model"))}
			if rapid.Bool().Draw(t, "two grants") {
				childGrants = append(childGrants, drawGrant(t, rapid.SampledFrom(grants).Draw(t, "model")))
			}
			child, err := authority.Create(ctx, permits.Proposal{File: missionFile(t, 2-len(family), childGrants), Parent: family[len(family)-1].ID})
			if _, refused := errors.AsType[*mission.Refusal](err); !refused {
				must(t, err)
				family, grants, admitted = append(family, child), childGrants, admitted+1
			}
		}
		if youngest := family[len(family)-1].ID; rapid.IntRange(0, 3).Draw(t, "taint") < 3 {
			_, taintErr := authority.Taint(ctx, youngest, "a test")
			_, trustErr := authority.Trust(ctx, youngest, "to", rapid.SampledFrom([]string{"nobody", "bea"}).Draw(t, "trusted"), "a test")
			must(t, errors.Join(taintErr, trustErr))
		}

		for i, child := range family[1:] {
			for _, request := range requests {
				childs := decide(t, point, child.Token, request)
				if childs == nil {
					continue
				}
				permitted++
				parents := decide(t, point, family[i].Token, request)
				if parents == nil || (childs.Credential != "" && childs.Credential != parents.Credential) || childs.ExactHost != parents.ExactHost {
					t.Fatalf("%s %s: the child has %+v, and its parent %+v", request.Method, request.URL, childs, parents)
				}
			}
		}
	})
	// Under -short, rapid draws a fifth as many cases.
	if !testing.Short() && (admitted < 50 || permitted < 100) {
		t.Errorf("only %d children and %d permits were drawn, which shows too little", admitted, permitted)
	}
}

func TestAnInlinePermitIsSpentOnceAndOnItsOwnRequest(t *testing.T) {
	authority, point := openPoint(t)
	m, err := authority.Create(t.Context(), permits.Proposal{File: []byte("tools: []\ngrants: {url: 'https://a.test', methods: POST, params: any}")})
	must(t, err)
	request := formAction(t, "POST", "https://a.test/", "a=1")
	expect := func(err error, reason mission.Reason) {
		t.Helper()
		if refusal, ok := errors.AsType[*mission.Refusal](err); !ok || refusal.Reason != reason {
			t.Errorf("got %v, want %s", err, reason)
		}
	}

	permit := decide(t, point, m.Token, request)
	must(t, permit.Spend(t.Context()))
	expect(permit.Spend(t.Context()), mission.PermitConsumed)

	permit = decide(t, point, m.Token, request)
	permit.Action = formAction(t, "POST", "https://a.test/", "a=2")
	expect(permit.Spend(t.Context()), mission.ParameterViolation)

	permit = decide(t, point, m.Token, request)
	_, suspendErr := authority.Suspend(t.Context(), m.ID, "a test")
	_, resumeErr := authority.Resume(t.Context(), m.ID, "a test")
	must(t, errors.Join(suspendErr, resumeErr))
	expect(permit.Spend(t.Context()), mission.MissionInactive)
}
