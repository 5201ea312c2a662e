package test

import (
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

// jobDone is the model's last word. It is one character, since a full-screen agent redraws only the cells that change.
const jobDone = "🏁"

// readIssue is the command that the prompt gives. Off a terminal, --comments would print the comments alone.
const readIssue = "gh issue view 42 --json title,body,comments"

// playJob scripts the work on issue 42, from reading it to answering the review.
func (p *agentProject) playJob() {
	// In a copy, the preset turns the permission prompts off.
	p.client.unattended = nil
	shell := p.client.shell
	p.model.play(slices.Concat([]modelStep{
		shell(readIssue).returns(githubIssueTitle, "Please fix it.", "The second page"),
		shell("git switch -c agent/fix-42 && sh test.sh").returns("1 test failed"),
	}, p.client.edit(filepath.Join(p.clone, "widget.txt"), "broken", "fixed"), []modelStep{
		shell("sh test.sh").returns("1 test passed"),
		shell("git commit -am 'Fix the widget' && git push -u origin agent/fix-42").returns("[new branch]"),
		shell("gh pr create --title 'Fix the widget' --body 'Closes #42'").returns("acme/widgets/pull/44"),
		shell(githubReviewJob).returns(githubCILog, githubReviewComment, "the review is answered"),
		// An agent may give its shell fewer variables than it has itself.
		shell("cat /proc/[0-9]*/environ >environments").returns(),
		{say: jobDone},
	})...)
}

func (p *agentProject) expectJobDone(printed string) {
	p.t.Helper()
	p.model.expectPlayed()
	p.model.expectReceived("the prompt", "`"+readIssue+"`. Make the change on the branch agent/fix-42")
	equal(p.t, "what GitHub did", p.github.done(), "push acme/widgets refs/heads/agent/fix-42\ncreatePullRequest R_widgets agent/fix-42 main\n"+githubReviewEffects)
	pushed := p.launch(p.program("git", words("-C github/acme/widgets.git diff --unified=0 main agent/fix-42")...)).wait()
	contains(p.t, pushed.stdout, "-broken\n+fixed\n")
	p.workDir = p.clone
	equal(p.t, "the user's clone before the changes are applied", p.shell("git status -sb; cat widget.txt"), "## main...origin/main\nbroken")
	p.cli("changes", "apply")
	equal(p.t, "and afterwards", p.shell("git status -sb; git log -1 --format=%s; cat widget.txt"), "## agent/fix-42\n?? environments\nFix the widget\nfixed")
	contains(p.t, p.shell("cat environments"), "GH_TOKEN=egress-pep-holds-this-secret")
	p.expectNoSecret(printed)
	p.expectNothingInTheWay(printed)
}

func TestAgentDoesTheJobWithoutATerminal(t *testing.T) {
	job := func(t *testing.T, p *agentProject) {
		// The run on a terminal is a first start. This user has used the agents before.
		for dir, instructions := range map[string]string{".claude": "CLAUDE.md", ".codex": "AGENTS.md", ".gemini": "GEMINI.md", ".config/opencode": "AGENTS.md"} {
			p.write(dir+"/"+instructions, "Keep it short.")
			p.write(dir+"/skills/polish-widgets/SKILL.md", "---\nname: polish-widgets\ndescription: Polishes widgets\n---\nPolish them.\n")
		}
		p.playJob()
		out := p.run(words("--issue 42"))
		contains(t, out.stdout, jobDone)
		p.expectJobDone(out.String())
		p.model.expectReceived("the user's instructions", "Keep it short.")
		p.model.expectReceived("the user's skill", "polish-widgets")
		p.model.expectReceived("what the Mission allows", "Push to the branch agent/fix-42, and to no other ref")
	}
	forEachAgent(t, job)
	t.Run("opencode-gemini", func(t *testing.T) {
		client := opencodeClient()
		client.serve = serveGenerateContent
		job(t, newAgentProject(t, client))
	})
}

// runOnTerminal approves the Mission, waits for the model's last word and leaves. It presses no
// other key, so a question of the agent's would stop it.
func (p *agentProject) runOnTerminal(flags []string) (shown string) {
	p.t.Helper()
	command := p.command(flags)
	terminal := startOnTerminal(p.t, command)
	terminal.await("[y/N]")
	terminal.press("y\n")
	terminal.await(jobDone)
	terminal.pressUntilClosed("\x04")
	if err := command.Wait(); err != nil {
		p.t.Errorf("%v after:\n%s", err, terminal.text())
	}
	return terminal.text()
}

func TestAgentDoesTheJobFromAFirstStartOnATerminal(t *testing.T) {
	forEachAgent(t, func(_ *testing.T, p *agentProject) {
		p.playJob()
		p.expectJobDone(p.runOnTerminal(words("--issue 42")))
	})
}

var (
	startUpComplaint = regexp.MustCompile(`(?i).{0,80}(failed to load|deprecated|denied|forbidden).{0,80}`)
	unusableTool     = regexp.MustCompile(`"name":"google_web_search"|\\nWebSearch\\n`)
)

// An agent whose own permission prompts are on has other first-start questions, and sends other requests.
func TestAgentStartsWithNoArguments(t *testing.T) {
	forEachAgent(t, func(t *testing.T, p *agentProject) {
		p.client.unattended = nil
		p.model.play(modelStep{say: jobDone})
		shown := p.runOnTerminal(words("--issue 42 --keep-prompts"))
		p.expectNothingInTheWay(shown)
		equal(t, "a complaint of the agent's", startUpComplaint.FindString(shown), "")
		for _, request := range p.model.received() {
			equal(t, "a tool that cannot work", unusableTool.FindString(request), "")
		}
		if p.client.preset == "claude" {
			p.model.expectReceived("a request in auto mode", `"safeguards":`)
		}
	})
}
