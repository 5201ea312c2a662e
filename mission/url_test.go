package mission

import (
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestURLKeepsTheClientsEscaping(t *testing.T) {
	for text, want := range map[string]string{
		"HTTPS://API.test:443":            "https://api.test/",
		"http://api.test:443?q=a%20b":     "http://api.test:443/?q=a%20b",
		"https://api.test/@scope%2fname":  "https://api.test/@scope%2fname",
		"https://api.test/a%2Fb/é|":       "https://api.test/a%2Fb/%C3%A9%7C",
		"https://api.test/100%25/.a/b../": "https://api.test/100%25/.a/b../",
		"https://api.test/a...b?up=../..": "https://api.test/a...b?up=../..",
		"https://[2001:DB8::1]:8443/":     "https://[2001:db8::1]:8443/",
	} {
		if got := mustURL(t, text).String(); got != want {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func TestMalformedURLs(t *testing.T) {
	for _, text := range []string{
		"a.test/x", "ftp://a.test/", "https://", "https://u:p@a.test/", `https://a.test\@b.test/`, "https://a.test:/",
		"https://a.test:0/", "https://a.test:65536/", "https://a.test:+443/", "https://a.test/#x", "https://a.test/a b",
		"https://a.test/?a\r\nb", "https://a.test/%zz", "https://a.test/%", "https://a.test/a%00",
		"https://a.test/" + strings.Repeat("a", maxPathBytes),
	} {
		if got, err := ParseURL(text); err == nil {
			t.Errorf("%.40q was read as %s", text, got)
		}
	}
}

func TestDotSegmentsAreRefusedInEveryEncoding(t *testing.T) {
	for _, tail := range []string{
		".", "..", "./s", "../s", "%2e%2e/s", ".%2E/s", "..;/s", "..;a=b/s", "..%3b/s", "..%2fs", "a%2f..%2f..%2fs",
		`..\s`, "..%5cs", "..%20/s", "..%09/s", "..%3F", "..%23", "..%2500x/s", "a;%2f../s",
		"%252e%252e/s", "%25%32%65%25%32%65/s", "%25/%252e%252e/s", "%2525252e/s", "%25252525252525252e%25252525252525252e/s",
		"%u002e%u002e/s", "%c0%ae%c0%ae/s", "..%c0%afs", "%ef%bc%8e%ef%bc%8e/s", "．．/s", "..／s",
	} {
		if got, err := ParseURL("https://a.test/public/" + tail); err == nil {
			t.Errorf("%s was read as %s", tail, got)
		}
	}
}

func FuzzParseURL(f *testing.F) {
	for _, seed := range []string{"https://a.test/a%2Fb;c//d?e=f", "http://[::1]:80/%252e", `https://É.test/é\|`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		u, err := ParseURL(text)
		if err != nil || len(u.Path()) > maxPathBytes {
			return
		}
		if again := mustURL(t, u.String()); again.String() != u.String() {
			t.Fatalf("%q became %s, then %s", text, u, again)
		}
		sent, err := url.Parse(u.String())
		if err != nil || sent.Host != u.Authority() || sent.EscapedPath() != u.Path() || sent.RawQuery != u.Query {
			t.Fatalf("net/url reads %s as %#v, %v", u, sent, err)
		}
		for _, segments := range u.path.segments {
			if slices.Contains(segments, ".") || slices.Contains(segments, "..") {
				t.Fatalf("%q has a dot segment", text)
			}
		}
	})
}
