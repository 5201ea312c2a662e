package test

import (
	"path/filepath"
	"testing"
)

// copyCase is what the user does before and after a run in a copy, and what comes of applying it.
type copyCase struct {
	before, inside, meanwhile string
	// listed is in the run's list of changes, and refused in the error of apply.
	listed, refused string
	// check prints want after apply, and again does so in the next run.
	check, want, again, wantAgain string
}

const withModule = `git init -q ../module; cd ../module; echo m >m.txt; echo '*.tmp' >.gitignore; git add .; git commit -qm M; cd ../widgets; git submodule -q add ../module; git commit -qm Module;`

const withNested = `git init -q inner; cd inner; echo i >i.txt; echo local >.gitignore; git add .; git commit -qm I; echo mine >local;`

var copyCases = map[string]copyCase{
	"a tag, a remote and the index last to the next run": {
		inside:    "git tag v1; git remote add up /up; echo x >>a.txt; git add a.txt; git switch -q --detach; git commit -q --allow-empty -m Loose -o; git tag loose; git switch -q main",
		meanwhile: "git tag mine", again: "git tag; git remote; git status --porcelain; git log -1 --format=%s loose", wantAgain: "loose\nmine\nv1\nup\nM  a.txt\nLoose\n",
	},
	"an unfinished merge lasts, and is named": {
		before: "git switch -qc side; echo side >a.txt; git commit -qam Side; git switch -q main; echo main >a.txt; git commit -qam Main",
		inside: "git merge -q side || true", listed: "the unfinished merge", meanwhile: "git status", again: "git status --porcelain", wantAgain: "UU a.txt\n",
	},
	"an unfinished rebase is not applied": {
		before: "git switch -qc side; echo side >a.txt; git commit -qam Side; git switch -q main; echo main >a.txt; git commit -qam Main",
		inside: "git rebase -q side || true", refused: "a rebase is not finished", check: "cat a.txt", want: "main",
	},
	"the user has pulled the commit and gone on": {
		inside:    "echo agent >a.txt; git rm -q b.txt; git commit -qam Agent; git bundle create -q ~/pushed main",
		meanwhile: "git pull -q $(find ~ -name pushed) main; echo later | tee a.txt b.txt; git add .; git commit -qm Later",
		again:     "cat a.txt b.txt; git log -1 --format=%s; git status --porcelain", wantAgain: "later\nlater\nLater\n",
	},
	"the user has moved HEAD, and the command is on another branch": {
		before: "git switch -qc old; git rm -q b.txt; echo old >a.txt; git commit -qam Old; git switch -q main",
		inside: "git switch -q old; echo fix >fix.txt; git add .; git commit -qm Fix; echo draft >draft.txt", meanwhile: "git commit -q --allow-empty -m Mine",
		check: "git status -sb; git log -1 --format=%s old", want: "## main\n?? draft.txt\nFix", again: "git status -sb; cat a.txt b.txt", wantAgain: "## main\n?? draft.txt\none\ntwo\n",
	},
	"the command has stashed the user's work": {
		before: "echo mine >a.txt; echo mine >notes", inside: "git stash -qu; echo agent >b.txt", listed: "may be in the copy's stash", check: "cat a.txt notes b.txt", want: "mine\nmine\nagent",
	},
	"a submodule has its own rules": {
		before: withModule, inside: "cd module; mkdir build; touch build/kept x.tmp", check: "ls module module/build", want: "module:\nbuild\nm.txt\n\nmodule/build:\nkept",
	},
	"a commit waits for its submodule's": {
		before: withModule, inside: "cd module; touch .envrc; git add .; git commit -qm Held; cd ..; git commit -qam Outer", check: "git log -1 --format=%s", want: "Module",
	},
	"a large file that the user only touched": {
		before: "head -c 3000000 /dev/zero >large", inside: "echo agent >large", meanwhile: "touch large", check: "cat large", want: "agent",
	},
	"a branch whose name is in the way": {
		before: "git branch feat", inside: "git branch -m feat feat/x; echo agent >a.txt", refused: "'refs/heads/feat' exists", check: "cat a.txt", want: "one",
	},
	"a branch whose name git refuses": {
		inside: "git rev-parse HEAD >.git/refs/heads/a.; echo agent >a.txt", refused: "refs/heads/a.", check: "cat a.txt", want: "one",
	},
	"a tracked file moves within an ignored folder": {
		before: "mkdir build; echo x >build/a; git add -f build; git commit -qm Forced", inside: "git mv build/a build/b", listed: "may have moved", check: "ls build", want: "a",
	},
	"a nested repository": {
		before: withNested + "git remote add origin https://me:url-secret@git.test/x; git config core.hooksPath tools",
		inside: "cd inner; ! grep secret .git/config; echo agent | tee i.txt local; git commit -qam Agent; mkdir tools; touch tools/pre-commit", listed: "the commits in the nested repository inner/.git",
		meanwhile: "git -C inner commit -q --allow-empty -m Mine", check: "cat inner/i.txt inner/local; ls inner", want: "agent\nmine\ni.txt\nlocal",
		again: "git -C inner log -1 --format=%s", wantAgain: "Agent\n",
	},
	"a sparse checkout": {inside: "git sparse-checkout set other", listed: "a sparse checkout", check: "ls lib", want: "code.txt"},
	"Git LFS objects":   {inside: "mkdir -p .git/lfs/objects; git commit -q --allow-empty -m Large", listed: "the Git LFS objects"},
	"a file that is partly staged": {
		before: "echo staged >a.txt; git add a.txt; echo more >>a.txt", inside: "git commit -qam All", refused: "git restore --staged",
	},
	"what the command's own rules ignore": {
		inside: "mkdir .venv out; echo '*' >.venv/.gitignore; echo out/ >>.gitignore; touch .venv/x out/y", check: "git status --porcelain --ignored", want: "M .gitignore\n!! .env",
	},
	"what was ignored stays so once the rules have changed": {
		inside: "mkdir build; touch build/tool; : >.gitignore", again: "touch next", check: "egress-pep changes apply >/dev/null 2>&1; ls", want: "a.txt\nb.txt\nlib\nnext",
	},
	"a private folder, and the name of apply's own draft": {
		inside: "mkdir -m 700 keys; touch keys/a keys/.egress-pep-apply", check: "stat -c %a keys; ls -A keys", want: "700\na",
	},
	"the user's own hooks folder": {
		before: "git config --global core.hooksPath checks; git config include.path '~/src/widgets/more.cfg'; printf '[core]\\nfsmonitor = lib/watch\\n' >more.cfg",
		inside: "mkdir checks; touch checks/pre-commit lib/watch; echo >more.cfg", check: "ls . lib; wc -l <more.cfg", want: ".:\na.txt\nb.txt\nlib\nmore.cfg\n\nlib:\ncode.txt\n2",
	},
	"a sparse file of a terabyte": {inside: "truncate -s 1T huge a.txt", listed: "huge (1099511 MB)", meanwhile: "egress-pep changes discard", check: "cat a.txt", want: "one"},
	"a few trees that have billions of paths": {
		inside: `entry="100644 blob $(git rev-parse HEAD:a.txt)"; for i in $(seq 12); do tree=$(for n in $(seq 10); do printf '%s\t%s\n' "$entry" $n; done | git mktree); entry="040000 tree $tree"; done
git branch bomb $(git commit-tree -m Bomb $tree)`, refused: "fail git's checks", check: "git branch", want: "* main",
	},
	"a home directory that the command has spoilt": {
		inside: "rm ~/.gitconfig; mkdir -p ~/.gitconfig/a/b; chmod 0 ~/.gitconfig/a", again: "git config user.name", wantAgain: "Alice\n",
	},
}

