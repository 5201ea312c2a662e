package mission_test

import (
	"errors"
	"fmt"
	"net/textproto"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	jsonType      = "application/json"
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data; boundary=BB"
)

type request struct{ query, contentType, body string }

func inJSON(body string) request { return request{"", jsonType, body} }

// asText sends one value in each of the encodings that have no types.
func asText(value string) []request {
	pair := "v=" + url.QueryEscape(value)
	part := "--BB\r\nContent-Disposition: form-data; name=\"v\"\r\n\r\n" + value + "\r\n--BB--\r\n"
	return []request{{pair, "", ""}, {"", formType, pair}, {"", multipartType, part}}
}

func rulesOf(t testing.TB, rules string) *mission.Params {
	t.Helper()
	spec, err := mission.Parse("m.yaml", []byte("grants: {url: 'https://a.test', params: "+rules+"}"))
	if err != nil {
		t.Fatal(err)
	}
	return spec.Grants[0].Params
}

func (r request) parse(t testing.TB) []mission.Param {
	t.Helper()
	given, err := params.Parse(r.query, textproto.MIMEHeader{"Content-Type": {r.contentType}}, []byte(r.body))
	if err != nil {
		t.Fatalf("%q: %v", r, err)
	}
	return given
}

func expect(t *testing.T, rules string, want bool, requests ...request) {
	t.Helper()
	for _, r := range requests {
		_, err := rulesOf(t, rules).Check(r.parse(t))
		if refusal, refused := errors.AsType[*mission.Refusal](err); refused == want || (refused && refusal.Reason != mission.ParameterViolation) {
			t.Errorf("%s against %q: got %v, want passing %t", rules, r, err, want)
		}
	}
}

func TestTextRulesInEveryEncoding(t *testing.T) {
	for _, c := range []struct {
		rule    string
		yes, no []string
	}{
		{"audit", []string{"audit"}, []string{"Audit", "audit ", "audit,x", ""}},
		{"{one_of: [a, 'b c']}", []string{"a", "b c"}, []string{"b", "b+c"}},
		{"{prefix: agent/}", []string{"agent/", "agent/x"}, []string{"agent", " agent/x"}},
		{"{matches: 'a|b+'}", []string{"a", "bb"}, []string{"ab", "xa", "a\n", ""}},
		{"{matches: '(?m)^a$'}", []string{"a"}, []string{"a\nb"}},
		{"{excludes: 'a|b+c'}", []string{"", "b\nc"}, []string{"a", "x\nbbc\ny"}},
		{"{max_bytes: 2}", []string{"", "é"}, []string{"éa"}},
		{"{content: true}", []string{"", "any thing"}, nil},
		{"{prefix: a, max_bytes: 2}", []string{"ab"}, []string{"abc", "b"}},
		{"{domain: ours.test}",
			[]string{"a.b+c@ours.test", "a@MAIL.ours.test", "ours.test.", "https://x.ours.test:8443/a?b=c#d"},
			[]string{
				"a@yours.test", "a@ours.test.evil", "a@evil.test,b@ours.test", "a@evil.test@ours.test", "a%evil.test@ours.test",
				"A <a@ours.test>", "a@ours.test\n", "https://ours.test@evil.test/", `https://evil.test\.ours.test/`, "https://evil.test/ours.test",
				"https://ours.test/a,https://evil.test", "https://ours.test/a@evil.test", "ourſ.test", "ｏurs.test", "ftp://ours.test", "",
			}},
	} {
		for want, values := range map[bool][]string{true: c.yes, false: c.no} {
			for _, value := range values {
				expect(t, "{v: "+c.rule+"}", want, append(asText(value), inJSON(`{"v":`+strconv.Quote(value)+`}`))...)
			}
		}
	}
}

func TestScalarsAreNeverRetyped(t *testing.T) {
	for _, c := range []struct{ rule, textYes, textNo, jsonYes, jsonNo string }{
		{"0123", "0123", "123 83", `"0123"`, `123 83`},
		{"no", "no", "false No", `"no"`, `false`},
		{"1.10", "1.10", "1.1", `1.10`, `1.1 "1.10"`},
		{"1e3", "1e3", "1000", `"1e3"`, `1000 1e3`},
		{"0x10", "0x10", "16", `"0x10"`, `16`},
		{"1_000", "1_000", "1000", `"1_000"`, `1000`},
		{"12:30", "12:30", "750", `"12:30"`, `750`},
		{"2026-01-02", "2026-01-02", "2026-01-02T00:00:00Z", `"2026-01-02"`, `"2026-01-02T00:00:00Z"`},
		{"500", "500", "500.0 0500", `500 500.0`, `"500" 5e2 50 5000`},
		{"'500'", "500", "500.0", `"500"`, `500`},
		{"9007199254740993", "9007199254740993", "9007199254740992", `9007199254740993`, `9007199254740992`},
		{"true", "true", "True 1", `true`, `"true" 1`},
		{"null", "null", "~", `null`, `"null" ""`},
		{"{min: -1, max: 0.3}", "-1 0.30 0", "0.30000000000000001 -1.1 00 1e-1 NaN +0 .1", `0.3 3e-1 -0`, `"0" 1e999 1e9999 null true {}`},
		{"{prefix: '1'}", "12", "21", `"12"`, `12 {"1":1}`},
	} {
		for want, values := range map[bool][2]string{true: {c.textYes, c.jsonYes}, false: {c.textNo, c.jsonNo}} {
			for _, value := range strings.Fields(values[0]) {
				expect(t, "{v: "+c.rule+"}", want, asText(value)...)
			}
			for _, value := range strings.Fields(values[1]) {
				expect(t, "{v: "+c.rule+"}", want, inJSON(`{"v":`+value+`}`))
			}
		}
	}
}

