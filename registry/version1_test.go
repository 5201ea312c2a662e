package registry

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

func read(text string) (*Profiles, error) {
	p := &Profiles{byName: map[string]source{}}
	return p, p.readDir(fstest.MapFS{"p.yaml": {Data: []byte(text)}}, "profiles")
}

func mustRead(t testing.TB, text string) *Profiles {
	t.Helper()
	p, err := read(text)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func entryWithX(value string) string {
	return "grants: [{profile: p, with: {x: " + strconv.Quote(value) + "}}]"
}

// version1 is a profile whose inputs may be anything.
func version1(grants string) string {
	return `with:
  x: {matches: '(?s).*'}
  xs: {matches: '(?s).*', list: true}
  own: {default: 'GET, POST'}
  lock: {lockfile: npm}
default_allow: [op]
operations:
  op: {description: d, effect: write, legs: [], grants: ` + strconv.Quote(grants) + `}`
}

var hostileInputs = []string{
	"a\n- url: https://b.test", "a\r- url: https://b.test", "a\u0085- url: https://b.test", "a\u2028- url: https://b.test", "a\u2029- url: https://b.test",
	"a\n  methods: POST", "a\n  methods: POST\n#", "a\n    b: c", "a\n---\n", "a\n...\n", "a #", "a\t#", "# a", "a\n#",
	"a, b", "a, b: c", "a: b", "? a", "- a", "[a]", "{optional: true}", "a]}, b: {one_of: [c", "a}}, {url: 'https://b.test', params: {a: b",
	"a'", "a', b: 'c", "a' #", "a''b", `a"`, `a", b: "c`, `a" #`, `a\`, `a\x41`, `"a"`, "'a'",
	"&a b", "*a", "!!str a", "! a", "|\n      a", ">", "%a", "@a", "<<", "\ufeffa", "\U000F000A- a", "a%0A-%20url:%20https://b.test",
}

// version1Places each put an input into the rule for the parameter a, and then "-end".
var version1Places = []string{
	"- url: https://a.test\n  params:\n    a: {{.x}}-end",
	"- url: https://a.test\n  params:\n    a: '{{.x}}-end'",
	"- url: https://a.test\n  params:\n    a: \"{{.x}}-end\"",
	"- url: https://a.test\n  params:\n    a: >-\n      {{.x}}-end",
	"- url: https://a.test\n  params:\n    a: {{json (print .x `-end`)}}",
	"- url: https://a.test\n  params:\n    a: {{printf `%q` (print .x `-end`)}}",
	"- url: https://a.test\n  params: {a: {{.x}}-end}",
	"[{url: 'https://a.test', params: {a: {one_of: [{{join .xs `, `}}-end]}}}]",
	"- url: https://a.test\n  params:\n    a:\n      one_of:\n{{range .xs}}      - {{.}}-end{{end}}",
	"{{define `r`}}{one_of: [{{.}}-end]}{{end}}{{$v := index (split (trimPrefix (print `^` .x) `^`) `\\x00`) 0}}- url: https://a.test\n  params: {a: {{template `r` $v}} }",
}

// expectOneValue reports whether the input was accepted.
func expectOneValue(t *testing.T, grants, input string) bool {
	t.Helper()
	quoted := strconv.Quote(input)
	_, compiled, err := mustRead(t, version1(grants)).Compile("m.yaml", []byte("grants: [{profile: p, with: {x: "+quoted+", xs: ["+quoted+"]}}]"), "", nil)
	if err != nil {
		expectFitError(t, err)
		return false
	}
	root, err := yamlfile.ParseCompiled("compiled", compiled)
	if err != nil {
		t.Fatal(err)
	}
	all := itemsOf(itemsOf(root)[0])
	params, _ := all[0].Field("params")
	rules, _ := params.Entries()
	value := textAt(params, "a") + textAt(params, "a", "one_of")
	// Quoting for the Mission file turns a byte that is not UTF-8 into a character.
	want, _ := strconv.Unquote(quoted)
	squeeze := func(text string) string { return strings.Join(strings.Fields(unmask(text)), " ") }
	if len(all) != 1 || len(rules) != 1 || has(all[0], "methods") || (strings.ToValidUTF8(want, "") == want && squeeze(value) != squeeze(want+"-end")) {
		t.Errorf("%q in %q gives\n%s", input, grants, compiled)
	}
	return true
}

func TestAVersion1InputAddsNoStructure(t *testing.T) {
	for _, grants := range version1Places {
		for _, input := range hostileInputs {
			expectOneValue(t, grants, input)
		}
		for _, honest := range []string{"a", "agent/fix-1.2_b@c+d", "two words", "büro", "a:b", "-1"} {
			if !expectOneValue(t, grants, honest) {
				t.Errorf("%q is refused in %q", honest, grants)
			}
		}
	}
}

func TestAVersion1InputIsRefusedWhereItWouldBeSyntax(t *testing.T) {
	for _, c := range []struct{ grants, input string }{
		{"- url: https://a.test/{{.x}}", "a\n- url: https://b.test"},
		{"- url: https://a.test/{{.x}}/only", "** #"},
		{"- url: https://a.test{{urlPath .x}}", "https://a.test/a%0A-%20url:%20https://b.test"},
		{"- url: https://a.test/{{lower .x}}", "a\n  methods: POST"},
		{"- url: https://a.test/{{replace .x `/` `%2F`}}", "a\n  methods: POST"},
		{"- url: https://a.test/{{slice .x 1}}", "ab\n  methods: POST"},
		{"- {url: 'https://a.test', path: '/{{regexp .x}}'}", "a', methods: 'POST"},
		{"- {url: 'https://a.test', basic_user: 'a {{json .x}}'}", "', methods: POST, repository: '"},
		{"- {url: 'https://a.test', methods: [{{.x}}]}", "GET, DELETE"},
		{"- url: https://a.test\n  params:\n    {{.x}}: {a: b}", "<<"},
		{"{{.x}}", "- url: https://b.test"},
	} {
		_, _, err := mustRead(t, version1(c.grants)).Compile("m.yaml", []byte(entryWithX(c.input)), "", nil)
		if err == nil || !strings.Contains(err.Error(), "m.yaml:1: grants[0]: an input would be read as YAML") {
			t.Errorf("%q in %q: got %v", c.input, c.grants, err)
		}
	}
}

func TestVersion1TemplatesKeepTheirFunctions(t *testing.T) {
	for _, c := range []struct{ value, input, want string }{
		{`{{json .x}}`, "a\n\"b\" <c> \\ 'd' #e: [f]\u2028", "a\n\"b\" <c> \\ 'd' #e: [f]\u2028"},
		{`'a {{json .x}}'`, `b"c`, `a "b\"c"`},
		{`'{{replace .x "'" "''"}}'`, "it's", "it's"},
		{`'{{regexp .x}}'`, "a.b+[c]", `a\.b\+\[c\]`},
		{`{{range split .x ", "}}{{.}}+{{end}}`, "a.b, c", "a.b+c+"},
		{`{{if eq .x "b" "a.b"}}same{{end}}{{if ne .x "a.b"}}other{{end}}`, "a.b", "same"},
		{`{{if and (lt .x "a/") (ge .x "a.") (le (len .x) 3) (gt 2 1) (eq true true)}}short{{end}}`, "a.b", "short"},
		{`{{if and (hasPrefix .x "#é") (hasSuffix .x ".")}}{{trimSuffix (trimPrefix .x "#") "."}}{{end}}`, "#é-a.", "é-a"},
		{`{{slice .x 1}}{{slice .x 2 4}}{{index .x 0}}{{len (slice (split .x "-") 1)}}`, "#a-b", "a-b-b351"},
		{`{{index . "x"}}`, "a.b", "a.b"},
		{`{{urlOrigin .x}}{{lower (urlPath .x)}}`, "https://a.test:1/B%2Ec", "https://a.test:1/b.c"},
		{`{{urlquery .x}}`, "a: #b", "a%3A+%23b"},
		{`{{js .x}} {{html .x}}`, "a<b", `a\u003Cb a&lt;b`},
		{`"{{js .x}}"`, `a"b`, `a"b`},
		{`{{$rule := print "{one_of: [" .x "]}"}}{{$rule}}`, "a.b", "a.b"},
		{`{{.x}}`, " a ", "a"},
	} {
		profiles := mustRead(t, version1("- url: https://a.test\n  methods: [{{.own}}]\n  params:\n    a: "+c.value))
		spec, _, err := profiles.Compile("m.yaml", []byte(entryWithX(c.input)), "", nil)
		if err != nil {
			t.Errorf("%s: %v", c.value, err)
			continue
		}
		got, _ := json.Marshal(spec.Grants[0].Params)
		if want, _ := json.Marshal(c.want); !strings.Contains(string(got), string(want)) || len(spec.Grants[0].Methods) != 2 {
			t.Errorf("%s: got %s, want %s", c.value, got, want)
		}
	}
}

func TestAVersion1TemplatesOwnMistakeIsNotBlamedOnAnInput(t *testing.T) {
	_, _, err := mustRead(t, version1("- url: [{{.x}}")).Compile("m.yaml", []byte(entryWithX("a.b")), "", nil)
	if err == nil || !strings.Contains(err.Error(), "p.yaml, operation op:1: not valid YAML") {
		t.Fatal(err)
	}
}
