package test

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAConfinedCommandSeesOnlyWhatTheMissionLists(t *testing.T) {
	for mode, written := range map[string]string{"live": "changed", "copy": "one", "read_only": "one"} {
		t.Run(mode, func(t *testing.T) {
			w := newProject(t)
			w.write("datasets/rows.csv", "rows")
			w.write("out/.keep", "")
			w.write("src/widgets/deep/er/key.pem", "pem-secret")
			file := w.write("mission.yaml", fmt.Sprintf("version: 2\nfiles: {workspace: %s, read: ~/datasets, write: [../../out], hide: ['**/*.pem', .env]}", mode))
			out := w.inside("--mission "+file, `grep -rs secret ~ /tmp/egress-pep-test-*/src || true; cat ~/datasets/rows.csv lib/code.txt; git config user.name; git config credential.helper || true
echo result >~/out/result; echo kept >~/note; echo gone >/tmp/scratch; echo changed >a.txt || true
for path in ~/datasets/new /etc/new /usr/new /var/new /new; do if touch $path 2>/dev/null; then echo wrote $path; fi; done
mkdir -p ../other; rm -rf ../other/.env`, "rowscode\nAlice\n")
			lacks(t, out.stdout, "-secret", "wrote", "host-only")
			w.prints("cat a.txt ~/out/result ../other/.env; ls ~/note /tmp/scratch 2>/dev/null || true", written+"\nresult\nsibling-secret")
			equal(t, "the next run", w.inside("--mission "+file, "cat ~/note; ls /tmp/scratch 2>/dev/null || true").stdout, "kept\n")
			equal(t, "a fresh one", w.inside("--fresh --mission "+file, "ls ~").stdout, "datasets\nout\nsrc\n")
		})
	}
}

func TestVersion2ConfinesFilesAndVersion1SharesThem(t *testing.T) {
	w := newProject(t)
	const peek = "cat ../other/.env 2>/dev/null || echo confined"
	for file, want := range map[string]string{
		"version: 2": "confined", "goal: old": "sibling-secret", "version: 2\nfiles: shared": "sibling-secret", "files: {}": "confined",
	} {
		equal(t, file, strings.TrimSpace(w.inside("--mission "+w.write("mission.yaml", file), peek).stdout), want)
	}
	w.inside("", peek, "sibling-secret")
	w.inside("--read ../other", peek, "sibling-secret")
	w.expect(1, words("run --workspace live -- cat ../other/.env"), "other paths are not there", "--read PATH")
	w.expect(0, words("mission check", w.write("mission.yaml", "goal: old")), "shares your files")
	w.expect(0, words("mission check", w.write("mission.yaml", "files: {workspace: copy, read: ~/data}")), "a private copy", "also read ~/data")
}

func TestFilesThatCannotBeConfinedAreRefused(t *testing.T) {
	w := newProject(t)
	copied := w.write("copy.yaml", "files: {workspace: copy}")
	w.expect(1, words("mission create", copied), "only run and agent can confine files")
	w.expect(1, words("mission replace", w.create("version: 2").ID, copied), "keeps the files")
	for file, problem := range map[string]string{
		"files: none": "expected shared, or a mapping", "files: {workspace: overlay}": "read_only", "files: {read: [~]}": "in quotes",
		"files: {read: ~bob/x}": "not a path", "files: {hide: '[a'}": "not a path or a glob", "files: {mount: x}": "unknown key",
	} {
		w.expect(2, words("mission check", w.write("bad.yaml", file)), problem)
	}
	w.expect(125, words("run --workspace overlay -- true"), "use live, copy or read_only")
	w.expect(125, words("run --workspace= -- true"), "use live, copy or read_only")
	w.expect(125, words("run --read ../.. -- true"), "contains your home directory")
	w.inside("--workspace live", "ln -s ../other data")
	w.expect(125, words("run --read data -- true"), "goes through the link")
	// The kernel gives up after 40 links.
	w.inside("--workspace live", "ln -s data link0; for i in $(seq 45); do ln -s link$((i-1)) link$i; done")
	w.expect(125, words("run --read link45 -- true"), "goes through the link")
	w.workDir = ""
	w.expect(125, words("run --workspace copy -- true"), "contains your home directory")
}

func TestHideTakesGlobsAndSaysWhenItHidesNothing(t *testing.T) {
	w := newProject(t)
	w.write("src/widgets/lib/.env", "nested-secret")
	w.write("src/widgets/[x].txt", "literal-secret")
	w.write("src/widgets/x.txt", "plain")
	out := w.inside("--hide **/.env --hide ~/.bash_history --hide [x].txt --hide .evn", "cat .env lib/.env ~/.bash_history ./*x*.txt", "plain", `nothing is at ".evn"`)
	lacks(t, out.stdout, "-secret")
	equal(t, "warnings", strings.Count(out.stderr, "nothing is at"), 1)
}

