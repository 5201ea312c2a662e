package mission

import (
	"encoding/base64"
	"encoding/hex"
	"strings"
	"testing"
)

func TestWhichLocationsTheAgentMayHaveChosen(t *testing.T) {
	const (
		wide   = "url: 'https://a.test/**', follow: [cdn.test, '*.blob.test']"
		ruled  = "url: 'https://a.test/get', follow: [cdn.test], params: {format: zip, name: {matches: '[a-z/]+', optional: true}}"
		theirs = "https://cdn.test/mine/data"
	)
	for _, c := range []struct {
		grant, request, header, location string
		chosen                           bool
	}{
		{wide, "/jobs/7/logs", "User-Agent: gh/2.105", "https://results7.blob.test/results/job-7/logs.txt?sig=x", false},
		{wide, "/files/a.zip", "", "https://cdn.test/files/a.zip?sig=x", false},
		{wide, "/golang.org/x/text/@v/v1.0.0.zip", "", "https://cdn.test/proxy-prod/golang.org/x/text/@v/v1.0.0.zip", false},
		{wide, "/assets/1?page=2", "Accept: application/octet-stream", "https://cdn.test/b/1?type=application%2Foctet-stream", false},
		{wide, "/lodash/-/lodash-4.tgz", "Pacote-Pkg-Id: registry:lodash@4", "https://cdn.test/lodash/-/lodash-4.tgz", false},
		{wide, "/simple/a.whl", `User-Agent: pip/25 {"python":"3.13"}`, "https://cdn.test/python-files/a.whl", false},
		{ruled, "/get?format=zip&name=report", "", "https://cdn.test/zip/report", false},
		{"url: 'https://a.test/**', follow: 'cdn.test/mine/**'", "/go/mine/data", "", theirs, false},

		{wide, "/go?to=" + theirs, "", theirs, true},
		{wide, "/go?to=c2NyYW1ibGVkIGJ5IGFueSBtZWFucw", "", theirs, true},
		{wide, "/go?bucket=mine", "", theirs, true},
		{wide, "/go?mine", "", theirs, true},
		{wide, "/go?mine=1", "", theirs, true},
		{wide, "/go?mine.blob.test=", "", "https://mine.blob.test/a/x", true},
		{wide, "/mine/x", "", "https://cdn.test/mine/drop/x", true},
		{wide, "/go", "Mine: 1", theirs, true},
		{wide, "/go", "User-Agent: a " + theirs, theirs, true},
		{wide, "/go?name=private", "", "https://cdn.test/theirs/x?name=private", true},
		{wide, "/go/mine/data", "", theirs, true},
		{wide, "/go/%4dine%2fdata", "", theirs, true},
		{wide, "/cdn.test/x", "", "https://cdn.test/x", true},
		{wide, "/https:%2F%2Fcdn.test%2Fx", "", "https://cdn.test/x", true},
		{wide, "/go/" + base64.RawURLEncoding.EncodeToString([]byte(theirs)), "", theirs, true},
		{wide, "/go/" + hex.EncodeToString([]byte(theirs)), "", theirs, true},
		{wide, "/mine/x", "", "https://mine.blob.test/x", true},
		{wide, "/t/stranger", "", "https://tenant-stranger.eu.blob.test/x", true},
		{wide, "/go", "Referer: " + theirs, theirs, true},
		{wide, "/go", "Forwarded: host=mine.blob.test", "https://mine.blob.test/x", true},
		{wide, "/go", "User-Agent: " + theirs, theirs, true},
		{wide, "/go", "Cookie: next=/mine/data", theirs, true},
		{wide, "/go", "X-Note: private", "https://cdn.test/theirs/x?note=private", true},
		{ruled, "/get?format=zip&name=mine/data", "", theirs, true},
		{wide, "/go", "", "https://other.test/x", true},
		{wide, "/go", "", "http://cdn.test/x", true},
		{wide, "/go", "", "https://cdn.test:8443/x", true},
		{wide, "/go", "", "https://cdn.test/x?" + strings.Repeat("x", maxLocationBytes), true},
	} {
		grant, request := mustParse(t, "grants: [{"+c.grant+"}]").Grants[0], mustURL(t, "https://a.test"+c.request)
		var params []Param
		for pair := range strings.SplitSeq(request.Query, "&") {
			name, value, _ := strings.Cut(pair, "=")
			params = append(params, Param{name, Value{Kind: Text, Text: value, Size: len(value)}})
		}
		name, value, _ := strings.Cut(c.header, ": ")
		if got := grant.Choices(request, map[string][]string{name: {value}}, params, false).Steer(mustURL(t, c.location)); got != c.chosen {
			t.Errorf("%s with %q, redirected to %.80s: chosen = %t", c.request, c.header, c.location, got)
		}
	}
}

func FuzzALocationThatTheRequestHoldsIsChosen(f *testing.F) {
	for _, seed := range []string{"/x", "//a;b/%2F?q=%zz", "/?", "/%E2%84%AA"} {
		f.Add(seed)
	}
	grant := mustParse(f, "grants: [{url: 'https://a.test', follow: cdn.test}]").Grants[0]
	f.Fuzz(func(t *testing.T, target string) {
		location, err := ParseURL("https://cdn.test" + target)
		if err != nil {
			return
		}
		inHeader := grant.Choices(mustURL(t, "https://a.test/go"), map[string][]string{"Accept": {location.String()}}, nil, false)
		if !inHeader.Steer(location) {
			t.Fatal("a Location that a header gave is followed")
		}
		for _, lead := range []string{"https://a.test/go?to=", "https://a.test/go/"} {
			if request, err := ParseURL(lead + location.String()); err == nil && !grant.Choices(request, nil, nil, false).Steer(location) {
				t.Fatalf("a Location that %s gave is followed", request)
			}
		}
	})
}

func TestMistakesInFollowAndOnUngranted(t *testing.T) {
	grant := func(keys string) string { return "grants: [{" + keys + "}]" }
	for file, want := range map[string]string{
		"on_ungranted: deny": "unknown value",
		grant("url: 'https://a.test', methods: [GET, POST], params: any, follow: b.test"): "only a read",
		grant("url: 'tcp://a.test:1', follow: b.test"):                                    "no redirects",
		grant("url: 'https://a.test', follow: '*'"):                                       "every host",
		grant("url: 'https://a.test', follow: 'http://localhost:80'"):                     "this machine",
		grant("url: 'https://a.test', follow: 'tcp://b.test:1'"):                          "http or https",
		grant("url: 'https://a.test', follow: mission.internal"):                          "own name",
		grant("url: 'https://a.test', follow: [" + strings.Repeat("b.test,", 33) + "]"):   "more than 32",
		grant("url: 'https://a.test', answer: {}"):                                        "answer",
		grant("url: 'https://a.test', refusals: []"):                                      "refusals",
	} {
		if _, err := Parse("m.yaml", []byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", file, err, want)
		}
	}
}
