package registry

import (
	"fmt"
	"strings"
	"testing"
)

// version2 is a profile with one operation. Its inputs are on line 2, the extra key on line 3, and its grants on line 10.
func version2(inputs, extra, grants string) string {
	return "version: 2\nwith: {" + inputs + "}\n" + extra + `
default_allow: [op]
operations:
  op:
    description: d
    effect: read
    legs: []
    grants: [` + grants + "]"
}

func TestVersion2Constructs(t *testing.T) {
	const anything, url = "x: {matches: '(?s).*'}", "url: 'https://a.test'"
	for _, c := range []struct{ inputs, extra, grants, with, want string }{
		{anything, "", `{url: 'https://a.test/${x}/b'}`, `x: "a/b?c#d e"`, `{url: 'https://a.test/a%2Fb%3Fc%23d%20e/b'}`},
		{"x: {type: path}", "", `{url: 'https://a.test/${x}/${x.segment}'}`, "x: a/b", `{url: 'https://a.test/a/b/a%2Fb'}`},
		{"x: {}", "", `{url: 'https://${x}.a.test'}`, "x: b-1", `{url: 'https://b-1.a.test'}`},
		{"x: {type: host}", "", `{url: 'https://${x}/a'}`, "x: 'b.test:81'", `{url: 'https://b.test:81/a'}`},
		{"x: {type: url}", "", `{url: '${x}/c', path: '${x.path}/c'}, {url: '${x.origin}/d'}, {url: '${x.exact}'}, {url: '${x.parent}/e'}`, "x: 'https://b.test/a.b/'",
			`{url: 'https://b.test/a.b/c', path: '/a\.b/c'}, {url: 'https://b.test/d'}, {url: 'https://b.test/a.b/'}, {url: 'https://b.test/e'}`},
		{"x: {matches: '(?P<a>.+):(?P<b>.+)'}", "", `{url: 'https://a.test/${x.b}/${x.a}'}`, "x: 'c:d'", `{url: 'https://a.test/d/c'}`},
		{"x: {list: true}", "", "{" + url + `, path: '/${x}', params: {a: {one_of: [z, '${x}']}}}`, "x: [a.b, 1]", "{" + url + `, path: '/(?:a\.b|1)', params: {a: {one_of: [z, a.b, '1']}}}`},
		{"n: {type: number}, b: {type: boolean}, x: {}", "", "{" + url + `, params: {n: '${n}', b: '${b}', x: '${x}', s: '${n}0', m: 2, z: null}}`, "n: 1.10, b: false, x: 'null'",
			"{" + url + `, params: {n: 1.10, b: false, x: 'null', s: '1.100', m: 2, z: null}}`},
		{anything, "", "{" + url + `, params: {a: '${x}', b: '$${x}', $c: $}}`, "x: '${x}'", "{" + url + `, params: {a: '$${x}', b: '$${x}', $c: $}}`},
		{anything, "", "{" + url + `, params: {a: '${x}'}}`, `x: "a\n- url: {b: [c]} #"`, "{" + url + `, params: {a: "a\n- url: {b: [c]} #"}}`},
		{anything, "", "{" + url + `, answer: {body: '{"a": "${x}"}'}}`, `x: '", "b": "'`, "{" + url + `, answer: {body: '{"a": "\", \"b\": \""}'}}`},
		{"x: {}, b: {type: boolean}", "", "{" + url + `, methods: {if: x, then: PUT}}, {if: b, then: {url: 'https://b.test'}, else: {url: 'https://c.test'}}`, "b: false",
			"{" + url + "}, {url: 'https://c.test'}"},
		{"x: {}, y: {list: true}", "", `{if: {x: a, y: [c, d]}, then: {url: 'https://1.test'}}, {if: {x: a, y: d}, then: {url: 'https://2.test'}},
      {if: {any: [x: b, y: {matches: c.*}]}, then: {url: 'https://3.test'}}, {if: {not: [x: b, y]}, then: {url: 'https://4.test'}}`, "x: a, y: [b, c]",
			"{url: 'https://1.test'}, {url: 'https://3.test'}"},
		{"x: {list: true}", "", `{for: {a: [1, 2], b: '${x}'}, do: {url: 'https://a.test/${a}/${b}'}}`, "x: [c, d]",
			"{url: 'https://a.test/1/c'}, {url: 'https://a.test/1/d'}, {url: 'https://a.test/2/c'}, {url: 'https://a.test/2/d'}"},
		{"", "shared: [&r {a: merged, b: merged}]", "{" + url + `, params: {a: own, 'if': c, <<: [*r, {for: {k: [b, d]}, do: {'${k}': repeated}}]}}`, "",
			"{" + url + `, params: {a: own, 'if': c, b: merged, d: repeated}}`},
		{"x: {}", `define: {d: '[a-z]${x}', n: 5}`, "{" + url + `, path: '/${d}', params: {a: '${d}', n: '${n}'}}`, "x: a.b", "{" + url + `, path: '/[a-z]a\.b', params: {a: '[a-z]a.b', n: 5}}`},
	} {
		got, _, err := mustRead(t, version2(c.inputs, c.extra, c.grants)).Compile("m.yaml", []byte("grants: [{profile: p, with: {"+c.with+"}}]"), "", nil)
		want, _, wantErr := mustRead(t, version2("", "", c.want)).Compile("m.yaml", []byte("grants: [{profile: p}]"), "", nil)
		if err != nil || wantErr != nil {
			t.Errorf("%s: %v, %v", c.grants, err, wantErr)
		} else if canonical(t, got) != canonical(t, want) {
			t.Errorf("%s: %s", c.grants, firstDifference(canonical(t, want), canonical(t, got)))
		}
	}
}

