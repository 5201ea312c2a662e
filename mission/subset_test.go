package mission

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSpecWithin(t *testing.T) {
	parent := mustParse(t, `
expires_in: 2h
budget: {writes: 5, egress_bytes: 1KB}
delegation: {max_depth: 2, max_children: 3}
grants:
- {url: "https://*.a.test/docs/**"}
- {url: "https://a.test/*", credential: key}
- {url: "https://a.test/send", methods: POST, params: {to: {domain: a.test}}, max_calls: 3, approval: always}`)
	const send = "grants: {url: 'https://a.test/send', methods: POST, "
	for child, want := range map[string]string{
		"goal: nothing": "",
		"{expires_in: 2h, budget: {writes: 5}, delegation: {max_children: 3}}": "",
		"grants: {url: 'https://*.b.a.test/docs/*/x'}":                         "",
		"grants: {url: 'https://a.test/x', credential: key}":                   "",
		send + "params: {to: bob@a.test}}":                                     "",
		"expires_in: 121m":                                                     "expires_in",
		"budget: {writes: 6}":                                                  "budget.writes",
		"budget: {egress_bytes: 1KiB}":                                         "budget.egress_bytes",
		"delegation: {max_depth: 2, max_children: 1}":                          "max_depth",
		"delegation: {max_children: 4}":                                        "max_children",
		"grants: {url: 'https://*.test/docs/x'}":                               "no grant of the parent",
		"grants: {url: 'http://b.a.test/docs/x'}":                              "no grant of the parent",
		"grants: {url: 'https://a.test/x/**'}":                                 "no grant of the parent",
		"grants: {url: 'https://a.test/x%2Fy'}":                                "no grant of the parent",
		"grants: {url: 'https://a.test/x', methods: [GET, PUT], params: any}":  "allows PUT",
		"grants: {url: 'https://a.test/x', credential: other}":                 "another credential",
		send + "params: {to: bob@a.test}, max_calls: 4}":                       "higher max_calls",
		send + "params: content}":                                              "looser params",
	} {
		err := mustParse(t, child).Within(parent)
		if want == "" && err != nil || want != "" && (reasonOf(err) != NotStrictSubset || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", child, err, want)
		}
	}
	if plain := mustParse(t, "goal: x"); reasonOf(plain.Within(plain)) != DelegationNotPermitted {
		t.Error("a Mission without delegation had a child")
	}
}

func TestWithinRefusesUnboundedWork(t *testing.T) {
	grants := "grants:\n" + strings.Repeat("- url: https://a.test\n", 1200)
	parent := mustParse(t, "delegation: {}\n"+grants)
	if err := mustParse(t, "grants: {url: 'https://a.test'}").Within(parent); err != nil {
		t.Error(err)
	}
	if err := mustParse(t, grants).Within(parent); err == nil || !strings.Contains(err.Error(), "too large to compare") {
		t.Errorf("got %v", err)
	}
}

func mustParams(t failer, rules string) *Params {
	t.Helper()
	return mustParse(t, withParams(rules)).Grants[0].Params
}

