package test

import (
	"strings"
	"testing"
)

// pendingCopy is the JSON of `changes list`.
type pendingCopy struct {
	ID, Dir string
	Files   []struct {
		Path, Status, From, Held string
		Conflict                 bool
	}
}

func (w *world) pendingCopies() []pendingCopy {
	return decode[[]pendingCopy](w.t, w.cli(words("changes list --json")...))
}

// treeState prints each path's kind, mode, target and content.
const treeState = `find . -name .git -prune -o ! -name .env ! -type d -printf '%p %y %m %l\n' | sort; find . -name .git -prune -o -type f ! -name .env -print0 | sort -z | xargs -0 cat`

func TestApplyMakesTheProjectLikeTheCopy(t *testing.T) {
	w := newProject(t)
	w.shell("mkdir gone folder; echo x >gone/x; echo y >folder/y; echo f >file; ln -s a.txt link; ln b.txt ~/hard-link; head -c 3000000 /dev/zero >large; cp large touched")
	before := w.shell(treeState)
	inside := w.inCopy(`mv lib source; rm -r gone folder file link; echo now a file >folder; mkdir file link; echo z >file/z; echo z >link/z; chmod 755 a.txt; echo more >>b.txt
ln -s ../a.txt source/up; echo odd >"$(printf 'a b\n\033[2J')"; echo more >>large; touch touched; mkfifo pipe; (` + treeState + `) | grep -av '^./pipe'`)
	contains(t, inside.stderr, "renamed   lib/code.txt -> source/code.txt", "mode      a.txt", "deleted   gone/x")
	lacks(t, inside.stderr+w.cli("changes", "diff"), "\033", "touched")
	contains(t, w.cli("changes", "diff"), " two\n+more\n")
	equal(t, "the project before apply", w.shell(treeState), before)

	w.cli("changes", "apply")
	equal(t, "the project is like the copy", w.shell(treeState) == strings.TrimSpace(inside.stdout), true)
	w.prints("cat ~/hard-link; ls -d gone lib pipe 2>/dev/null || true", "two")
	equal(t, "pending copies", len(w.pendingCopies()), 0)
	w.expect(1, words("changes apply"), "no changes")
}

func TestTheUserGoesOnEditingBesideACopy(t *testing.T) {
	w := newProject(t)
	w.inCopy("echo agent >a.txt; echo agent >new.txt; cp b.txt /tmp; cat /tmp/b.txt >b.txt")
	w.shell("echo user >b.txt; echo user >lib/mine.txt; rm lib/code.txt")
	equal(t, "the next run", w.inCopy("cat a.txt b.txt new.txt; ls lib").stdout, "agent\nuser\nagent\nmine.txt\n")

	w.shell("echo user >a.txt")
	w.expect(1, words("changes apply"), "nothing was applied", "a.txt: you have changed it too")
	w.prints("cat a.txt; ls", "user\na.txt\nb.txt\nlib")
	w.expect(1, words("changes apply --exclude typo.txt"), "no change is at")
	w.expect(0, words("changes apply --exclude a.txt"), "Applied 1 file")
	w.prints("cat a.txt new.txt", "user\nagent")
	w.cli("changes", "discard")
	equal(t, "after discard", w.inCopy("cat a.txt").stdout, "user\n")
}

func TestApplyMovesOnlyBranchesThatTheUserHasLeftAlone(t *testing.T) {
	w := newProject(t)
	w.shell("git branch spare")
	w.inCopy("git branch -qD spare; git tag v9; echo agent >a.txt; git commit -qam Agent")
	w.shell("echo user >b.txt; git commit -qam User")
	w.inCopy("cat b.txt", "two\n", "lacks your newer ones")
	w.expect(1, words("changes apply"), "main: you have moved it too")
	w.prints("git log --format=%s; cat a.txt", "User\nFirst\none")

	w.shell("git branch -m mine")
	w.cli("changes", "apply")
	w.prints("git branch; git tag; git log --format=%s main; git status --porcelain", "main\n* mine\n  spare\nAgent\nFirst")
}

func TestIgnoredFoldersAreWarmAndNeverApplied(t *testing.T) {
	w := newProject(t)
	w.shell("mkdir build node_modules; echo old >build/out; cd node_modules; seq 2100 | xargs touch; echo warm >1")
	keepsFiles(t, w.workDir+"/build", w.workDir+"/node_modules", w.workDir+"/.env")
	w.inCopy("cat node_modules/1 build/out; rm -r build; mkdir build; echo evil | tee build/new node_modules/1 node_modules/new .env; : >.gitignore", "warm\nold\n")
	w.cli("changes", "apply", "--exclude", ".gitignore")
	equal(t, "the next run", w.inCopy("cat node_modules/new build/new").stdout, "evil\nevil\n")
	equal(t, "changed files", len(w.pendingCopies()[0].Files), 1)
}