func TestVersion2RefusesAnInputThatDoesNotFitItsPlace(t *testing.T) {
	const anything = "x: {matches: '(?s).*'}"
	for _, c := range []struct{ inputs, grants, with, want string }{
		{anything, `{url: 'https://a.test/${x}'}`, "x: '**'", "m.yaml:1: grants[0]: profiles/p.yaml:10: operations.op.grants[0].url: an input in a URL's path"},
		{anything, `{url: 'https://${x}.a.test'}`, "x: b.test/", "would change the URL's host"},
		{anything, `{url: 'https://a.test', follow: '${x}'}`, "x: '*.b.test'", "would change the URL's host"},
		{"x: {type: url}", `{url: '${x}/a'}`, "x: 'https://u:secret@a.test'", "must be a plain url"},
		{"x: {type: url}", `{url: '${x}/a'}`, "x: 'https://*.test'", "must be a plain url"},
		{"x: {type: host}", `{url: 'https://${x}/a'}`, "x: a.test/b", "must be a plain host"},
		{"x: {type: number, matches: '.+'}", `{url: 'https://a.test', params: {a: '${x}'}}`, "x: 'null'", "must be a plain number"},
		{anything, `{url: 'https://a.test', answer: {body: '{"a": ${x}}'}}`, `x: '1, "b": 2'`, "would be read as syntax"},
		{anything, `{url: 'https://a.test/${x}'}`, "", "with.x is missing"},
		{anything, `{url: 'https://a.test', params: {a: '${x}'}}`, "", "with.x is missing"},
		{"x: {list: true}", `{url: 'https://a.test', path: '/${x}.*'}`, "", "with.x is missing"},
		{"x: {list: true}", `{url: 'https://a.test', params: {a: {one_of: '${x}'}}}`, "", "one_of is empty"},
		{"", `{for: {k: a}, do: {url: 'https://a.test', params: {a: b, '${k}': c}}}`, "", `the key "a" is set twice`},
	} {
		_, _, err := mustRead(t, version2(c.inputs, "", c.grants)).Compile("m.yaml", []byte("grants: [{profile: p, with: {"+c.with+"}}]"), "", nil)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s with %s: got %v, want %q", c.grants, c.with, err, c.want)
		}
	}
}

