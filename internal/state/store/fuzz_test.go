package store

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzAddressKeepsThePasswordApart(f *testing.F) {
	for _, seed := range [][2]string{
		{"", "@db:5432/pep?sslmode=verify-full"}, {"p%40", "@[::1],b:1/pep"}, {"a/", "@db/pep"}, {"a@", "@db/pep"},
		{"", "/pep"}, {"", "@/pep?host=%2Frun"}, {"", "@db/pep?password=x"}, {"1?", "@db/pep"},
	} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "hunter2"
		text := "postgres://u:" + before + secret + after
		address, err := ParseAddress(text)
		if strings.Contains(before+after, secret) {
			t.Skip()
		}
		if err != nil {
			if strings.Contains(err.Error(), secret) {
				t.Fatalf("unfit error %q", err)
			}
			return
		}
		// With an @ behind it, the secret was meant as a part of the password.
		if strings.Contains(after, "@") && strings.Contains(address.place+address.parameters, secret) {
			t.Fatalf("the password is in %s?%s", address, address.parameters)
		}
		if stock, err := url.Parse(text); err == nil {
			if password, _ := stock.User.Password(); password != address.password {
				t.Fatalf("the password is %q; net/url has %q", address.password, password)
			}
		}
		again, err := ParseAddress(address.place + "?" + address.parameters)
		if address.password = ""; err != nil || again != address {
			t.Fatalf("%s reads back as %s, %v", address, again, err)
		}
	})
}
