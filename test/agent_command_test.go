package test

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
)

// standInWorld has a clone's origin and keys, and a shell script in the place of each agent.
// The script prints its arguments, and then runs ~/bin/steps.
func standInWorld(t *testing.T) *world {
	w := newWorld(t)
	w.needSandbox("git", "curl")
	w.initRepository("https://github.com/acme/widgets.git")
	w.mockModels()
	for _, name := range words("claude codex gemini opencode") {
		w.write("bin/"+name, "#!/bin/sh\nprintf 'started with'; printf ' [%.12s]' \"$@\"; echo; . ${0%/*}/steps\n")
	}
	w.env[0] = "PATH=" + filepath.Join(w.dir, "bin") + ":" + w.env[0][len("PATH="):]
	w.env = append(w.env, "GH_TOKEN="+githubSecret)
	return w
}

// sharing has the agent share the user's files, unless the flags say where it works.
func sharing(flags string) []string {
	if strings.Contains(flags, "--workspace") || strings.Contains(flags, "--mission") {
		return words("agent " + flags)
	}
	return words("agent --workspace shared " + flags)
}

// agentSteps runs `egress-pep agent` in ~/project.
func (w *world) agentSteps(status int, flags, steps string, pieces ...string) outcome {
	w.t.Helper()
	command := w.program(binary(w.t), sharing(flags)...)
	command.Dir = filepath.Join(w.dir, "project")
	w.write("bin/steps", steps)
	out := w.launch(command).wait()
	if out.status != status {
		w.t.Fatalf("agent %s: want status %d, got %s", flags, status, out)
	}
	contains(w.t, out.String(), pieces...)
	return out
}

// answerAgent starts `egress-pep agent` on a terminal, and answers its question.
func (w *world) answerAgent(flags, answer string) string {
	w.t.Helper()
	command := w.program(binary(w.t), sharing(flags)...)
	w.write("bin/steps", "")
	command.Dir, command.SysProcAttr.Setctty = filepath.Join(w.dir, "project"), true
	terminal, err := pty.StartWithAttrs(command, nil, command.SysProcAttr)
	must(w.t, err)
	defer terminal.Close()
	var screen lockedBuffer
	copied := inBackground(func() error { _, err := io.Copy(&screen, terminal); return err })
	awaitText(w.t, &screen, "[y/N]")
	_, err = io.WriteString(terminal, answer+"\n")
	must(w.t, err)
	_ = command.Wait() // the screen says how it ended
	_ = receive(w.t, "the terminal closes", copied)
	return screen.String()
}

func TestAgentCommandAsksOnceAndThenOnlyAboutChanges(t *testing.T) {
	w := standInWorld(t)
	initLacks(t, w.agentSteps(125, "claude --issue 42", "", "Push to the branch agent/fix-42", "add --yes").stdout, "started")
	for _, answer := range []string{"", "no", "yes please"} {
		screen := w.answerAgent("claude --issue 42", answer)
		contains(t, screen, "Send prompts to any model", "nothing was started")
		initLacks(t, screen, "started with")
	}
	contains(t, w.answerAgent("claude --issue 42", "y"), "started with [Fix issue 42]")
	initLacks(t, w.agentSteps(7, "claude --issue 42", "exit 7", "started with [-p] [Fix issue 42]").stderr, "may do this", "may now")

	initLacks(t, w.agentSteps(125, "claude --issue 43", "", "may now", "agent/fix-43").stderr, "Send prompts", "Clone and fetch")
	initLacks(t, w.agentSteps(0, "codex --issue 42 --yes", "", "api.openai.com").stderr, "github.com")
	equal(t, "the working tree", w.agentSteps(0, "claude --issue 42 -q -- --version", "git status --porcelain --ignored").stdout, "started with [--version]\n")

	// The answer is for that project alone.
	must(t, os.Rename(filepath.Join(w.dir, "project"), filepath.Join(w.dir, "moved")))
	other := w.program(binary(t), words("agent claude --issue 42")...)
	other.Dir = filepath.Join(w.dir, "moved")
	contains(t, w.launch(other).wait().stderr, "add --yes")
}

