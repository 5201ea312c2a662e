package registry_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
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

func TestAProfilesOwnInputMayBeNamedParamsRuled(t *testing.T) {
	const profile = `version: 1
description: Tickets
with:
  params_ruled: {description: A project, default: ops}
default_allow: [read]
operations:
  read:
    description: Read tickets
    effect: read
    legs: [untrusted_input]
    grants: |
      - url: https://tickets.example.com/{{.params_ruled}}/**
`
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "tickets.yaml"), []byte(profile), 0o600); err != nil {
		t.Fatal(err)
	}
	profiles, err := registry.LoadProfiles(dir)
	if err != nil {
		t.Fatal(err)
	}
	_, compiled, err := profiles.Compile("m.yaml", []byte("grants: [{profile: tickets}]"), "", nil)
	if err != nil || !strings.Contains(string(compiled), "https://tickets.example.com/ops/**") {
		t.Fatalf("got %s, %v", compiled, err)
	}
}