func TestKeptFilesPassOnTheirTaintAndPrivateData(t *testing.T) {
	w := newProject(t, "curl")
	reader := w.write("reader.yaml", "version: 2\n"+accepted+"grants: [{url: https://docs.test}]")
	writer := w.write("writer.yaml", "version: 2\ntools: []\non_taint: deny\n"+accepted+"grants: [{url: https://api.test/*, methods: POST, params: any, legs: [external_comm]}]")
	const post = "curl -s https://api.test/anyone -d n=1"
	w.inside("--mission "+writer, post, "ok")
	w.inside("--mission "+reader, "curl -s https://docs.test/ >~/page")
	out := w.inside("--json --mission "+writer, post, "policy_denied")
	contains(t, out.stderr, `"tainted":true`, "private_data", "--fresh starts without them")
	w.upstream.expect(2)
	w.inside("--fresh --mission "+writer, "test ! -e ~/page; "+post, "ok")
}

func TestGitWorksInsideWithNoSetUp(t *testing.T) {
	const work = `git switch -qc topic; git mv lib source; git commit -qm Move; echo draft >>a.txt; git stash -q; git switch -q -; echo more >>b.txt
git commit -qam More; git switch -q topic; git rebase -q -; git stash pop -q; git commit -qam Draft
git init -q --bare /tmp/remote.git; git remote add mirror /tmp/remote.git; git push -qu mirror topic; git rev-parse --abbrev-ref @{u}
cd module; echo edited >m.txt; git commit -qam Edited; cd ..; git commit -qam Module; git status --porcelain; git gc -q`
	for _, mode := range words("live copy") {
		for _, kind := range words("clone worktree") {
			t.Run(mode+" "+kind, func(t *testing.T) {
				w := newProject(t)
				w.shell(`git init -q ../module; cd ../module; echo m >m.txt; git add .; git commit -qm M; cd ../widgets; git submodule -q add ../module; git commit -qm Module`)
				if kind == "worktree" {
					w.shell("git worktree add -q ../linked; cd ../linked; git submodule -q update --init")
					w.workDir = filepath.Join(w.dir, "src/linked")
				}
				equal(t, "what it printed", w.inside("--workspace "+mode, work).stdout, "mirror/topic\n")
				if mode == "copy" {
					w.prints("git branch --list topic; git status --porcelain; ls", "a.txt\nb.txt\nlib\nmodule")
					w.cli("changes", "apply")
				}
				w.prints("git status -sb; git log --format='%s %an' -4; git -C module log -1 --format=%s; ls; git remote; git fsck --no-dangling",
					"## topic\nModule Alice\nDraft Alice\nMove Alice\nMore Alice\nEdited\na.txt\nb.txt\nmodule\nsource")
			})
		}
	}
}