func TestVersion2MistakesAreFoundAtLoad(t *testing.T) {
	const url = "url: 'https://a.test'"
	// No Mission need reach the grant for its mistake to be found.
	unreached := func(keys string) string {
		return version2("name: {}, names: {list: true}", "", "{if: {all: [name, names]}, then: {"+keys+"}}")
	}
	plain := version2("", "", "{"+url+"}")
	for text, want := range map[string]string{
		unreached(`url: 'https://a.test/${nane}'`):                     `p.yaml:10: operations.op.grants[0].then.url: there is no input or definition "nane"; did you mean "name"?`,
		unreached(`url: 'https://a.test/${name'`):                      "a reference is incomplete",
		unreached(`url: 'https://a.test/${name.path}'`):                `name has no part "path"`,
		unreached(`url: 'https://a.test/${names}'`):                    "a list cannot be part of this text",
		unreached(`url: 'https://a.test/{{.name}}'`):                   "Go template",
		unreached("urls: a"):                                           `unknown key; did you mean "url"?`,
		unreached(url + ", legs: []"):                                  "legs: unknown key",
		unreached(url + ", path: '(${name}'"):                          "path: not a pattern",
		unreached(url + ", params: {a: {optinal: true}}"):              `did you mean "optional"?`,
		unreached(url + ", wire: {ids: {a: [{querry: b}]}}"):           `did you mean "query"?`,
		unreached(url + ", params: {'${name}': a}"):                    "a key cannot come from an input",
		unreached(url + ", params: '${name}'"):                         "an input cannot set this",
		unreached(url + ", credential: '${name}'"):                     "an input cannot set this",
		unreached(url + ", <<: '${name}'"):                             "expected keys with values",
		unreached(url + ", methods: {a: b}"):                           "expected a single value",
		unreached(url + ", params: {if: name}"):                        "if and then go together",
		unreached(url + ", if: name"):                                  "put what depends on it under then",
		unreached(url + ", methods: {for: {m: [a]}}"):                  "for and do go together",
		unreached(url + ", methods: {for: {m: [a]}, do: GET}"):         "nothing uses m",
		unreached(url + ", methods: {for: {name: [a]}, do: GET}"):      "the name name is taken",
		unreached(url + ", methods: {if: {name: 'a b'}, then: GET}"):   `name is never "a b"`,
		unreached(url + ", methods: {if: {operation: po}, then: GET}"): `operation is never "po"`,
		unreached(url + ", methods: {if: {}, then: GET}"):              "the condition is empty",
		unreached(url + ", params: {a: &b c}"):                         "nothing uses &b",
		version2("x: {}", "", "{"+url+"}"):                             "p.yaml:2: with.x: nothing uses x",
		version2("x: {type: uri}", "", ""):                             `did you mean "url"?`,
		version2("x: {type: host, default: a/b}", "", ""):              "must be a plain host",
		version2("x: {lockfile: npm, type: url}", "", ""):              "a lockfile has no type",
		version2("", "define: {a: b}", "{"+url+"}"):                    "p.yaml:3: define.a: nothing uses a",
		version2("", "define: {a: '${a}'}", ""):                        `there is no input or definition "a"`,
		version2("", "shared: [{a: b}]", ""):                           "nothing can use this",
		version2("", "refuse: [{if: allowed}]", ""):                    "give it if, problem and remedy",
		version2("", "", "'- url: https://a.test'"):                    "grants is a YAML list",
		plain + "\n    needs: x":                                       `there is no input "x"`,
		plain + "\n    with_any: po":                                   `there is no operation "po"`,
		strings.Replace(plain, "[op]", "[other]", 1):                   `there is no operation "other"`,
		strings.Replace(plain, "version: 2", "version: 3", 1):          "format version 3 is unknown",
		strings.Replace(plain, "version: 2", "version: 1", 1):          "version: 2",
		strings.Replace(plain, "description: d", "description: ", 1):   "the operation is incomplete",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q, for\n%s", err, want, text)
		} else {
			expectFitError(t, err)
		}
	}
}

func TestVersion2BoundsWhatMultiplies(t *testing.T) {
	doubling, loops, uses := "define: {d0: ''", "", ""
	for i := range 60 {
		doubling += fmt.Sprintf(", d%d: '${d%d}${d%[2]d}'", i+1, i)
		loops, uses = loops+fmt.Sprintf("v%d: [a, b], ", i), uses+fmt.Sprintf("${v%d}", i)
	}
	for _, text := range []string{
		version2("", doubling+"}", "{url: 'https://a.test/a${d60}'}"),
		version2("", "", "{for: {"+loops+"}, do: {url: 'https://a.test/"+uses+"'}}"),
		version2("", "", "{for: {"+loops+"}, do: {if: has_params, then: {url: 'https://a.test/"+uses+"'}}}"),
	} {
		if _, _, err := mustRead(t, text).Compile("m.yaml", []byte("grants: [{profile: p}]"), "", nil); err == nil || !strings.Contains(err.Error(), "more than 8 MiB") {
			t.Errorf("got %v", err)
		}
	}
}

// BenchmarkAStart is what run does for a coding Mission.
func BenchmarkAStart(b *testing.B) {
	const file = `grants: [{profile: anthropic}, {profile: npm, with: {registry: 'https://a.test'}},
  {profile: github, with: {repo: a/b, branch: c, issue: 1}, allow: [clone, read_issues, read_prs, push, create_pr, comment]}]`
	for name, file := range map[string]string{"coding": file, "no profile": "grants: []"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				profiles, err := readBundled()
				if err == nil {
					_, _, err = profiles.Compile("m.yaml", []byte(file), "", nil)
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
