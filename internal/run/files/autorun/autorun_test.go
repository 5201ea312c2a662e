package autorun

import "testing"

func TestKind(t *testing.T) {
	exists := func(name string) bool { return name == "bare/HEAD" }
	for name, want := range map[string]string{
		".claude/settings.json": AgentSettings, "web/.Claude/hooks/x": AgentSettings, ".mcp.json": AgentSettings, ".github/hooks/a.json": AgentSettings,
		".vscode": "editor settings", "a.code-workspace": "editor settings", "sub/.envrc": "shell settings", ".github/workflows/ci.yml": "a CI workflow",
		"templates/capabilities/a.yaml": "a file that egress-pep trusts", "x/HEAD": Repository, "bare/config": Repository, "bare/hooks/pre-push": Repository,
		"config": "", "src/hooks/use.ts": "", "HEAD/x": "", "prod.envrc": "", ".github/CODEOWNERS": "", "workflows/a.yml": "", "CLAUDE.md": "",
	} {
		if got := Kind(name, exists); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}
