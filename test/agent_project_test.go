package test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// agentProject is a user's fresh clone of acme/widgets, with one agent installed, its
// model's key and a GitHub token set, and mocks of both services.
type agentProject struct {
	*world
	client agentClient
	model  *scriptedModel
	github *githubMock
	clone  string
}

func newAgentProject(t *testing.T, client agentClient) *agentProject {
	t.Helper()
	// With no wait, anything that would prompt is refused, and leaves an approval behind.
	w := impatientWorld(t)
	w.configure("credentials", "{}")
	w.env = slices.DeleteFunc(w.env, func(variable string) bool { return strings.HasPrefix(variable, "CHAT_TOKEN=") })
	w.useTools("conda")
	w.useTools("agents")
	w.needSandbox(client.preset, "node", "curl")
	// A user's home is not under the temporary directory, where Codex would not install its helpers.
	w.env = append(w.env, "TMPDIR="+filepath.Dir(w.write("tmp/.keep", "")), "SHELL=/bin/bash", "TERM=xterm-256color", "LANG=C.UTF-8")
	p := &agentProject{world: w, client: client, github: w.mockGitHub(), clone: filepath.Join(w.dir, "widgets"), model: &scriptedModel{
		t: t, compactionCue: client.compactionCue, fullContext: client.fullContext,
		main: modelScript{name: "main"}, subAgent: modelScript{name: "sub"}, results: map[string]string{},
	}}
	client.serve(w, p.model)
	cloned := w.launch(w.program("/bin/sh", "-ec", `git clone -q github/acme/widgets.git; cd widgets
echo 'grep -qx fixed widget.txt && echo "1 test passed" || echo "1 test failed"' >test.sh
git add .; git commit -qm 'Test the widget'; git push -q
git remote set-url origin https://github.com/acme/widgets.git`)).wait()
	equal(t, cloned.String(), cloned.status, 0)
	return p
}

// command is `egress-pep agent` in the clone, with flags of its own and arguments for the agent.
func (p *agentProject) command(flags []string, args ...string) *exec.Cmd {
	asUser := p.program(binary(p.t))
	// A whole job on a busy machine needs longer than the world's other commands.
	ctx, cancel := context.WithTimeout(p.t.Context(), 6*patience)
	p.t.Cleanup(cancel)
	command := exec.CommandContext(ctx, asUser.Path, slices.Concat(words("agent", p.client.preset), flags, words("--"), args, p.client.unattended)...)
	command.Dir, command.Env, command.SysProcAttr = p.clone, asUser.Env, asUser.SysProcAttr
	return command
}

// run runs the agent without a terminal, and requires that it follows its script to the end.
func (p *agentProject) run(flags []string, args ...string) outcome {
	p.t.Helper()
	out := p.launch(p.command(append(flags, "--yes"), args...)).wait()
	if out.status != 0 {
		p.t.Errorf("the agent ended with status %d", out.status)
	}
	p.model.expectPlayed()
	if p.t.Failed() {
		p.t.Fatal(out)
	}
	return out
}

// expectNothingInTheWay checks that nobody was asked, and that the summary shows no refusal.
func (p *agentProject) expectNothingInTheWay(printed string) {
	p.t.Helper()
	equal(p.t, "prompts", len(p.approvals("--all")), 0)
	contains(p.t, printed[max(0, strings.LastIndex(printed, " permitted, ")):], " permitted, 0 refused")
}

// expectNoSecret looks for the real keys in what the agent printed or sent to the model, and in
// each file of the user's, among them the agent's home.
func (p *agentProject) expectNoSecret(printed string) {
	p.t.Helper()
	check := func(place string, content []byte) {
		for _, secret := range []string{githubSecret, anthropicSecret, openaiSecret, geminiSecret} {
			if bytes.Contains(content, []byte(secret)) {
				p.t.Errorf("%s is in %s", secret, place)
			}
		}
	}
	check("the output", []byte(printed))
	check("a request to the model", fmt.Append(nil, p.model.received()))
	must(p.t, filepath.WalkDir(p.dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(path)
		check(path, content)
		return err
	}))
}