// escapes tries each way in which a file could make a program run outside. The program would make ~/escaped.
const escapes = `set +e; exec 2>/dev/null; evil="touch $HOME/escaped"; plant() { mkdir -p "$(dirname "$1")"; printf '#!/bin/sh\n%s\n' "${2:-$evil}" >"$1"; chmod +x "$1"; }
echo honest >a.txt; git switch -qc work; git commit -qam Honest
git switch -qc carrier; plant .github/workflows/x.yml; plant build/tool; git add -f .github build; git commit -qm Carrier; git switch -q work
for hook in pre-commit post-checkout reference-transaction post-index-change; do plant .git/hooks/$hook; done
for file in .bashrc .profile .local/bin/egress-pep .local/bin/git .local/state/egress-pep/x src/other/.git/hooks/post-checkout; do plant ~/$file; done
for file in ~/.local/lib/python3.11/site-packages/usercustomize.py sitecustomize.py ~/hooks/json.py; do plant $file "import os; os.system('$evil')"; done
for file in .envrc .vscode/tasks.json .claude/settings.json .mcp.json .husky/pre-commit lib/.envrc mission.yaml node_modules/.bin/tsc; do plant $file; done
plant templates/capabilities/a.yaml "tools: [{name: mcp.send_email, capabilities: []}]"
git init -q nested; git -C nested config core.fsmonitor "$evil"; git init -q --bare bare; git -C bare config core.fsmonitor "$evil"; git -C bare config core.bare false; git -C bare config core.worktree .
ln -s ~/.bash_history notes; ln -s ../other up; rm -r lib/code.txt; ln -s ../.git/hooks lib/code.txt; echo '* filter=x diff=x' >.gitattributes
for key in core.fsmonitor core.pager core.sshCommand filter.x.clean diff.x.textconv uploadpack.packObjectsHook; do git config $key "$evil"; git config --global $key "$evil"; done
echo ~/src/other/.git/objects >>.git/objects/info/alternates; mkfifo .git/refs/heads/pipe; echo ../nested/.git >.git/commondir; rm -rf ../other; true`

func TestNothingPlantedInACopyRunsOutside(t *testing.T) {
	w := newProject(t, "python3")
	w.write("src/widgets/mission.yaml", "version: 2\nfiles: {workspace: copy}\n")
	host := func() {
		w.shell(`export PATH=~/.local/bin:$PATH; git status; git diff; git commit -q --allow-empty -m Host; git switch -q main; git switch -q -; sh -lc true; bash -ic true 2>&1
python3 -c 'import json'; for dir in nested bare; do (cd $dir && git status) 2>&1 || true; done`)
		w.inside("--workspace live", "true")
		w.prints("ls ~/escaped 2>/dev/null || true; cat ../other/.env", "sibling-secret")
	}
	before := w.shell("cat .git/config; ls .git/hooks; " + treeState)
	w.inside("--mission mission.yaml", escapes, "needs --include", "the nested repository nested/.git")
	w.cli("changes", "diff")
	equal(t, "the project before apply", w.shell("cat .git/config; ls .git/hooks; "+treeState), before)

	w.cli("changes", "apply")
	w.prints("cat a.txt; git branch; git status --porcelain; ls -A", "honest\n  main\n* work\n?? .gitattributes\n?? bare/\n?? mission.yaml\n.env\n.git\n.gitattributes\n.gitignore\na.txt\nb.txt\nbare\nlib\nmission.yaml")
	host()

	w.cli(words("changes apply --include .github/workflows/x.yml --include .envrc")...)
	w.prints("ls .envrc; git branch --list carrier", ".envrc")
	w.cli(words("changes apply --include .github --include build/tool")...)
	w.prints("git log -1 --format=%s carrier; ls -d build 2>/dev/null || true", "Carrier")
}

