package registry_test

import (
	"fmt"
	"testing"

	"github.com/egress-pep/egress-pep/registry"
)

func TestAHundredRepositoriesFitOneMission(t *testing.T) {
	profiles, err := registry.LoadProfiles("")
	if err != nil {
		t.Fatal(err)
	}
	file := []byte("grants:")
	for i := range 100 {
		file = fmt.Appendf(file, "\n- {profile: github, with: {repo: acme/r%d, branch: agent/fix-%[1]d, issue: 1}, "+
			"allow: [clone, read_issues, read_prs, push, create_pr, comment, label_pr]}", i)
	}
	if _, _, err := profiles.Compile("m.yaml", file, "", nil); err != nil {
		t.Fatal(err)
	}
}
