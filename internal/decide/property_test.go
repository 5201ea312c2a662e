package decide_test

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/egress-pep/egress-pep/internal/decide"
)

// grantChoices are so few that grants overlap.
var grantChoices = [][]string{
	{"url: 'https://a.test", "url: 'https://x.a.test", "url: 'https://*.a.test"},
	{"/**'", "/**'", "/p'", "/p/*'", "/p/q'"},
	{", methods: [GET, POST]", ", methods: [GET, POST]", ", methods: GET", ", methods: POST"},
	{", params: any", ", params: content", ", params: {to: {prefix: b, optional: true}}", ", params: {to: bob}", ", params: {to: {content: true, optional: true}}"},
	{"", "", ", legs: []", ", legs: [external_comm]"},
	{"", "", ", credential: one", ", credential: two"},
	{"", "", "", "", ", approval: always", ", permit: presented"},
	{"", "", "", "", ", max_calls: 0", ", max_calls: 1"},
}

var files = rapid.Custom(func(t *rapid.T) string {
	file := rapid.SampledFrom([]string{"", "", "on_taint: deny", "budget: {writes: 0}", "budget: {egress_bytes: 6}"}).Draw(t, "setting") + "\ngrants:"
	for range rapid.IntRange(1, 4).Draw(t, "grants") {
		file += "\n- {"
		for _, choices := range grantChoices {
			file += rapid.SampledFrom(choices).Draw(t, "key")
		}
		file += "}"
	}
	return file
})

func everyRequest() (texts []string) {
	for _, host := range []string{"a.test", "x.a.test"} {
		for _, path := range []string{"/p", "/p/q", "/p/q%2Fr"} {
			for _, rest := range []string{"GET %s", "GET %s?to=bob&token=theirs", "POST %s to=bob", "POST %s to=bea", "POST %s cc=eve"} {
				texts = append(texts, fmt.Sprintf(rest, "https://"+host+path)+"\nAuthorization: theirs")
			}
		}
	}
	return texts
}

func drawFacts(t *rapid.T) *decide.Facts {
	facts := newFacts()
	if rapid.Bool().Draw(t, "tainted") {
		vouch(rapid.SampledFrom([]string{"none", decide.ValueDigest("m0", "to", "bea"), decide.HostDigest("m0", "x.a.test")}).Draw(t, "vouched"))(facts)
	}
	return facts
}

// freedom ranks outcomes: a refusal, a question, or a send.
func freedom(plan *decide.Plan, err error) int {
	return map[string]int{"ask": 1, "read": 2, "write": 2}[outcome(plan, err)]
}

// forEachRequest fails unless check found enough cases that it is about. Under -short, rapid draws few.
func forEachRequest(t *testing.T, check func(t *rapid.T, root, child string, facts *decide.Facts, text string) (applies bool)) {
	applied := 0
	rapid.Check(t, func(t *rapid.T) {
		root, child, facts := files.Draw(t, "root"), files.Draw(t, "child"), drawFacts(t)
		for _, text := range everyRequest() {
			if check(t, root, child, facts, text) {
				applied++
			}
		}
	})
	if applied < 100 && !testing.Short() {
		t.Errorf("only %d cases were drawn, which shows too little", applied)
	}
}

// This holds even for a child that admission would refuse as wider than its parent.
func TestAChildNeverGetsMoreThanItsParent(t *testing.T) {
	forEachRequest(t, func(t *rapid.T, root, child string, facts *decide.Facts, text string) bool {
		parents, parentErr := decide.Evaluate(chain(root), facts, request(text))
		for _, missions := range []*decide.Missions{chain(root, child), chain(root, root)} {
			childs, childErr := decide.Evaluate(missions, facts, request(text))
			if freedom(childs, childErr) > freedom(parents, parentErr) {
				t.Fatalf("%s: the child has %s, and its parent %s", text, outcome(childs, childErr), outcome(parents, parentErr))
			}
			if childs != nil && (childs.ExactHost != parents.ExactHost || childs.Digest != parents.Digest || (childs.Credential != "" && childs.Credential != parents.Credential)) {
				t.Fatalf("%s: the child has %+v, and its parent %+v", text, childs, parents)
			}
		}
		return parents != nil
	})
}

func TestTaintNeverWidens(t *testing.T) {
	forEachRequest(t, func(t *rapid.T, root, _ string, facts *decide.Facts, text string) bool {
		before, after := freedom(decide.Evaluate(chain(root), newFacts(), request(text))), freedom(decide.Evaluate(chain(root), facts, request(text)))
		if after > before {
			t.Fatalf("%s gains by taint", text)
		}
		return before > 0
	})
}

func TestEvaluateChangesNothingAndRepeatsItself(t *testing.T) {
	forEachRequest(t, func(t *rapid.T, root, _ string, facts *decide.Facts, text string) bool {
		missions, sent, factsBefore := chain(root), request(text), fmt.Sprint(*facts, *facts.Usage)
		first, firstErr := decide.Evaluate(missions, facts, sent)
		second, secondErr := decide.Evaluate(missions, facts, sent)
		if !reflect.DeepEqual(first, second) || !reflect.DeepEqual(firstErr, secondErr) || !reflect.DeepEqual(sent, request(text)) || factsBefore != fmt.Sprint(*facts, *facts.Usage) {
			t.Fatalf("%s: %+v, %v, and then %+v, %v", text, first, firstErr, second, secondErr)
		}
		if first != nil && first.Credential != "" && (first.Request.Header["Authorization"] != nil || strings.Contains(first.Request.URL.Query, "theirs")) {
			t.Fatalf("%s keeps the agent's credential", text)
		}
		return first != nil
	})
}

// Live traffic starts with few facts and gets those that are missing, while explain has them all.
func TestFactsGivenOnRequestLeadToTheSameDecision(t *testing.T) {
	forEachRequest(t, func(t *rapid.T, root, _ string, all *decide.Facts, text string) bool {
		few := newFacts()
		few.Complete, few.Vouched = false, map[string]bool{}
		plan, err := decide.Evaluate(chain(root), few, request(text))
		for outcome(plan, err) == "missing" {
			missing, _ := errors.AsType[*decide.Missing](err)
			if missing.Family {
				few.Family, few.FamilyFresh = all.Family, true
			}
			for _, digest := range missing.Vouched {
				few.Vouched[digest] = all.Vouched[digest]
			}
			plan, err = decide.Evaluate(chain(root), few, request(text))
		}
		if got, want := outcome(plan, err), outcome(decide.Evaluate(chain(root), all, request(text))); got != want {
			t.Fatalf("%s: got %s, want %s", text, got, want)
		}
		return few.FamilyFresh
	})
}

func TestMatchRefusesOnlyWhatEvaluateRefuses(t *testing.T) {
	forEachRequest(t, func(t *rapid.T, root, child string, facts *decide.Facts, text string) bool {
		missions, sent := chain(root, child), request(text)
		_, early := decide.Match(missions, facts, sent.Method, sent.URL)
		if _, err := decide.Evaluate(missions, facts, sent); early != nil && !reflect.DeepEqual(early, err) {
			t.Fatalf("%s: Match gives %v, and Evaluate %v", text, early, err)
		}
		return early != nil
	})
}