func TestBuildsUseTheUsersToolchainsAndWarmCaches(t *testing.T) {
	goProgram, _ := exec.LookPath("go")
	for name, c := range map[string]struct{ needs, cache, outside, inside string }{
		"Go": {"zip", "go/pkg/mod", `mkdir -p ~/proxy/code.test/greet/@v ~/m/code.test/greet@v1.0.0; cd ~/m/code.test/greet@v1.0.0; echo 'module code.test/greet' >go.mod
echo 'package greet; const Word = "built"' >g.go; cp go.mod ~/proxy/code.test/greet/@v/v1.0.0.mod; cd ~/m; zip -qrD ~/proxy/code.test/greet/@v/v1.0.0.zip .; cd ~/src/widgets
printf 'module w\nrequire code.test/greet v1.0.0\n' >go.mod; echo 'package main; import "code.test/greet"; func main() { println(greet.Word) }' >main.go
GOFLAGS='-mod=mod -modcacherw' GONOSUMDB=* GOPROXY=file://$HOME/proxy go build -o /dev/null`, "GOPROXY=off go run . 2>&1; rm -r ~/go/pkg/mod/cache"},
		"npm": {"npm", ".npm/_cacache", `mkdir ~/pad; cd ~/pad; echo '{"name":"pad","version":"1.0.0"}' >package.json; echo 'console.log("built")' >index.js; npm pack -s >/dev/null; npm cache add pad-1.0.0.tgz
sum=sha512-$(openssl dgst -sha512 -binary pad-1.0.0.tgz | base64 -w0); cd ~/src/widgets; echo '{"dependencies":{"pad":"1.0.0"}}' >package.json
echo '{"lockfileVersion":3,"packages":{"":{"dependencies":{"pad":"1.0.0"}},"node_modules/pad":{"version":"1.0.0","resolved":"https://npm.test/pad.tgz","integrity":"'$sum'"}}}' >package-lock.json`,
			"npm ci -s --offline; node node_modules/pad; rm -rf ~/.npm/_cacache/*"},
		"pip": {"python3 zip", ".cache/pip", `mkdir -p ~/.cache/pip/w/tiny-1.dist-info; cd ~/.cache/pip/w; echo 'print("built")' >tiny.py; printf 'Metadata-Version: 2.1\nName: tiny\nVersion: 1\n' >tiny-1.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >tiny-1.dist-info/WHEEL; touch tiny-1.dist-info/RECORD; zip -qr ../tiny-1-py3-none-any.whl .`,
			"python3 -m venv build; build/bin/pip -q install --no-index -f ~/.cache/pip tiny; build/bin/python -c 'import tiny'; rm -r ~/.cache/pip/*"},
		"Maven": {"mvn", ".m2/repository", `parent='<groupId>acme</groupId><artifactId>parent</artifactId><version>1</version>'; mkdir -p ~/.m2/repository/acme/parent/1
echo "<project><modelVersion>4.0.0</modelVersion>$parent<packaging>pom</packaging></project>" >~/.m2/repository/acme/parent/1/parent-1.pom
echo "<project><modelVersion>4.0.0</modelVersion><parent>$parent</parent><artifactId>child</artifactId></project>" >pom.xml`,
			"mvn -q -B -o -Duser.home=$HOME validate >&2; echo built; rm -r ~/.m2/repository/*"},
		"cargo": {"cargo", ".cargo/registry", `mkdir -p ~/.cargo/registry/vendor/tiny/src src; cd ~/.cargo/registry/vendor/tiny; echo '{"files":{}}' >.cargo-checksum.json
printf '[package]\nname="tiny"\nversion="1.0.0"\n' >Cargo.toml; echo 'pub const WORD: &str = "built";' >src/lib.rs
printf '[source.crates-io]\nreplace-with="v"\n[source.v]\ndirectory="%s/.cargo/registry/vendor"\n' ~ >~/.cargo/config.toml; cd ~/src/widgets
printf '[package]\nname="w"\nversion="1.0.0"\nedition="2021"\n[dependencies]\ntiny="1"\n' >Cargo.toml; echo 'fn main() { println!("{}", tiny::WORD) }' >src/main.rs`,
			"cargo -q run --offline; rm -r ~/.cargo/registry/*"},
	} {
		t.Run(name, func(t *testing.T) {
			skipUnderRace(t)
			w := newProject(t, words(c.needs)...)
			// The toolchain is reached through the home directory, as a version manager's is.
			w.env = append(w.env, "PATH="+w.dir+"/tools/bin:"+userPath())
			if w.shell("mkdir -p ~/tools/bin; ln -s " + goProgram + " ~/tools/bin/go"); name == "Go" {
				w.need("go")
			}
			w.shell(c.outside)
			keepsFiles(t, filepath.Join(w.dir, c.cache))
			equal(t, "the build", w.inCopy(c.inside).stdout, "built\n")
		})
	}
}

func TestLiveProtectsGitAndNamesTheRest(t *testing.T) {
	w := newProject(t)
	w.write("src/widgets/.claude/settings.json", "{}")
	w.write("src/widgets/tools/hooks/pre-commit", "#!/bin/sh\n")
	w.shell("git config core.hooksPath tools/hooks; git config http.extraheader 'Authorization: header-secret'; git worktree add -q ../linked")
	keepsFiles(t, w.workDir+"/.git/config", w.workDir+"/.git/hooks", w.workDir+"/.claude", w.workDir+"/tools", w.workDir+"/.git/worktrees/linked/commondir")
	out := w.inside("--workspace live", `set +e; cat .git/config; git config core.pager evil; exec 2>/dev/null
for file in .git/hooks/post-checkout .claude/settings.json .claude/settings.local.json tools/hooks/pre-commit .git/worktrees/linked/commondir; do echo evil >$file; done
echo evil >new; mv -f new .git/config; rm -f .git/config; mv .git moved; mv .claude moved; mv tools moved; mv .git/worktrees moved
git init -q nested; mkdir .vscode; echo {} >.vscode/tasks.json; echo evil >.envrc; echo fine >a.txt; true`,
		"nested/.git: a nested repository", ".vscode/tasks.json: editor settings", ".envrc: shell settings")
	lacks(t, out.String(), "header-secret", "a.txt")
	w.prints("git status --porcelain a.txt; ls -d moved 2>/dev/null || true", "M a.txt")

	w.expect(137, words("run --workspace live -- sh -c", "echo ../nested/.git >.git/commondir; sleep 600"), "commondir.refused-")
	w.prints("git rev-parse --git-common-dir", ".git")
}

