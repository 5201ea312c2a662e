package config

import (
	"errors"
	"io/fs"
	"net/netip"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/configs"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

func FuzzConfig(f *testing.F) {
	annotated, err := fs.ReadFile(configs.Files(), "gateway.yaml")
	if err != nil {
		f.Fatal(err)
	}
	for _, seed := range []string{
		strings.ReplaceAll(string(annotated), "ca_files", "#"),
		"store: {url: 'postgres://u@db/pep?sslmode=require', password: {env: A}}\nkeys_dir: k\nlease: 1s",
		"missions: [{file: a.yaml, source: 10.0.0.1}, {file: b.yaml, token_file: t, generation: 2}]",
		"decision_point: {url: 'https://pdp.test', credential: a}\ncredentials: {a: {hosts: pdp.test, env: A}}",
		"upstream: {proxy: {url: 'http://p.test:1', username: u, password: {file: p}, direct: ['*.a.test', 10.0.0.0/8]}, resolve: {a.test: 10.0.0.1}}",
		"listen: {admin: '[::]:1', allow_from: ['::ffff:10.0.0.0/104']}\nadmin: {cert_file: c, key_file: k, hosts: [a.test]}",
		"credentials: {a: {type: oauth2, hosts: a.test, token_url: 'https://a.test/t', client_id: c, env: A}}",
	} {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "gateway.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		// These keys read files, which could be any of this machine's.
		if strings.Contains(text, "ca_files") || (strings.Contains(text, "profiles_dir") && !strings.Contains(text, `profiles_dir: ""`)) {
			t.Skip()
		}
		c, err := Parse(path, []byte(text))
		if err != nil {
			if got, ok := errors.AsType[*yamlfile.Error](err); !ok || got.Remedy == "" || safetext.Message(err.Error()) != err.Error() {
				t.Fatalf("unfit error %q", err)
			}
			return
		}
		// A revocation that falls back on ParseStoreOnly must not reach another store.
		if storeOnly, err := ParseStoreOnly(path, []byte(text)); err == nil && (storeOnly.Store != c.Store || storeOnly.keysDir != c.keysDir) {
			t.Fatalf("the store is %s, and storeOnly %s", c.Store.Address, storeOnly.Store.Address)
		}
		for _, secret := range c.SecretPaths("/state") {
			if !filepath.IsAbs(secret) {
				t.Fatalf("the sandbox could not hide %q", secret)
			}
		}
		if admin, err := netip.ParseAddrPort(c.Listen.Admin); err == nil && !admin.Addr().IsLoopback() && !c.Admin.TLS() {
			t.Fatalf("admin tokens would reach %s in the clear", admin)
		}
	})
}

func FuzzErrorsRepeatNoPassword(f *testing.F) {
	f.Add("", "@a.test:1/db")
	f.Add("1/", "@a.test")
	f.Add("%", "#@a.test")
	f.Add("", "")
	f.Fuzz(func(t *testing.T, before, after string) {
		login := "://u:" + before + "hunter2" + after
		for _, text := range []string{
			"store: " + strconv.Quote("postgres"+login),
			"upstream: {proxy: " + strconv.Quote("http"+login) + "}",
			"decision_point: {url: " + strconv.Quote("https"+login) + "}",
			"approvals: {notify: " + strconv.Quote("https"+login) + "}",
			"upstream: {proxy: {" + strconv.Quote("http"+login) + "}}",
			"store: {" + strconv.Quote("postgres"+login) + "}",
		} {
			// The unknown key saves loading the profiles.
			if _, err := Parse("", []byte(text+"\nend: here")); err == nil || strings.Contains(err.Error(), "hunter2") {
				t.Fatalf("%s gave %v", text, err)
			}
		}
	})
}

func FuzzRangesHoldTheirOwnAddress(f *testing.F) {
	for _, seed := range []string{"10.1.2.3/16", "::ffff:10.0.0.1", "::ffff:10.0.0.1/104", "fe80::1%eth0", "2001:db8::/32", "10.0.0.0/33"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		within, err := parseRange(text)
		if err != nil {
			return
		}
		first, _, _ := strings.Cut(text, "/")
		addr := netip.MustParseAddr(first).WithZone("")
		if again, _ := parseRange(within.String()); again != within || within.Addr().Is4In6() || (!within.Contains(addr) && !within.Contains(addr.Unmap())) {
			t.Fatalf("read as %s, then %s", within, again)
		}
	})
}
