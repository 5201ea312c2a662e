package mission

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func mustPattern(t failer, text string) Pattern {
	t.Helper()
	p, err := ParsePattern(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return p
}

func TestPatternCovers(t *testing.T) {
	for _, c := range []struct{ pattern, yes, no string }{
		{"https://a.test", "https://A.test.:443 https://a.test/x/y?z", "http://a.test http://a.test:443 https://a.test:9999 https://b.a.test"},
		{"https://a.test/", "https://a.test", "https://a.test/x"},
		{"https://*.a.test", "https://b.a.test https://c.b.a.test", "https://a.test https://ba.test https://b.a.test.evil"},
		{"https://*", "https://b.test/x", "http://b.test https://b.test:8443"},
		{"https://bücher.test", "https://xn--bcher-kva.test", "https://bucher.test"},
		{"https://a.test/x", "/x /%78 /x?y", "/X /x/ /xy /x/y /x;y //x"},
		{"https://a.test/x/**", "/x /x/ /x/y/z /x/y%2Fz /x/y;z /x//y", "/ /xy /x%2Fy /x;y/z"},
		{"https://a.test/x/*/z", "/x/y/z /x/y;v=1/z", `/x/z /x//z /x/y/y/z /x/y%2Fy/z /x/y%252Fy/z /x/y\y/z /x/;y/z`},
		{"https://a.test/@s%2Fname", "/@s%2fname /%40s%2Fname", "/@s/name"},
	} {
		for want, urls := range map[bool]string{true: c.yes, false: c.no} {
			for _, text := range strings.Fields(urls) {
				if text[0] == '/' {
					text = "https://a.test" + text
				}
				if covers(mustPattern(t, c.pattern), mustURL(t, text)) != want {
					t.Errorf("%s covers %s: want %t", c.pattern, text, want)
				}
			}
		}
	}
}

func TestMalformedPatterns(t *testing.T) {
	for _, text := range []string{
		"a.test", "wss://a.test", "https://mission.internal", "https://a.test:*", "https://u@a.test", "https://a.test/x*",
		"https://a.test/**/x", "https://a.test/**/**", "https://a.test/%2A", "https://a.test/%252A", "https://a.test/../**", "https://a.test/#x",
		"https://a.test/\x00x",
	} {
		if got, err := ParsePattern(text); err == nil {
			t.Errorf("%s was read as %s", text, got)
		}
	}
}

func TestWhichGrantWins(t *testing.T) {
	spec := mustParse(t, `grants:
- {name: any,     url: "https://*"}
- {name: short,   url: "https://*.test/x/y/z"}
- {name: long,    url: "https://*.a.test"}
- {name: exact,   url: "https://api.a.test"}
- {name: star,    url: "https://api.a.test/x/*/*"}
- {name: subtree, url: "https://api.a.test/x/y/**"}
- {name: first,   url: "https://api.a.test/x/y", max_calls: 0}
- {name: second,  url: "https://api.a.test/x/y"}
- {name: write,   url: "https://api.a.test/x/**", methods: POST, params: any}`)
	for request, want := range map[string]string{
		"GET https://b.example/":           "any",
		"GET https://b.test/x/y/z":         "short",
		"GET https://b.a.test/x/y/z":       "long",
		"GET https://api.a.test/q":         "exact",
		"GET https://api.a.test/x/q/z":     "star",
		"GET https://api.a.test/x/y/z":     "subtree",
		"GET https://api.a.test/x/y":       "first second",
		"GET https://api.a.test/q%2Fr":     "exact",
		"POST https://api.a.test/x/y":      "write",
		"POST https://api.a.test/q":        "",
		"GET https://api.a.test/x%2Fy":     "",
		"GET https://api.a.test//x/y":      "",
		"GET https://api.a.test/x/y;q":     "",
		"WEBSOCKET https://api.a.test/x/y": "",
	} {
		method, text, _ := strings.Cut(request, " ")
		grants, err := spec.Cover(method, mustURL(t, text))
		var names []string
		for _, grant := range grants {
			names = append(names, grant.Name)
		}
		if got := strings.Join(names, " "); got != want || (want == "") != (reasonOf(err) == OutOfAuthority) {
			t.Errorf("%s: got %q, %v; want %q", request, got, err, want)
		}
	}
	if !spec.Reaches("b.test", 443) || !spec.Reaches("b.test", 0) || spec.Reaches("b.test", 80) {
		t.Error("Reaches ignores the port")
	}
}

func drawFrom(t *rapid.T, choices ...string) string {
	return rapid.SampledFrom(choices).Draw(t, "choice")
}

func drawPath(t *rapid.T, segments ...string) (path string) {
	for range rapid.IntRange(0, 3).Draw(t, "segments") {
		path += "/" + drawFrom(t, segments...)
	}
	return path
}

func drawPattern(t *rapid.T, segments ...string) string {
	return "https://" + drawFrom(t, "*", "*.a.test", "b.a.test", "*.test", "a.test") + drawPath(t, segments...) + drawFrom(t, "/**", "")
}

// drawURLIn fills in a pattern's wildcards.
func drawURLIn(t *rapid.T, pattern string, segments ...string) string {
	pattern = strings.Replace(pattern, "//*", "//"+drawFrom(t, "b", "c.b", "ba"), 1)
	pattern = strings.Replace(pattern, "/**", drawPath(t, segments...), 1)
	for strings.Contains(pattern, "*") {
		pattern = strings.Replace(pattern, "*", drawFrom(t, segments...), 1)
	}
	return pattern
}

// naiveCovers turns a pattern into a regular expression. It knows only plain paths.
func naiveCovers(pattern, url string) bool {
	if strings.Count(pattern, "/") == 2 {
		pattern += "/**"
	}
	if strings.Count(url, "/") == 2 {
		url += "/"
	}
	expression := strings.NewReplacer("/**", "(/.*)?", "*", "[^/]+", ".", `\.`).Replace(pattern)
	return regexp.MustCompile("^" + expression + "$").MatchString(url)
}

func TestMatcherAgreesWithANaiveOne(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern := drawPattern(t, "*", "x", "xy")
		for _, source := range []string{pattern, drawPattern(t, "*", "x", "xy")} {
			url := drawURLIn(t, source, "x", "xy", "z") + drawFrom(t, "", "/", "/x")
			if got := covers(mustPattern(t, pattern), mustURL(t, url)); got != naiveCovers(pattern, url) {
				t.Fatalf("%s covers %s: got %t", pattern, url, got)
			}
		}
	})
}

func TestPatternWithinAnotherCoversNoMore(t *testing.T) {
	odd := []string{"x", "x%2Fy", "x;y", "", "y", ";"}
	rapid.Check(t, func(t *rapid.T) {
		text := drawPattern(t, append(odd, "*")...)
		child := mustPattern(t, text)
		for range 10 {
			parent := mustPattern(t, drawPattern(t, "*", "*", "x", "x%2Fy", ""))
			if !child.within(parent) {
				continue
			}
			if u := mustURL(t, drawURLIn(t, text, odd...)); covers(child, u) && !covers(parent, u) {
				t.Fatalf("%s is within %s, but only it covers %s", child, parent, u)
			}
		}
	})
}

func FuzzParsePattern(f *testing.F) {
	for _, seed := range []string{"https://*", "http://*.A.test:81/x/*/y/**", "https://[::1]/a%2Fb;c//**"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePattern(text)
		if err != nil || len(p.path.escaped) > maxPathBytes {
			return
		}
		if again := mustPattern(t, p.String()); again.String() != p.String() || !again.within(p) || !p.within(again) {
			t.Fatalf("%q became %s, then %s", text, p, again)
		}
	})
}