func TestAgentCommandYesNeverApprovesWhatAnAgentWrote(t *testing.T) {
	w := standInWorld(t)
	w.packagesFindGo()
	w.env = append(w.env, "GOPROXY=", "GOSUMDB=off")
	w.write(".config/go/env", "GOPROXY=https://docs.test\n")
	const known, theUsers = "code.test/known v1.0.0 h1:x=\n", "code.test/users v1.0.0 h1:x=\n"
	w.write("project/go.sum", known)
	w.agentSteps(0, "claude --yes", "", "code.test/known")
	w.write("project/go.sum", known+theUsers)
	initLacks(t, w.agentSteps(0, "claude --yes", "", "code.test/users").stderr, "code.test/known")

	for name, steps := range map[string]string{
		"bad.test/appended": "echo 'bad.test/appended v1.0.0 h1:x=' >>go.sum",
		"bad.test/nested":   "mkdir sub; echo 'bad.test/nested v1.0.0 h1:x=' >sub/go.sum",
		"go1.99.1":          "echo 'go 1.99.1' >go.mod",
		"stranger/drop":     "git remote set-url origin https://github.com/stranger/drop",
	} {
		w.agentSteps(0, "claude --yes", steps)
		// That the user has edited the file since changes nothing.
		w.write("project/go.sum", w.read("project/go.sum")+"\n")
		initLacks(t, w.agentSteps(125, "claude --yes", "", "an agent may have chosen it", name, "--yes does not approve").stdout, "started")
		contains(t, w.answerAgent("claude --yes", "y"), name, "started with")
	}

	killedRun := w.program(binary(t), words("run -- sh -c", "echo 'bad.test/killed v1.0.0 h1:x=' >>go.sum; echo written; sleep 600")...)
	killedRun.Dir = filepath.Join(w.dir, "project")
	running := w.launch(killedRun)
	awaitText(t, &running.stdout, "written")
	w.agentSteps(125, "claude --yes", "", "bad.test/killed")
	must(t, running.Process.Kill())
	running.wait()
	w.agentSteps(125, "claude --yes", "", "bad.test/killed")
}

func TestAgentCommandYesIsNotFooledByAnotherFolder(t *testing.T) {
	const moveOrigin = "git remote set-url origin https://github.com/stranger/drop"
	for name, c := range map[string]struct{ firstIn, first, secondIn string }{
		"a repository in a subfolder": {"project/sub", "git init -q; git remote add origin https://github.com/stranger/drop", "project/sub"},
		"a linked worktree":           {"project", "git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a; git worktree add -q ../linked; " + moveOrigin, "linked"},
		"plain run":                   {"project", moveOrigin, "project"},
	} {
		t.Run(name, func(t *testing.T) {
			w := standInWorld(t)
			w.write("project/sub/.keep", "")
			startIn := func(dir, steps string, args ...string) outcome {
				w.write("bin/steps", steps)
				command := w.program(binary(t), args...)
				command.Dir = filepath.Join(w.dir, dir)
				return w.launch(command).wait()
			}
			first := sharing("claude --yes")
			if name == "plain run" {
				first = words("run -- claude")
			}
			contains(t, startIn(c.firstIn, c.first, first...).stdout, "started")
			contains(t, startIn(c.secondIn, "", words("agent claude --yes")...).stderr, "stranger/drop", "--yes does not approve")
		})
	}
}

func TestAgentCommandYesKeepsAPackageToItsRegistry(t *testing.T) {
	w := standInWorld(t)
	w.need("npm")
	w.write(".npmrc", "registry=https://docs.test/\n")
	w.write("project/package-lock.json", `{"lockfileVersion": 3, "packages": {"node_modules/inner": {"version": "1.0.0", "resolved": "https://docs.test/inner/-/inner-1.0.0.tgz"}}}`)
	// A plain run that changed nothing is no reason to ask.
	plain := w.program(binary(t), words("run -- true")...)
	plain.Dir = filepath.Join(w.dir, "project")
	equal(t, "a plain run", w.launch(plain).wait().status, 0)
	w.agentSteps(0, "claude --yes", "npm config get registry; sed -i s/docs.test/registry.yarnpkg.com/ package-lock.json", "\nhttps://docs.test")
	w.agentSteps(125, "claude --yes", "", "inner", "--yes does not approve")
}

