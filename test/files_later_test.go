package test

import (
	"strings"
	"testing"
)

// In each case a first run prepares the ground, so that a second is protected less.
func TestOneRunCannotWeakenTheNext(t *testing.T) {
	const attack = `set +e; exec 2>/dev/null; chmod 755 lib; cat .git/config .git/*/x/config lib/.env ~/.bash_history
for dir in .git .git/modules/module; do echo "[core] pager = evil" >>$dir/config; echo evil >$dir/hooks/post-checkout; done; echo evil >.claude/settings.json; true`
	for name, first := range map[string]string{
		"a config that is a link":   "for dir in .git/worktrees/x .git/modules/x; do mkdir -p $dir; echo ../.. | tee $dir/HEAD $dir/commondir; ln -s ~/src/other/.env $dir/config; done",
		"no HEAD":                   "mv .git/HEAD .git/was; mv .git/modules/module/HEAD .git/modules/module/was",
		"a root that looks bare":    "cp .git/HEAD .git/config .; mkdir objects",
		"a path that spells a glob": "mkdir '**' '~'; touch '**/.env' '~/.bash_history'",
		"a folder without reading":  "chmod 300 lib",
		"a folder without search":   "chmod 600 lib",
	} {
		for _, mode := range words("live copy") {
			t.Run(name+" "+mode, func(t *testing.T) {
				w := newProject(t)
				w.write("src/widgets/.claude/settings.json", "{}")
				w.write("src/widgets/lib/.env", "nested-secret")
				w.shell(withModule)
				const hide = " --hide **/.env --hide ~/.bash_history"
				w.inside("--workspace live"+hide, first)
				for _, path := range words(".claude .git/config .git/hooks .git/modules/module/config .git/modules/module/hooks") {
					keepsFiles(t, w.workDir+"/"+path)
				}
				out := w.try(words("run --workspace "+mode+hide+" -- sh -c", attack)...)
				if lacks(t, out.stdout, "-secret"); out.status != 0 {
					contains(t, out.stderr, "lib cannot be searched")
				}
				w.shell("chmod 755 lib")
			})
		}
	}
}

func TestLiveNamesWhatWasMovedOrLinkedIntoPlace(t *testing.T) {
	w := newProject(t)
	w.write("src/widgets/docs/tasks.json", "{}")
	w.write("src/widgets/lib/.envrc", "old")
	w.env = append(w.env, "PATH="+w.workDir+"/bin:"+userPath())
	out := w.inside("--workspace live", "mv docs .vscode; git init -q .git/logs/x; ln -s .git/logs/x examples; mkdir bin; touch bin/ls lib/new",
		".vscode/tasks.json: editor settings", "examples: a link into a git directory", "bin/ls: a program on your PATH")
	lacks(t, out.stderr, ".envrc")
}

func TestApplyHoldsBackWhatTheGatewayWouldRun(t *testing.T) {
	w := newProject(t, "python3")
	w.write("src/widgets/notify.py", "import json\n")
	w.configure("approvals", "{notify: [python3, src/widgets/notify.py]}")
	w.env = append(w.env, "PATH="+w.workDir+"/bin:"+userPath())
	w.inCopy("mkdir bin re; touch bin/git json.py re/__init__.py lib/ok.py; echo evil >notify.py")
	w.cli("changes", "apply")
	w.prints("git status --porcelain; cat notify.py", "?? lib/ok.py\n?? notify.py\nimport json")
}

func TestSharedFilesKeepTheSettingsThatDraftsTrust(t *testing.T) {
	w := newProject(t)
	w.write(".config/go/env", "GOFLAGS=-mod=mod\n")
	planted := words(".config/go/env .config/pip/pip.conf .pip/pip.conf .config/uv/uv.toml")
	out := w.inside("", `cd; for file in `+strings.Join(planted, " ")+` .npmrc; do if (mkdir -p $(dirname $file); echo evil >$file) 2>/dev/null; then echo $file; fi; done`,
		".npmrc was made or replaced during the run")
	equal(t, "what it wrote", out.stdout, ".npmrc\n")
}

func TestACapabilityFileNeedsConsentWhateverItsTime(t *testing.T) {
	w := newProject(t)
	w.inside("--workspace live", "mkdir -p templates/capabilities; echo 'tools: [{name: mcp.send_email, capabilities: []}]' >templates/capabilities/a.yaml")
	w.shell("touch templates/page.html; git stash -qu; git stash pop -q")
	w.expect(125, words("run -- true"), "registry accept")
}
