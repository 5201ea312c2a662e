package custody

import (
	"net/url"
	"strings"
	"testing"
)

func FuzzAStrippedQueryCarriesNoCredential(f *testing.F) {
	for _, seed := range []string{"a=1&access_token=x&b", "a=1;%74oken=x", "API-Key[0]=x&key=y", "a=%zz&&token"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, query string) {
		strip := func(query string, ruled bool) string {
			return new(Vault).StripQuery(nil, "a.test", query, func(string) bool { return ruled })
		}
		got := strip(query, false)
		if strip(got, false) != got || strip(query, true) != query {
			t.Fatalf("became %q, then %q, and with rules %q", got, strip(got, false), strip(query, true))
		}
		for _, reading := range []string{got, strings.ReplaceAll(got, ";", "&")} {
			values, _ := url.ParseQuery(reading) // a lenient server goes on with what it got
			if values.Has("token") || values.Has("access_token") || values.Has("API-Key[0]") {
				t.Fatalf("became %q", got)
			}
		}
	})
}

func FuzzProcessOutputIsWholeOrUnquoted(f *testing.F) {
	f.Add(`{"AccessKeyId":"a","SecretAccessKey":"`, `","Expiration":"2030-01-01T00:00:00Z"}`)
	f.Add(`{"Expiration":"`, `"}`)
	f.Fuzz(func(t *testing.T, before, after string) {
		output, err := parseProcessOutput(before + "hunter2" + after)
		if (err == nil) != (output.AccessKeyID != "" && output.SecretAccessKey != "") || (err != nil && strings.Contains(err.Error(), "hunter2")) {
			t.Fatalf("got %+v, %v", output, err)
		}
	})
}
