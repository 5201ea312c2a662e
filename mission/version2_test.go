package mission

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestVersion2ChangesOnlyDefaults(t *testing.T) {
	const grants = "grants: {url: 'https://a.test', methods: POST, egress_bytes: 1KB, headers: [X-A, x-b: {prefix: p}], params: {a: {content: true, in: Query}}}"
	old, current := mustParse(t, grants), mustParse(t, grants+"\nversion: 2")
	if old.OnUngranted != "" || current.OnUngranted != Explain || mustParse(t, "{version: 2, on_ungranted: refuse}").OnUngranted != RefuseEarly {
		t.Errorf("on_ungranted is %q and %q", old.OnUngranted, current.OnUngranted)
	}
	// The authority_hash is over this JSON, so it must tell the versions apart.
	const keys = `"params":{"a":{"content":true,"in":"query"}},"max_calls":null,"headers":{"X-A":null,"X-B":{"prefix":"p"}},"egress_bytes":1000`
	for spec, want := range map[*Spec]string{old: keys + "}]", current: keys + `,"version":2}]`} {
		if got, _ := json.Marshal(spec.Grants); !strings.HasSuffix(string(got), want) {
			t.Errorf("got %s, want it to end with %s", got, want)
		}
	}
}

func TestMistakesInHeadersAndPlaces(t *testing.T) {
	for keys, want := range map[string]string{
		"headers: {Host: a.test}":                       "the gateway writes the header Host itself",
		"headers: [X A]":                                "is not a header's name",
		"headers: '*'":                                  "is not a header's name",
		"headers: content":                              "is not a header's name",
		"headers: {X-A: a, x_a: b}":                     "has two rules",
		"headers: {X-A: {content: true, in: body}}":     "do not apply to a header",
		"headers: [any, X-A: a]":                        "the rules would not apply",
		"headers: ":                                     "has no value",
		"params: {a: {content: true, in: path}}":        "query",
		"params: {a: {content: true, in: []}}":          "no value passes",
		"params: {a: {in: body}}":                       "the rule says nothing",
		"params: {a: {absent: true, in: body}}":         "nothing else applies",
		"egress_bytes: much":                            "egress_bytes",
		"url: 'tcp://a.test:1', headers: any, name: db": "does not apply to a tcp:// grant",
	} {
		if !strings.HasPrefix(keys, "url") {
			keys = "url: 'https://a.test', " + keys
		}
		if _, err := Parse("m.yaml", []byte("grants: {"+keys+"}")); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestAChildsHeadersPlacesAndBytes(t *testing.T) {
	parent := mustParse(t, `
version: 2
delegation: {}
grants:
- {url: "https://a.test/a", methods: POST, egress_bytes: 1KB, params: {a: {content: true, in: body}}, headers: [X-Free-*, X-Queue: {prefix: team-}]}
- {url: "https://a.test/b", methods: POST, params: content}`)
	const a, b = "url: 'https://a.test/a', params: {a: x}, ", "url: 'https://a.test/b', params: content, "
	for keys, want := range map[string]string{
		a: "",
		a + "egress_bytes: 1KB, headers: [X-Free-One, Accept, X-Queue: team-a]": "",
		a + "egress_bytes: 1KiB":        "higher egress_bytes",
		a + "headers: any":              "looser headers",
		a + "headers: [X-Queue]":        "looser headers",
		a + "headers: [X-*]":            "looser headers",
		a + "headers: {X-Queue: other}": "looser headers",
		b + "headers: [X-Other]":        "looser headers",
		"url: 'https://a.test/a', params: {a: {one_of: x, in: query}}": "looser params",
	} {
		err := mustParse(t, "grants: {methods: POST, "+keys+"}").Within(parent)
		if want == "" && err != nil || want != "" && (reasonOf(err) != NotStrictSubset || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", keys, err, want)
		}
	}
}

func TestLockedBytes(t *testing.T) {
	for pattern, want := range map[string]int{
		`/(pad)/-/(pad-1\.0)\.tgz`:           len("pad" + "pad-1.0"),
		`/(?P<folded>pad)/-/pad-(1\.0)\.tgz`: len("1.0"),
		`/((p)ad)(x)?/.*`:                    len("pad"),
	} {
		spec, err := ParseCompiled("m.yaml", []byte("grants: {profile: p}"), []byte("[[{url: 'https://a.test', locked: [], path: '"+pattern+"'}]]"))
		target, _ := ParseURL("https://a.test/%70ad/-/pad-1.0.tgz")
		if err != nil || spec.Grants[0].Operation.LockedBytes(target) != want {
			t.Errorf("%s: want %d (%v)", pattern, want, err)
		}
	}
}