func TestParamsWithin(t *testing.T) {
	for _, c := range []struct {
		child, parent string
		want          bool
	}{
		{"{a: x}", "content", true},
		{"any", "{a: x}", false},
		{"{a: x}", "{a: {one_of: [x, y]}, b: {optional: true}}", true},
		{"{a: x}", "{a: x, b: y}", false},
		{"{a: x, b: y}", "{a: x}", false},
		{"{a: {one_of: x, optional: true}}", "{a: x}", false},
		{"{a: {prefix: xy, max_bytes: 5}}", "{a: {prefix: x, max_bytes: 9}}", true},
		{"{a: {prefix: x}}", "{a: {prefix: x, max_bytes: 9}}", false},
		{"{a: {domain: b.a.test}}", "{a: {domain: a.test}}", true},
		{"{a: {domain: ba.test}}", "{a: {domain: a.test}}", false},
		{"{a: {min: 1, max: 2}}", "{a: {min: 1.0, max: 3}}", true},
		{"{a: {max: 2}}", "{a: {min: 1}}", false},
		{"{a: {matches: 'x+'}}", "{a: {matches: 'x*'}}", false},
		{"{a: {content: true}}", "{a: {closed: true}}", false},
		{"{a: {prefix: x}}", "{a: {inline: true}}", false},
		{"{a: {closed: true}, b: {inline: true}}", "{a: {closed: true}, b: {inline: true}}", true},
		{"{a: 1.10}", "{a: 1.1}", false},
		{"{a: 1}", "{a: {max_bytes: 2}}", false},
		{"{a: {one_of: 1, max_bytes: 2}}", "{a: {max_bytes: 2}}", true},
		{"{a.b: x}", "{a: {optional: true}, a.b: x}", true},
		{"{a.b: x}", "{a: {optional: true, max_bytes: 2}, a.b: x}", false},
		{"{a: {content: true}}", "{a: {content: true}, a.b: {one_of: x, optional: true}}", false},
	} {
		if got := mustParams(t, c.child).within(mustParams(t, c.parent)); got != c.want {
			t.Errorf("%s within %s: got %t", c.child, c.parent, got)
		}
	}
}

var (
	someRules = []string{
		"content: true", "one_of: 1.1", "one_of: 1.10", "one_of: [1, x, true]", "one_of: ['1', 'true']", "one_of: 1", "one_of: x@a.test",
		"max_bytes: 3", "max_bytes: 12", "prefix: x", "prefix: x@", "domain: a.test", "domain: test", "min: 1", "min: 1, max: 1.1", "matches: '[x1]'",
		"excludes: x", "excludes: '1'",
	}
	someScalars = []Value{
		{Kind: Number, Text: "1"}, {Kind: Number, Text: "1.1"}, {Kind: Number, Text: "1.10"}, {Kind: Number, Text: "1.000"},
		{Kind: Text, Text: "1"}, {Kind: Text, Text: "1.1"}, {Kind: Text, Text: "1.10"}, {Kind: Text, Text: "true"}, {Kind: Bool, Text: "true"},
		{Kind: String, Text: "1"}, {Kind: String, Text: "true"}, {Kind: String, Text: "x"}, {Kind: String, Text: "x@a.test"}, {Kind: File},
	}
)

// someRequests puts each scalar in each place that the drawn rules can name.
func someRequests() [][]Param {
	object := func(members ...Param) Value { return Value{Kind: Object, Size: 20, Members: members} }
	list := func(items ...Value) Value { return Value{Kind: List, Items: items} }
	requests := [][]Param{nil, {{"a", list()}}, {{"a", object()}}}
	for _, v := range someScalars {
		v.Size = len(v.Text)
		b, c := Param{"b", v}, Param{"c", v}
		requests = append(requests, []Param{{"a.b", v}}, []Param{{"a", v}, {"a.b", v}})
		for _, a := range []Value{v, list(v, v), object(b), object(c), object(b, c), object(Param{"B", v}), list(object(b), object(c))} {
			requests = append(requests, []Param{{"a", a}})
		}
	}
	return requests
}

func TestWhatAChildsRulesPassItsParentsPass(t *testing.T) {
	requests := someRequests()
	rapid.Check(t, func(t *rapid.T) {
		var childText, parentText string
		for _, name := range []string{"a", "a.b", "a.c"} {
			rule := func() string {
				return name + ": {" + drawFrom(t, someRules...) + drawFrom(t, ", optional: true", "") + "}, "
			}
			own := rule()
			switch drawFrom(t, "neither", "same", "other", "parent only") {
			case "same":
				childText, parentText = childText+own, parentText+own
			case "other":
				childText, parentText = childText+own, parentText+rule()
			case "parent only":
				parentText += own
			}
		}
		child, parent := mustParams(t, "{"+childText+"}"), mustParams(t, "{"+parentText+"}")
		if !child.within(parent) {
			return
		}
		for _, request := range requests {
			if _, err := child.Check(request); err != nil {
				continue
			}
			if _, err := parent.Check(request); err != nil {
				t.Fatalf("{%s} is within {%s}, which refuses %v: %v", childText, parentText, request, err)
			}
		}
	})
}
