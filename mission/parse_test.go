package mission

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

const sample = `goal: Tell the café
expires_in: 90m
tools: [fs.read]
budget: {writes: 20, egress_bytes: 5MB}
grants:
  - name: notify
    url: https://chat.example.com/api/notify
    methods: [POST]
    credential: chat
    params:
      group: audit
      text: {content: true, max_bytes: 4000}
    max_calls: 3
`

func meaning(t *testing.T, text string) string {
	t.Helper()
	spec := mustParse(t, text)
	encoded, err := json.Marshal(spec)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(spec.Lifetime(), " ", string(encoded))
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestParseReadsEveryValue(t *testing.T) {
	want := `1h30m0s {"goal":"Tell the café","tools":["fs.read"],"accept_trifecta":false,"on_violation":"deny","on_taint":"ask",` +
		`"budget":{"writes":20,"egress_bytes":5000000,"names":128,"name_bytes":4096},` +
		`"grants":[{"name":"notify","url":"https://chat.example.com/api/notify","methods":["POST"],` +
		`"legs":["external_comm","private_data","untrusted_input"],"credential":"chat",` +
		`"params":{"group":{"one_of":["audit"]},"text":{"max_bytes":4000,"content":true}},"max_calls":3}]}`
	if got := meaning(t, sample); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestSpellingsMeanTheSame(t *testing.T) {
	respell := func(from, to string) string { return strings.ReplaceAll(sample, from, to) }
	for name, text := range map[string]string{
		"BOM":               "\ufeff" + sample,
		"CRLF":              respell("\n", "\r\n"),
		"UTF-16LE":          inUTF16(respell("\n", "\r\n"), binary.LittleEndian),
		"UTF-16BE":          inUTF16(sample, binary.BigEndian),
		"document markers":  "---\n" + sample + "---\n",
		"version":           "version: 1\n" + sample,
		"lower-case method": respell("POST", "post"),
		"repeated method":   respell("POST", "POST, post"),
		"upper-case host":   respell("https://chat.example.com", "HTTPS://Chat.EXAMPLE.com.:443"),
		"single method":     respell("[POST]", "POST"),
		"single tool":       respell("[fs.read]", "fs.read"),
		"single one_of":     respell("group: audit", "group: {one_of: audit}"),
		"hours":             respell("90m", "1.5h"),
		"quoted count":      respell("max_calls: 3", `max_calls: "3"`),
		"merge key":         respell("    credential: chat", "    <<: {credential: chat, max_calls: 9}"),
	} {
		if got, want := meaning(t, text), meaning(t, sample); got != want {
			t.Errorf("%s:\ngot  %s\nwant %s", name, got, want)
		}
	}
}

func TestDefaults(t *testing.T) {
	spec := mustParse(t, "grants: [{url: 'https://a.test'}, {url: 'https://b.test', legs: []}]")
	first := spec.Grants[0]
	if spec.Lifetime() != time.Hour || spec.Tools != nil || spec.Delegation != (Delegation{}) || spec.Budget.Writes != Unlimited {
		t.Errorf("Mission: %+v", spec)
	}
	if first.Name != "grant-1" || !slices.Equal(first.Methods, []string{"GET", "HEAD"}) ||
		first.Legs != UntrustedInput|ExternalComm || first.Params.Ruled() || spec.Grants[1].Legs != 0 {
		t.Errorf("grants: %+v, %+v", first, spec.Grants[1])
	}
	spec = mustParse(t, "{expires_in: 1d, tools: []}")
	if spec.Lifetime() != 24*time.Hour || spec.Tools == nil || spec.Reaches("a.test", 0) {
		t.Errorf("Mission without grants: %+v", spec)
	}
}

func TestErrorsNameFileLineKeyAndRemedy(t *testing.T) {
	for _, c := range []struct {
		from, to    string
		line        int
		key, remedy string
	}{
		{sample, "# nothing", 1, "", "goal and grants"},
		{"goal:", "gaol:", 1, "gaol", `"goal"`},
		{"goal:", "version: 3\ngoal:", 1, "version", "upgrade"},
		{"goal:", "on_taint: revoke\ngoal:", 1, "on_taint", "ask, deny"},
		{"goal:", "accept_trifecta:\ngoal:", 1, "accept_trifecta", "give it one"},
		{"goal:", "delegation: {max_depth: 9}\ngoal:", 1, "delegation", "max_depth to 8"},
		{"90m", "90", 2, "expires_in", "with a unit"},
		{"90m", "0s", 2, "expires_in", "from 1s"},
		{"[fs.read]", "fs.read, web.fetch", 3, "tools", "write a list"},
		{"writes: 20", "writes: 020", 4, "budget.writes", "leading zeros"},
		{"writes: 20", "writes: -1", 4, "budget.writes", "sign"},
		{"    url: https://chat.example.com/api/notify\n", "", 6, "grants[0]", "url:"},
		{"chat.example.com", "*", 6, "grants[0]", "remove credential"},
		{"https://", "", 7, "grants[0].url", "https://"},
		{"/notify", "/notify?a=1", 7, "grants[0].url", "under params"},
		{"[POST]", "[]", 6, "grants[0]", "list a method"},
		{"[POST]", "[PSOT]", 8, "grants[0].methods[0]", `"POST"`},
		{"[POST]", "[TRACE]", 8, "grants[0].methods[0]", "use one of"},
		{"[POST]", "GET, POST", 8, "grants[0].methods", "write a list"},
		{"credential: chat", "legs: [private-data]", 9, "grants[0].legs[0]", `"private_data"`},
		{"credential: chat", "name: again", 9, "grants[0].name", "keep one"},
		{"group: audit", "group: #audit", 11, "grants[0].params.group", "starts with #"},
		{"group: audit", "group: True", 11, "grants[0].params.group", "quote it"},
		{"group: audit", "group: ~", 11, "grants[0].params.group", "quote it"},
		{"group: audit", "group: !!int 7", 11, "grants[0].params.group", "remove it"},
		{"group: audit", "group: [a, b]", 11, "grants[0].params.group", "one_of"},
		{"group: audit", "group: {}", 11, "grants[0].params.group", "give a value"},
		{"group: audit", "group: {one_of: []}", 11, "grants[0].params.group", "list a value"},
		{"group: audit", "group: {min: 2, max: 1}", 11, "grants[0].params.group", "swap"},
		{"group: audit", "group: {max: 1e3}", 11, "grants[0].params.group.max", "500"},
		{"group: audit", "group: {prefix: ''}", 11, "grants[0].params.group.prefix", "give one"},
		{"group: audit", "group: {domain: '*.a.test'}", 11, "grants[0].params.group.domain", "subdomains"},
		{"group: audit", "group: {matches: 'a)|(b'}", 11, "grants[0].params.group.matches", "RE2"},
		{"group: audit", `group: {matches: '\Qa'}`, 11, "grants[0].params.group.matches", "RE2"},
		{"group: audit", "group: {excludes: 'a)|(b'}", 11, "grants[0].params.group.excludes", "RE2"},
		{"group: audit", "a..b: x", 11, "grants[0].params.a..b", "parent.name"},
		{"    max_calls: 3", "  - {url: 'https://a.test', methods: PUT}", 13, "grants[1]", "params: content"},
		{"    max_calls: 3", "  - {url: 'https://a.test', name: notify}", 13, "grants[1]", "rename"},
		{"    max_calls: 3", "  - https://a.test", 13, "grants[1]", "- url:"},
	} {
		_, err := Parse("m.yaml", []byte(strings.Replace(sample, c.from, c.to, 1)))
		got, ok := errors.AsType[*yamlfile.Error](err)
		if !ok || got.File != "m.yaml" || got.Line != c.line || got.Key != c.key || !strings.Contains(got.Remedy, c.remedy) {
			t.Errorf("%q: got %v; want line %d, key %q, remedy with %q", c.to, err, c.line, c.key, c.remedy)
		}
	}
}

func TestPatternsShareOneAllowance(t *testing.T) {
	rules := func(count int, pattern func(int) string) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, "p%d: {matches: '%s'}, ", i, pattern(i))
		}
		return withParams("{" + text.String() + "}")
	}
	mustParse(t, rules(1000, func(int) string { return `[\pL ]{1,200}` }))
	mustParse(t, rules(500, func(i int) string { return fmt.Sprintf("INV-%d-[0-9]{6}", i) }))
	for _, pattern := range []string{strings.Repeat(`\pL{1000}`, 100), "(?i)" + strings.Repeat(`[B-\x{1E942}]`, 100)} {
		_, err := Parse("m.yaml", []byte(rules(1, func(int) string { return pattern })))
		if err == nil || !strings.Contains(err.Error(), "too large together") {
			t.Errorf("%.20s: got %v", pattern, err)
		}
	}
}