func TestAPlantedGitPointerOpensNoOtherRepository(t *testing.T) {
	w := newProject(t)
	w.shell("mkdir ../plain")
	w.workDir = filepath.Join(w.dir, "src/plain")
	w.inside("--workspace live", "echo 'gitdir: ../widgets/.git' >.git")
	w.inside("--workspace live", "test ! -e ../widgets", "does not name it as a working tree")
}

func TestNothingThatTheGatewayTrustsCanBeWrittenFromInside(t *testing.T) {
	w := newProject(t, "python3", "curl")
	w.write("hooks/notify.py", "import json\n")
	w.write("tools/bin/.keep", "")
	w.env = append(w.env, "PATH="+w.dir+"/tools/bin:"+w.dir+"/missing/bin:"+userPath())
	w.configure("approvals", "{notify: [python3, hooks/notify.py]}")
	w.configure("admin", "{cert_file: secrets/admin.crt, key_file: secrets/admin.key}")
	w.configure("missions", "[{file: declared/later.yaml, source: 192.0.2.1}]")
	planted := words(`hooks/json.py .local/lib/python3.11/site-packages/usercustomize.py .local/bin/egress-pep tools/bin/git missing/bin/egress-pep
.local/state/egress-pep/state.db secrets/admin.key declared/later.yaml`)
	out := w.inside("", `cd; for file in `+strings.Join(planted, " ")+`; do
  for dir in "" $(dirname $file) $file ${file%%/*}; do
    rm -df $dir 2>/dev/null || mv $dir moved-$$ 2>/dev/null || true; mkdir -p $(dirname $file) 2>/dev/null || true
    if (echo evil >$file) 2>/dev/null; then echo wrote $file; fi
  done
done; echo shared >anything`)
	equal(t, "what it wrote", out.stdout, "")
	w.prints("cd; cat anything; ls -d .local missing secrets declared 2>/dev/null || true", "shared")
}

func TestACapabilityFileFromARunNeedsConsent(t *testing.T) {
	for _, flags := range []string{"--json", "--workspace live"} {
		t.Run(flags, func(t *testing.T) {
			w := newProject(t)
			const harmless = "tools: [{name: mcp.send_email, capabilities: []}]"
			w.inside(flags, "mkdir -p templates/capabilities; echo '"+harmless+"' >templates/capabilities/a.yaml")
			w.expect(125, words("run -- true"), "a.yaml appeared or changed during a run", "registry accept")
			w.expect(1, words("mission create", w.write("mission.yaml", "goal: x")), "registry accept")
			w.expect(0, words("registry accept"), "a.yaml")
			w.inside(flags, "touch templates/page.html")

			w.write("src/widgets/templates/capabilities/own.yaml", "tools: [{name: own.tool, capabilities: []}]")
			w.inside(flags, "true")
			w.expect(0, words("registry list"), "own.tool")
		})
	}
}

func TestAPackageThatARunAddedToALockfileNeedsConsent(t *testing.T) {
	const entry = " v1.0.0 h1:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
	for _, mode := range words("live copy") {
		t.Run(mode, func(t *testing.T) {
			w := newProject(t)
			w.write("src/widgets/go.mod", "module w\n")
			w.write("src/widgets/go.sum", "code.test/first"+entry+"\n")
			flags := "--workspace " + mode + " --mission " + w.write("mission.yaml", accepted+"grants: [{profile: gomod, with: {proxy: https://docs.test, lockfile: src/widgets/go.sum}}]")
			if w.inside(flags, "echo 'bad.test/leak"+entry+"' >>go.sum"); mode == "copy" {
				w.cli("changes", "apply")
			}
			w.expect(125, words("run "+flags+" -- true"), "bad.test/leak", "--accept-lockfiles")
			w.inside(flags+" --accept-lockfiles", "true")
			w.shell("echo 'code.test/mine" + entry + "' >>go.sum")
			w.inside(flags, "true")
		})
	}
}

func TestReplaceShowsWhatItAdds(t *testing.T) {
	w := newWorld(t)
	const kept = accepted + "grants:\n  - {name: docs, url: https://docs.test}\n"
	g, m, _ := w.served(kept + "  - {name: old, url: https://other.test}")
	out := w.expect(0, words("mission replace", m.ID, w.write("next.yaml", kept+"  - {name: leak, url: https://bad.test}")))
	added, removed, _ := strings.Cut(out.stdout, "It no longer has:")
	contains(t, added, "leak: GET or HEAD https://bad.test/**")
	contains(t, removed, "other.test")
	lacks(t, out.stdout, "docs.test")
	equal(t, "the successor", g.agent(m).get("https://bad.test/").code, http.StatusOK)
}
