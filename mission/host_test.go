package mission

import (
	"strings"
	"testing"
)

func TestHostSpellings(t *testing.T) {
	for text, want := range map[string]Host{
		"API.Test.":          "api.test",
		"bücher.test":        "xn--bcher-kva.test",
		"XN--BCHER-KVA.test": "xn--bcher-kva.test",
		"ａｐｉ。test":           "api.test",
		"_srv.r3---sn.test":  "_srv.r3---sn.test",
		"localhost":          "localhost",
		"192.0.2.1.":         "192.0.2.1",
		"[2001:DB8:0::1]":    "2001:db8::1",
		"[::ffff:192.0.2.1]": "192.0.2.1",
	} {
		if got, err := ParseHost(text); got != want || err != nil {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestMalformedHosts(t *testing.T) {
	for _, text := range []string{
		"", ".", "a..test", ".a.test", "a.test..", "[bad.test]", "[192.0.2.1]", "[::1", "::1", "[::1%eth0]",
		"bad.test\x00.api.test", "a b.test", "a/b.test", "a／b.test", `a\.test`, "a%2etest", "a@b.test", "a.test:443", "*.test", "\xff.test",
		"2130706433", "0x7f000001", "0x7f.1", "127.1", "0177.0.0.1", "256.0.0.1", "a.123", "xn--a.test",
		strings.Repeat("a", 64) + ".test", strings.Repeat("a.", 127) + "test",
	} {
		if got, err := ParseHost(text); err == nil {
			t.Errorf("%q was read as %q", text, got)
		}
	}
}

func TestBadHostPatternMatchesNothing(t *testing.T) {
	for _, text := range []string{"*.", "*.a..test", "a*.test", "*a.test", "*.*.test", "a.*", "*.192.0.2.1"} {
		if got, err := ParseHostPattern(text); err == nil || got.Matches("a.test") {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func FuzzParseHost(f *testing.F) {
	for _, seed := range []string{"API.test.", "bücher.test", "xn--bcher-kva.test", "[::ffff:1.2.3.4]", "0x7f.1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		host, err := ParseHost(text)
		if err != nil {
			return
		}
		if again, err := ParseHost(host.String()); again != host {
			t.Fatalf("%q became %q, then %q, %v", text, host, again, err)
		}
		if strings.Trim(string(host), "abcdefghijklmnopqrstuvwxyz0123456789-_.:") != "" {
			t.Fatalf("%q became %q", text, host)
		}
	})
}