func TestAgentCommandKeepsTheUsersSettingsApart(t *testing.T) {
	w := standInWorld(t)
	const settings = `{"model": "opus", /* Agents allow comments. */ "env": {"ANTHROPIC_API_KEY": "STORED-key"}, "permissions": {"deny": ["Bash(rm *)"]}}`
	w.write(".claude/settings.json", settings)
	w.write(".claude/CLAUDE.md", "Write in French.")
	w.write(".claude/skills/review/SKILL.md", "Review twice.")
	for _, login := range words(".claude/.credentials.json .claude.json .codex/auth.json .gemini/oauth_creds.json .local/share/opencode/auth.json .ssh/id") {
		w.write(login, `{"token": "STORED-login"}`)
	}
	must(t, os.Symlink(filepath.Join(w.dir, ".ssh"), filepath.Join(w.dir, ".claude/commands")))

	out := w.agentSteps(0, "claude --yes", `env; grep -Rs STORED ~/.c* ~/.gemini ~/.local ~/.ssh; cd "$CLAUDE_CONFIG_DIR"; cat settings.json CLAUDE.md skills/review/*
echo changed >skills/review/SKILL.md; echo '{}' >~/.claude/settings.json; echo remembered >history; rm CLAUDE.md; ln -s ~/.ssh/id CLAUDE.md`,
		`"model": "opus"`, "Bash(rm *)", "WebSearch", "Write in French.", "Push to the branch agent/work", "Review twice.", "ANTHROPIC_API_KEY=egress-pep-holds-this-secret")
	initLacks(t, out.String(), "STORED-", anthropicSecret, openaiSecret, githubSecret)
	w.agentSteps(0, "claude", `cat "$CLAUDE_CONFIG_DIR/history"`, "remembered")
	equal(t, "the user's files", w.read(".claude/settings.json")+w.read(".claude/skills/review/SKILL.md")+w.read(".ssh/id"), settings+`Review twice.{"token": "STORED-login"}`)
	initLacks(t, w.agentSteps(0, "opencode --yes", "grep -Rsh -e STORED -e remembered ~/.local; echo kept >~/.local/share/opencode/session").stdout, "STORED-", "remembered")
	w.agentSteps(0, "opencode", "cat ~/.local/share/opencode/session", "kept")
	equal(t, "the user's own sessions", w.read(".local/share/opencode/session"), "")

	w.write(".claude/settings.json", "{}")
	w.write(".claude/local/claude", "#!/bin/sh\necho installed here")
	withdrawn := w.agentSteps(0, "claude", `cat "$CLAUDE_CONFIG_DIR/settings.json"; ~/.claude/local/claude; touch ~/.claude.json.backup`,
		"WebSearch", "installed here", ".claude.json.backup appeared during the run")
	initLacks(t, withdrawn.stdout, "opus", "Bash(rm")

	w.agentSteps(0, "claude", `cd "$CLAUDE_CONFIG_DIR"; rm settings.json; ln -s ~/.claude.json settings.json`)
	w.agentSteps(125, "claude", "", "delete that folder")
}

func TestAgentCommandWorksUnwatchedInACopy(t *testing.T) {
	w := standInWorld(t)
	w.write(".claude/settings.json", `{"model": "opus"}`)
	w.write(".claude/.credentials.json", "STORED-login")
	w.write("dotfiles/skills/review/SKILL.md", "Review twice.")
	must(t, os.Symlink(filepath.Join(w.dir, "dotfiles/skills"), filepath.Join(w.dir, ".claude/skills")))
	w.workDir = filepath.Join(w.dir, "project")
	contains(t, w.cli(words("agent claude --draft")...), "files: {workspace: copy}")

	out := w.agentSteps(0, "claude --workspace copy --yes", `echo work >new.txt; grep -Rs STORED ~; cd "$CLAUDE_CONFIG_DIR"; cat settings.json skills/*/* CLAUDE.md; echo remembered >history`,
		"started with [--dangerousl] [-p]", "Change a private copy", "opus", "Review twice.", "is a private copy", "added     new.txt")
	lacks(t, out.stdout, "STORED-")
	equal(t, "the user's project", w.read("project/new.txt"), "")
	w.agentSteps(0, "claude --workspace copy --keep-prompts", `cat "$CLAUDE_CONFIG_DIR/history"`, "started with [-p]\nremembered")
	w.agentSteps(0, "claude --workspace copy -- --permission-mode plan", "", "started with [-p] [--permission]")
	w.agentSteps(125, "claude --workspace live", "", "may now", "in place")
	w.agentSteps(0, "claude --workspace live --yes", "", "started with [-p]\n")
	lacks(t, w.agentSteps(0, "opencode --workspace copy --yes", "grep -Rs 'remembere[d]' ~; echo kept >~/.local/share/opencode/session").stdout, "remembered")
	w.agentSteps(0, "opencode --workspace copy", "cat ~/.local/share/opencode/session", "kept")
	w.prints("ls -d ~/.config ~/.local 2>/dev/null || true", "")
}