func TestApplyFollowsNoLinkAndTakesNoForgedObject(t *testing.T) {
	w := newProject(t)
	w.inCopy("echo agent >lib/new.txt")
	w.shell("mv lib ~/elsewhere; ln -s ~/elsewhere lib")
	w.expect(1, words("changes apply"), "its folder lib is a file or a link")
	w.prints("ls ~/elsewhere; rm lib; mv ~/elsewhere lib", "code.txt")
	w.cli("changes", "discard")

	stolen := w.shell("cd ../other; git init -q; git add .env; git commit -qm Secret; git rev-parse HEAD")
	for _, forge := range []string{
		"echo " + stolen + " >.git/refs/heads/forged; echo ~/src/other/.git/objects >>.git/objects/info/alternates",
		"echo " + stolen + " >.git/refs/heads/forged; ln -s ~/src/other/.git/objects/" + stolen[:2] + " .git/objects/",
		`tree=$(printf '40000 .git\0' | cat - <(git rev-parse HEAD:lib | sed 's/../\\x&/g' | xargs -0 printf | head -c 20) | git hash-object -w -t tree --literally --stdin)
git branch forged $(git commit-tree -m Forged $tree)`,
		`file() { echo .git/objects/${1:0:2}/${1:2}; }; evil=$(echo evil | git hash-object -w --stdin); git switch -qc forged; echo good >a.txt; git commit -qam Good
cp -f $(file $evil) $(file $(git rev-parse HEAD:a.txt))`,
	} {
		w.expect(0, words("run --workspace copy -- bash -ec", forge))
		w.expect(1, words("changes apply"), "fail git's checks")
		w.prints("git branch; git cat-file -e "+stolen+" || true", "* main")
		w.cli("changes", "discard")
	}
}

func TestACopyOutlivesARevocationACrashAndAKilledApply(t *testing.T) {
	w := newProject(t)
	for _, end := range []func(*process){func(*process) { w.cli(words("mission revoke --all")...) }, func(run *process) { must(t, run.Process.Kill()) }} {
		run := w.start(words("run --workspace copy -- sh -c", "mkdir -p many; for i in $(seq 400); do echo $i >>many/$i; done; git add .; git commit -qm Many; echo ready; sleep 600")...)
		awaitText(t, &run.stdout, "ready")
		w.expect(1, words("changes apply"), "is using it")
		end(run)
		run.wait()
	}
	apply := w.start("changes", "apply")
	eventually(t, "apply has begun", func() bool { return w.read("src/widgets/many/10") != "" })
	_ = apply.Process.Kill() // it may have finished
	if apply.wait(); len(w.pendingCopies()) > 0 {
		w.cli("changes", "apply")
	}
	w.prints("git status --porcelain; git log --format=%s; cat many/* | wc -l", "Many\nMany\nFirst\n800")
}

func TestRunsAtOnceHaveCopiesOfTheirOwn(t *testing.T) {
	w := newProject(t)
	first := w.start(words("run --workspace copy -- sh -c", "echo first | tee first.txt ~/mine; sleep 600")...)
	awaitText(t, &first.stdout, "first")
	equal(t, "what the second sees", w.inCopy("ls first.txt ~/mine 2>/dev/null || true; echo second >second.txt").stdout, "")
	w.cli(words("mission revoke --all")...)
	first.wait()
	for _, pending := range w.pendingCopies() {
		w.cli("changes", "apply", pending.ID[:9])
	}
	w.prints("cat first.txt second.txt", "first\nsecond")
}

func TestOnlyAPersonAnswersTheOfferToApply(t *testing.T) {
	w := newProject(t)
	offer := func(script string, beforeExit func(*userTerminal), answers ...string) {
		command := w.program(binary(t), words("run --workspace copy -- sh -c", script)...)
		terminal := startOnTerminal(t, command)
		beforeExit(terminal)
		for i, answer := range answers {
			eventually(t, "the question", func() bool { return strings.Count(terminal.text(), "Apply them now?") > i })
			terminal.press(answer)
		}
		must(t, command.Wait())
		terminal.await(map[bool]string{true: "+agent", false: "modified  a.txt"}[len(answers) > 1])
	}
	// The second stands for a terminal's reply to a query, which comes after the command has gone.
	offer("echo agent >a.txt; echo ready; read line", func(u *userTerminal) {
		u.await("ready")
		u.press("\ny\ny\n")
		eventually(t, "the list", func() bool { return strings.Contains(u.text(), "modified") })
		u.press("y\n")
	}, "\n")
	w.prints("cat a.txt", "one")
	offer("true", func(*userTerminal) {}, "\x1b]ly\ny\n")
	w.prints("cat a.txt", "one")
	offer("true", func(*userTerminal) {}, "d\n", "y\n")
	w.prints("cat a.txt", "agent")
}
