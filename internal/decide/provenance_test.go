package decide_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect/capture"
)

// sources has a trusted grant, an untrusted one and an untrusted one with trusted ids, which all fill one name.
const sources = `version: 2
grants: [{name: book, url: 'https://a.test/book', legs: [], capture: {v: email}}, {name: inbox, url: 'https://a.test/inbox', capture: {v: from}},
  {name: ids, url: 'https://a.test/ids', capture: {v: {path: id, trusted: true}}}, `

func writeWith(rest string) string { return sources + "{methods: POST, " + rest + "}]" }

// sight gives the facts each "GRANT=VALUE". With a final "!", the agent has sent it first.
func sight(missions *decide.Missions, facts *decide.Facts, sightings string) {
	for sighting := range strings.FieldsSeq(sightings) {
		grant, value, _ := strings.Cut(sighting, "=")
		value, planted := strings.CutSuffix(value, "!")
		for _, c := range missions.StoredCaptures("v") {
			if digest := capture.Digest("m0", "v", value); c.Grant.Name == grant {
				facts.Captured[digest] = append(facts.Captured[digest], decide.Sighting{Source: c.Source, Planted: planted})
			}
		}
	}
}

func TestCapturedValues(t *testing.T) {
	to, segment := writeWith("url: 'https://a.test/p', params: {to: {from: v}}"), writeWith("url: 'https://a.test/{v}/p', params: {}")
	const violation = "parameter_violation params.to"
	for _, row := range []struct {
		name, file, sightings, request, want string
	}{
		{"nothing captured", to, "", toBob, violation},
		{"trusted by its legs", to, "book=bob", toBob, "write"},
		{"trusted by the approver", to, "ids=bob", toBob, "write"},
		{"from a stranger", to, "inbox=bob", toBob, "ask"},
		{"from both", to, "inbox=bob book=bob", toBob, "write"},
		{"planted", to, "book=bob!", toBob, "ask"},
		{"an id that was echoed", to, "ids=bob!", toBob, "ask"},
		{"planted in one source only", to, "book=bob! ids=bob", toBob, "write"},
		{"another case", to, "book=Bob", toBob, violation},
		{"each element", to, "book=bob", `POST https://a.test/p {"to":["bob",["eve"]]}`, violation},
		{"the worst element", to, "book=bob inbox=eve", `POST https://a.test/p {"to":["bob","eve"]}`, "ask"},
		{"a number", to, "book=7", `POST https://a.test/p {"to":[7,"7",7.0]}`, "write"},
		{"a version is no number", to, "book=1.10", `POST https://a.test/p {"to":1.10}`, violation},
		{"an exponent", to, "book=1e3", `POST https://a.test/p {"to":1e3}`, violation},
		{"a boolean", to, "book=true", `POST https://a.test/p {"to":true}`, violation},
		{"an object", to, "book=bob", `POST https://a.test/p {"to":{"$ne":"bob"}}`, violation},
		{"nested", writeWith("url: 'https://a.test/p', params: {to.id: {from: v}}"), "book=1", `POST https://a.test/p {"to":[{"id":1},{"id":2}]}`, violation + ".id"},
		{"with another rule", writeWith("url: 'https://a.test/p', params: {to: {from: v, prefix: a}}"), "book=bob", toBob, violation},
		{"content", writeWith("url: 'https://a.test/p', params: {to: {from: v, content: true}}"), "inbox=bob", toBob, "write"},
		{"the next grant that ties", strings.TrimSuffix(to, "]") + ", {url: 'https://a.test/p', methods: POST, params: {to: {max_bytes: 9}}}]", "", toBob, "ask"},
		{"on_taint", "on_taint: deny\n" + to, "inbox=bob", toBob, "policy_denied on_taint"},
		{"approval: tainted", with(to, "approval: tainted"), "book=bob", toBob, "ask"},

		{"segment", segment, "book=7", "POST https://a.test/7/p", "write"},
		{"escaped segment", segment, "book=a@b", "POST https://a.test/a%40b/p", "write"},
		{"segment from a stranger", segment, "inbox=7", "POST https://a.test/7/p", "ask"},
		{"other segment", segment, "book=7", "POST https://a.test/8/p", "parameter_violation url"},
		{"a segment that some servers cut", segment, "book=7;8", "POST https://a.test/7;8/p", "parameter_violation url"},
		{"a segment that some servers split", writeWith("url: 'https://a.test/{v}/**', params: {}"), "book=7/8", "POST https://a.test/7%2F8/p", "parameter_violation url"},
		{"after an escaped slash", writeWith("url: 'https://a.test/a%2Fb/{v}', params: {}"), "book=7", "POST https://a.test/a%2Fb/7", "write"},
		{"beside a wildcard", writeWith("url: 'https://a.test/*/{v}', params: {}"), "book=7", "POST https://a.test/x/7", "ask"},

		{"header", writeWith("url: 'https://a.test/p', params: content, headers: {X-Key: {from: v}}"), "book=7", toBob + "\nX-Key: 7", "write"},
		{"header from a stranger", writeWith("url: 'https://a.test/p', params: content, headers: {X-Key: {from: v}}"), "inbox=7", toBob + "\nX-Key: 7", "ask"},
		{"header in another spelling", writeWith("url: 'https://a.test/p', params: content, headers: {X-Key: {from: v}}"), "book=7", toBob + "\nX-Key: 7\nX_key: 8", "parameter_violation headers.X_key"},
	} {
		t.Run(row.name, func(t *testing.T) {
			missions, facts := chain(row.file), newFacts()
			facts.Family.TaintedBy, facts.Captured = "a page", map[string][]decide.Sighting{}
			sight(missions, facts, row.sightings)
			if got := outcome(decide.Evaluate(missions, facts, request(row.request))); got != row.want {
				t.Errorf("got %q, want %q", got, row.want)
			}
		})
	}
}