func TestJSONShapes(t *testing.T) {
	for _, c := range []struct{ rules, yes, no string }{
		{"{}", `{}`, `{"a":1}`},
		{"{a: 1}", `{"a":[1,1]} {"a":[[1]]}`, `{} {"a":[]} {"a":[1,[]]} {"a":[1,2]} {"a":null} {"a":{}} {"a":1,"b":1} {"a":1,"A":2}`},
		{"{a: {one_of: 1, optional: true}}", `{} {"a":[]} {"a":1}`, `{"a":2} {"a":null} {"A":1}`},
		{"{a.b: 1}", `{"a":{"b":1}} {"a":[{"b":1},{"b":[1]}]}`, `{"a":1} {"a":{}} {"a":[]} {"a":[{"b":1},{}]} {"a":{"b":1,"c":1}} {"b":1}`},
		{"{a.b.c: 1}", `{"a":[{"b":[{"c":1}]}]}`, `{"a":[{"b":[{"c":1}]},{"b":[]}]} {"a":{"b":[{"c":1},{}]}}`},
		{"{a: {max_bytes: 7}}", `{"a":{"b":1}}`, `{"a":{"b":12}}`},
		{"{a: {content: true}, a.task.id: 1}", `{"a":{"task":{"id":1,"x":2},"y":{"id":2}}}`,
			`{"a":{"task":{"id":2}}} {"a":{"task":{"id":1,"ID":2}}} {"a":{"task":{"id":1,"ıd":2}}} {"a":{"task":{"id":1},"taſ\u212a":{"id":2}}}`},
	} {
		for want, bodies := range map[bool]string{true: c.yes, false: c.no} {
			for _, body := range strings.Fields(bodies) {
				expect(t, c.rules, want, inJSON(body))
			}
		}
	}
}

func TestRuleHoldsInEachPlace(t *testing.T) {
	file := request{"", multipartType, "--BB\r\nContent-Disposition: form-data; name=v; filename=a\r\n\r\nok\r\n--BB--"}
	expect(t, "{v: ok}", true, request{"v=ok&v=ok", jsonType, `{"v":"ok"}`})
	expect(t, "{v: ok}", false, file, request{query: "v=ok&v=no"}, request{query: "v=ok&v[]=no"}, request{query: "v=ok&V=no"},
		request{"v=no", jsonType, `{"v":"ok"}`}, request{"v=ok", formType, "%76=no"})
	expect(t, "{v: {max_bytes: 2}}", true, file)
	expect(t, "{v: {max_bytes: 1}}", false, file)
}

func TestCheckReportsWhatCouldPickARecipient(t *testing.T) {
	rules := rulesOf(t, "{group: a, text: {content: true}, to: {domain: a.test}}")
	unnamed, err := rules.Check(inJSON(`{"group":"a","text":"hi","to":["x@a.test","y@a.test"]}`).parse(t))
	if err != nil || len(unnamed) != 2 || unnamed[0].Name != "to" || unnamed[1].Value.Text != "y@a.test" {
		t.Errorf("got %v, %v", unnamed, err)
	}
	_, err = rules.Check(inJSON(`{"group":"secret"}`).parse(t))
	if refusal, ok := errors.AsType[*mission.Refusal](err); !ok || refusal.Constraint != "params.group" || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %#v", err)
	}
}

// BenchmarkCheckAtTheLimits holds the most rules against the longest list.
func BenchmarkCheckAtTheLimits(b *testing.B) {
	var rules, values strings.Builder
	for i := range 998 {
		fmt.Fprintf(&rules, "a.p%d: {optional: true}, ", i)
	}
	for i := range 50_000 {
		fmt.Fprintf(&values, "v%d, ", i)
	}
	limits := rulesOf(b, "{a: {content: true}, "+rules.String()+"a.v: {one_of: ["+values.String()+"]}}")
	given := inJSON(`{"a":[` + strings.Repeat(`{"v":"v49999","x":1},`, 80_000) + `{"v":"v0"}]}`).parse(b)
	for b.Loop() {
		if _, err := limits.Check(given); err != nil {
			b.Fatal(err)
		}
	}
}
