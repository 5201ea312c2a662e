package runner

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/internal/run/local"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

func TestRunFlagsKeepTheFilesGrants(t *testing.T) {
	const grant = `{name: a, url: "https://a.test/p", methods: [POST], params: {n: 1.10, s: "1", z: 0123, to: {one_of: [no, "x\ny"]}}}`
	for name, file := range map[string]string{
		"a list":                  "grants: [" + grant + "]",
		"a single grant":          "grants: " + grant,
		"a merge key":             "<<: {grants: [" + grant + "]}",
		"a merge in a grant":      "grants: [{<<: " + grant + "}]",
		"an empty first document": "---\n---\ngrants: [" + grant + "]",
		"an alias of a list":      "<<: {grants: &g [" + grant + "]}\ngrants: *g",
	} {
		t.Run(name, func(t *testing.T) {
			const path = "mission.yaml"
			before, err := mission.Parse(path, []byte(file))
			if err != nil {
				t.Fatal(err)
			}
			r := Runner{Options: Options{MissionFile: path, Allow: []string{"b.test"}, ExpiresIn: "8h"}, Setup: &local.Setup{Notef: t.Logf}}
			proposal, err := r.check(permits.Proposal{FileName: path, File: []byte(file)})
			if err != nil {
				t.Fatal(err)
			}
			after, err := mission.Parse(path, proposal.File)
			if err != nil || len(after.Grants) != 2 || after.Grants[1].URL.Host.String() != "b.test" || after.Lifetime() != 8*time.Hour {
				t.Fatalf("the flags gave %v, from:\n%s", err, proposal.File)
			}
			want, _ := json.Marshal(before.Grants[0])
			if got, err := json.Marshal(after.Grants[0]); err != nil || string(got) != string(want) {
				t.Errorf("the file's grant became %s, %v; want %s", got, err, want)
			}
		})
	}
}
