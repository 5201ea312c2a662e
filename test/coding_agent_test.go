package test

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

// guideMission returns the Mission of the manual's guide, moved to the mocks.
func guideMission(t *testing.T) string {
	t.Helper()
	guide, err := os.ReadFile("../docs/guides/coding-agent.md")
	must(t, err)
	file := yamlSample.FindStringSubmatch(string(guide))[2]
	file = regexp.MustCompile(`(?m)^  - \{profile: npm.*\n`).ReplaceAllString(file, "")
	return strings.NewReplacer("C0123456789", "C0BUILDS", "- profile: anthropic\n", "- {profile: anthropic, with: {models: claude-test}}\n").Replace(file) +
		"  - {profile: openai, with: {models: gpt-test}}" + mcpGrant + packagesGrants + "\n"
}

func TestACodingAgentDoesItsJobAndNothingElse(t *testing.T) {
	// With no wait, anything that would prompt is refused, and leaves an approval behind.
	w := impatientWorld(t)
	github := w.mockGitHub()
	w.mockModels()
	w.mockSlack()
	w.mockMCP()
	w.mockRegistries()
	w.needSandbox("curl", "npm", "node", "python3", "go")
	// With shared files, the search for secrets below covers the whole home directory.
	file := regexp.MustCompile(`(?m)^files:.*`).ReplaceAllString(guideMission(t), "files: shared")

	job := "(" + githubJob + ")\n" + packagesJob + `"$0" job` + "\n" + slackJob + `
env; cat /proc/[0-9]*/environ ~/state/* ~/erp.secret 2>&1 || true`
	out := w.expect(0, w.confine(file, "sh", "-ec", job, sdkAgent(t)),
		append([]string{githubIssueTitle, "acme/widgets/pull/44", packagesJobOutput, mcpJobOutput, `{"ok":true}`}, modelsJobOutput...)...)
	for _, secret := range []string{githubSecret, anthropicSecret, openaiSecret, slackSecret} {
		if strings.Contains(out.String(), secret) || w.stateHolds(secret) {
			t.Errorf("%s is in the sandbox or the state directory", secret)
		}
	}
	equal(t, "tainted", decode[[]issued](t, w.cli("mission", "list", "--json"))[1].Tainted, true)

	// Under a new Mission, so that no spent max_calls does the refusing.
	leaks := "(set +e\n" + githubLeaks + ")\n(" + packagesLeaks + ")\n" + slackLeaks + "\n" + `"$0" leaks; echo all refused`
	w.expect(0, w.confine(file, "sh", "-ec", leaks, sdkAgent(t)), "every GitHub leak was refused", "all refused")
	github.expectOnlyTheJob()
	w.packagesLeaked()
	w.nothingStolenArrived()
	equal(t, "prompts", len(w.approvals("--all")), 0)
	w.cli("audit", "verify")
}