func TestOnlyTheRootAndTheCeilingCapture(t *testing.T) {
	const child = "grants: [{url: 'https://a.test/book', capture: {v: name}}]"
	file, facts := writeWith("url: 'https://a.test/p', params: {to: {from: v}}"), newFacts()
	missions := chain(file, child)
	if plan := must(decide.Evaluate(missions, facts, request("GET https://a.test/book"))); len(plan.Captures) != 1 || plan.Captures[0].Path != "email" {
		t.Errorf("a child's read captures %+v", plan.Captures)
	}

	missions, facts.Ceiling, facts.Captured = chain(file), parse(file), map[string][]decide.Sighting{}
	sight(missions, facts, "book=bob")
	if got := outcome(decide.Evaluate(missions, facts, request(toBob))); got != "parameter_violation ceiling" {
		t.Errorf("with the Mission's own capture alone: %s", got)
	}
	sight(missions.Ceiling(facts), facts, "book=bob")
	if got, read := outcome(decide.Evaluate(missions, facts, request(toBob))), must(decide.Evaluate(missions, facts, request("GET https://a.test/book"))); got != "write" || len(read.Captures) != 2 {
		t.Errorf("with both: %s, and a read captures %+v", got, read.Captures)
	}
}

func TestWhatATaintedAgentChoseIsNoted(t *testing.T) {
	const relies = "url: 'https://a.test/p', params: {to: {from: v}}}, {methods: POST, "
	eve, unread := capture.SentDigest("m0", "eve"), capture.SentUnread("m0", "a.test")
	for _, row := range []struct {
		grant, request, digest string
		noted                  bool
	}{
		{"url: 'https://a.test/q', params: content", `POST https://a.test/q {"a":[{"b":"eve"}]}`, eve, true},
		{"url: 'https://a.test/q', params: content", `POST https://a.test/q {"shared":{"eve":"rw"}}`, eve, true},
		{"url: 'https://a.test/q', params: content", `POST https://a.test/q {"a":"eve","a":"x"}`, eve, true},
		{"url: 'https://a.test/q', params: content", `POST https://a.test/q {"@odata.type":"x"}`, unread, false},
		{"url: 'https://a.test/q', params: content", `POST https://a.test/q {"a":"eve",}`, unread, true},
		{"url: 'https://a.test/q', params: content", "POST https://a.test/q?a=e=ve", eve, true},
		{"url: 'https://b.test/q', params: any}, {url: 'https://b.test'", "GET https://b.test/?page=2", capture.SentDigest("m0", "2"), false},
		{"url: 'https://a.test/q', params: {}", "GET https://a.test/ids?id=2", capture.SentDigest("m0", "2"), true},
		{"url: 'https://a.test/q', params: content, headers: any", "POST https://a.test/q\nX-Name: eve", eve, true},
		{"url: 'https://a.test/*', params: {}", "POST https://a.test/%65ve", eve, true},
		{"url: 'https://a.test/q', params: {}", "GET https://a.test/book?x=%&y=1;q=%65ve", eve, true},
		{"url: 'https://b.test/q', params: {a.b: {content: true}}", `POST https://b.test/q {"a":{"b":"eve"}}`, eve, true},
		{"url: 'https://a.test/eve', params: {eve: eve}", "POST https://a.test/eve eve=eve", eve, false},
	} {
		missions, facts := chain(writeWith(relies+row.grant)), newFacts()
		if before := must(decide.Evaluate(missions, facts, request(row.request))); len(before.Sent) > 0 {
			t.Errorf("%s: noted before taint", row.request)
		}
		tainted(facts)
		if got := slices.Contains(must(decide.Evaluate(missions, facts, request(row.request))).Sent, row.digest); got != row.noted {
			t.Errorf("%s: noted is %t", row.request, got)
		}
	}
}

func TestCapturesAndTaintAreNeverAssumed(t *testing.T) {
	file := writeWith("url: 'https://a.test/p', params: {to: {from: v}}")
	for file, text := range map[string]string{file: toBob, "\n" + file: "GET https://a.test/book?q=eve", with(notify, "approval: tainted"): toBob} {
		facts := newFacts()
		facts.Complete = false
		if got := outcome(decide.Evaluate(chain(file), facts, request(text))); got != "missing" {
			t.Errorf("%s: %s", text, got)
		}
	}
}
