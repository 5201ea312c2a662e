package mission

import (
	"errors"
	"flag"
	"os"
	"testing"
)

// TestMain fixes rapid's seed. Flags on the command line still win.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// failer is what testing.T and rapid.T share.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func mustParse(t failer, text string) *Spec {
	t.Helper()
	spec, err := Parse("m.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v, in:\n%.500s", err, text)
	}
	return spec
}

func mustURL(t failer, text string) URL {
	t.Helper()
	u, err := ParseURL(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return u
}

func withParams(rules string) string {
	return "grants: [{url: 'https://a.test/x', methods: POST, params: " + rules + "}]"
}

func reasonOf(err error) Reason {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal.Reason
	}
	return ""
}

// covers reports whether a Mission with that one grant lets a GET through.
func covers(p Pattern, u URL) bool {
	spec := &Spec{Grants: []*Grant{{URL: p, Methods: []string{"GET"}}}}
	spec.index()
	_, err := spec.Cover("GET", u)
	return err == nil
}