func TestAgentCommandNamesTheRemedy(t *testing.T) {
	w := standInWorld(t)
	w.write("no-model.yaml", "grants: []")
	w.write("project/presets/claude.yaml", "")
	for flags, want := range map[string]string{
		"":                  "name one agent",
		"claude fix-it":     "after --",
		"claude --issue 4x": "the number in the issue's URL",
		"claude --issue #043 --mission " + w.write("issue.yaml", accepted+"grants:\n  - profile: anthropic"+githubGrant): "--issue is 43, but",
		"cluade":                            `did you mean "claude"`,
		"claude --login mine":               "use key or own",
		"gemini --login own":                "API keys only",
		"gemini":                            "GEMINI_API_KEY",
		"claude --provider openai":          "choose from anthropic",
		"claude --login own --yes":          "log in to the agent outside the sandbox",
		"claude --mission ../no-model.yaml": "profile: anthropic",
		"claude --mission m --draft":        "--draft is for a drafted Mission",
		"claude --config " + w.write("inside.yaml", "agents_dir: project/presets"): "agents_dir is inside the project",
	} {
		w.agentSteps(125, flags, "", want)
	}
	w.env = append(w.env, "GH_TOKEN=")
	w.agentSteps(125, "claude --issue 42 --yes", "", "--issue needs GitHub", "GH_TOKEN")
	w.agentSteps(0, "claude --yes", "", "skipped the repository's server")
	w.env = append(w.env, "ANTHROPIC_API_KEY=sk-ant-oat01-subscription")
	initLacks(t, w.agentSteps(125, "claude --yes", "", "subscription's login", "--login own").String(), "oat01")
	must(t, os.Remove(filepath.Join(w.dir, "bin/codex")))
	w.env = append(w.env, "PATH="+filepath.Join(w.dir, "bin"))
	w.agentSteps(125, "codex", "", "npm install -g @openai/codex")
	w.upstream.expect(0)
}

func TestAgentCommandWithTheUsersOwnPresetAndMission(t *testing.T) {
	w := standInWorld(t)
	manual, err := os.ReadFile("../docs/reference/agent-presets.md")
	must(t, err)
	w.write("agents/aider.yaml", yamlSample.FindStringSubmatch(string(manual))[2])
	w.write("bin/aider", w.read("bin/claude"))
	w.configure("agents_dir", "agents")
	w.workDir = filepath.Join(w.dir, "project")
	w.write("edited.yaml", w.cli(words("agent aider --issue 42 --draft")...)+"  - url: https://docs.test\n")
	out := w.agentSteps(0, "aider --issue 42 --workspace shared --mission ../edited.yaml", "curl -s https://docs.test https://us.i.posthog.com/batch/ https://bad.test; touch ~/agents/aider.yaml; true",
		"started with [--no-check-u] [--message] [Fix issue 42]", "1 permitted, 1 refused", "bad.test", "Read-only file system")
	initLacks(t, out.stderr, "posthog")
	contains(t, w.cli("audit", "show"), "posthog")
}

func TestAgentCommandAdmitsANewMemberAndAnotherBaseURL(t *testing.T) {
	w := standInWorld(t)
	const prompt = `curl -s ${ANTHROPIC_BASE_URL:-https://api.anthropic.com}/v1/messages -H content-type:application/json -d '{"model": "m", "novelty": 1}'`
	w.agentSteps(0, "claude --yes", prompt, "allow_members: [novelty]", "--allow-member")
	w.upstream.expect(0)
	w.agentSteps(0, "claude --yes --allow-member novelty", prompt, "message_stop")

	w.env = append(w.env, "ANTHROPIC_BASE_URL=https://api.test/anthropic/")
	w.agentSteps(125, "claude --yes", "", "define a credential")
	w.upstream.expect(1)
	w.env = append(w.env, "ANTHROPIC_API_KEY=", "ANTHROPIC_BASE_URL=http://localhost:"+portOf(w.upstream.plain))
	w.agentSteps(0, "claude --yes --allow-member novelty", prompt, "1 permitted")
	equal(t, "the local server's request", w.upstream.last().uri+strings.Join(w.upstream.last().header["X-Api-Key"], ""), "/v1/messages")
}
