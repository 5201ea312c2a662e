package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
)

func FuzzCasesFile(f *testing.F) {
	f.Add(`{a: [1.10, 0123, "1", null, {b: no}]}`, "url: 'https://a.test/p', headers: {X-A: [1, 2]}, expect: permit")
	f.Add(`[]`, "url: a.test, method: \"\\e\", tainted: yes, expect: deny")
	f.Fuzz(func(t *testing.T, body, keys string) {
		cases, err := parseCases("cases.yaml", fmt.Appendf(nil, "cases: [{json: %s, %s}]", body, keys))
		if err != nil {
			if got, ok := errors.AsType[*yamlfile.Error](err); !ok || got.Remedy == "" || safetext.Message(err.Error()) != err.Error() {
				t.Fatalf("unfit error %q", err)
			}
			return
		}
		if sent, err := io.ReadAll(cases[0].request.Body); err != nil || !json.Valid(sent) {
			t.Fatalf("the body is %q, %v", sent, err)
		}
	})
}