func TestApplyKeepsBothSidesWork(t *testing.T) {
	for name, c := range copyCases {
		t.Run(name, func(t *testing.T) {
			w := newProject(t)
			w.env = append(w.env, "PATH="+filepath.Dir(binary(t))+":"+userPath())
			w.shell(c.before)
			w.inCopy(c.inside, c.listed)
			if w.shell(c.meanwhile); c.refused != "" {
				w.expect(1, words("changes apply"), "nothing was applied", c.refused)
			} else if len(w.pendingCopies()) > 0 {
				w.cli("changes", "apply")
			}
			if c.again != "" {
				equal(t, "the next run", w.inCopy(c.again).stdout, c.wantAgain)
			}
			equal(t, c.check, w.shell(c.check), c.want)
		})
	}
}

func TestAnEditOutlastsARunThatHidesItsFile(t *testing.T) {
	w := newProject(t)
	w.inCopy("echo agent | tee a.txt lib/code.txt")
	out := w.inside("--workspace copy --hide a.txt --read lib", "cat a.txt lib/code.txt", "git tracks the hidden a.txt", "the change to lib/code.txt")
	equal(t, "what that run sees", out.stdout, "agent\ncode\n")
	w.cli("changes", "apply")
	w.prints("cat a.txt lib/code.txt", "one\ncode")
	w.inCopy("true")
	w.cli("changes", "apply")
	w.prints("cat a.txt lib/code.txt", "agent\nagent")
}

func TestACopyIsKeptWhenItsProjectMoves(t *testing.T) {
	w := newProject(t)
	w.inCopy("echo agent >a.txt")
	w.shell("mv ../widgets ../renamed")
	w.workDir = w.dir
	w.expect(1, words("changes list --all"), "move that back", "copy/files")
}
