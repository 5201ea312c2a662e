package mission

import (
	"net/mail"
	"net/url"
	gopath "path"
	"strconv"
	"strings"
	"testing"
)

func FuzzDomainRuleAgreesWithOtherReaders(f *testing.F) {
	for _, seed := range []string{
		"bob@A.test", "https://x.a.test:8/p?q#r", "x.a.test.", "bob@a.test, eve@b.test", "https://a.test@b.test", "https://a.test\\.b.test", "ba.test", "\u212a.a.test",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if !inDomain(text, "a.test") {
			return
		}
		var hosts []string
		addresses, _ := mail.ParseAddressList(text)
		for _, address := range addresses {
			hosts = append(hosts, address.Address[strings.LastIndex(address.Address, "@")+1:])
		}
		if u, err := url.Parse(text); err == nil && u.Host != "" {
			hosts = append(hosts, u.Hostname())
		}
		if !strings.ContainsAny(text, "@/") {
			hosts = append(hosts, text)
		}
		for _, host := range hosts {
			if !strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(host), "."), ".a.test") {
				t.Fatalf("it passed, and names %q", host)
			}
		}
	})
}

func FuzzBoundsAgreeWithFloats(f *testing.F) {
	for _, seed := range []string{"500", "-1.5", "5e2", "500.0000000000000000001", "1e999", "0x10", "010", "1_0", "1/2"} {
		f.Add(seed, true)
		f.Add(seed, false)
	}
	least, _ := parseBound("-1.5")
	most, _ := parseBound("500")
	r := &rule{min: least, max: most, maxBytes: Unlimited}
	f.Fuzz(func(t *testing.T, text string, inJSON bool) {
		v := Value{Kind: Text, Text: text}
		if inJSON {
			v.Kind = Number
		}
		float, err := strconv.ParseFloat(text, 64)
		_, isNumber := v.decimal()
		if passes := r.fault(v) == ""; (passes && (err != nil || float < -1.5 || float > 500)) || (!passes && isNumber && float > -1.5 && float < 500) {
			t.Fatalf("passes = %t for %g, %v", passes, float, err)
		}
	})
}

// FuzzACoveredPathStaysBelowItsPattern tries the ways in which servers clean a path.
func FuzzACoveredPathStaysBelowItsPattern(f *testing.F) {
	for _, seed := range []string{"/q3/a", "/q3/a%2Fb", "/q3/..%2f", "/q3/%252e%252e/x", `/q3/..\x`, "/q3/..;/x", "/q3%2Fa", "//q3/a", "/q3x"} {
		f.Add(seed)
	}
	spec := mustParse(f, "grants: [{url: 'https://a.test/q3/**'}]")
	f.Fuzz(func(t *testing.T, target string) {
		u, err := ParseURL("https://a.test" + target)
		if err != nil {
			return
		}
		if _, err := spec.Cover("GET", u); err != nil {
			return
		}
		for seen, rounds := u.Path(), 0; err == nil && rounds < 4; rounds++ {
			for _, read := range []string{seen, strings.ReplaceAll(seen, `\`, "/"), strings.ReplaceAll(seen, ";", "/")} {
				if u.Host != "a.test" || !strings.HasPrefix(gopath.Clean(read)+"/", "/q3/") {
					t.Fatalf("%s is covered, and may be read as %s", u, gopath.Clean(read))
				}
			}
			seen, err = url.PathUnescape(seen)
		}
	})
}