func TestRulesAreBoundedAcrossGrants(t *testing.T) {
	var rules strings.Builder
	for i := range maxRules {
		fmt.Fprintf(&rules, "p%d: 1, ", i)
	}
	text := "grants:\n- &g {url: 'https://a.test', params: {" + rules.String() + "}}\n" + strings.Repeat("- *g\n", maxTotalRules/maxRules)
	if _, err := Parse("m.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), "more than 50000 parameters") {
		t.Errorf("got %v", err)
	}
}

func TestNumbersThatAFloatWouldRespellStayDistinctInJSON(t *testing.T) {
	got := meaning(t, withParams("{id: {one_of: [42, 0.5, 1.10, 9007199254740993]}}"))
	if want := `[42,0.5,{"number":"1.10"},{"number":"9007199254740993"}]`; !strings.Contains(got, want) {
		t.Errorf("got %s, want %s in it", got, want)
	}
}

func TestDescribe(t *testing.T) {
	spec := mustParse(t, withParams(`{to: 'a" or "b', n: {min: 1, max: 5, optional: true}, text: {content: true, max_bytes: 1}}`))
	want := []string{
		"grant-1: POST https://a.test/x",
		`to must be "a\" or \"b"`,
		"n must be at least 1, must be at most 5, optional",
		"text is content that picks no recipient, up to 1 byte",
		"no other parameters",
		"has no bound of its own on the bytes that it sends",
		"legs: external_comm, untrusted_input",
	}
	if got := spec.Grants[0].Describe(); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	f.Add(withParams(`{a.b: {one_of: [1.10, "x", null]}, c: {matches: 'a+', domain: a.test}, d: {min: -1}}`))
	f.Add("delegation: {max_depth: 1}\ngrants:\n- &g {url: 'http://*.a.test/*/b'}\n- {<<: *g, legs: []}")
	f.Fuzz(func(t *testing.T, text string) {
		spec, err := Parse("m.yaml", []byte(text))
		if err != nil {
			if got, ok := errors.AsType[*yamlfile.Error](err); !ok || got.Remedy == "" || strings.ContainsAny(err.Error(), "\x1b\r\n") {
				t.Fatalf("unfit error %q", err)
			}
			return
		}
		if _, err := json.Marshal(spec); err != nil {
			t.Fatal(err)
		}
		for _, grant := range spec.Grants {
			if lines := strings.Join(grant.Describe(), " "); strings.ContainsAny(lines, "\x1b\r\n\u202e") {
				t.Fatalf("unfit description %q", lines)
			}
		}
	})
}
