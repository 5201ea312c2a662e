package test

import (
	"crypto/sha512"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// underDraft runs a script in ~/project, under the Mission that `mission init` wrote there.
func (w *world) underDraft(script string, pieces ...string) {
	w.t.Helper()
	w.workDir = filepath.Join(w.dir, "project")
	w.inside("--mission mission.yaml", script, pieces...)
	w.workDir = ""
}

// managersWorld has an empty repository, and clients that no setting points anywhere.
func managersWorld(t *testing.T, tools string) *world {
	t.Helper()
	w := packagesWorld(t)
	w.shell("rm -r project .config/pip .config/go/env")
	w.env = slices.DeleteFunc(w.env, func(variable string) bool { return strings.HasPrefix(variable, "npm_config_registry=") })
	w.env = append(w.env, "ANTHROPIC_API_KEY=made-up", "GITHUB_TOKEN=made-up", "GH_TOKEN=made-up")
	w.initRepository("https://github.com/acme/widgets.git")
	if tools != "" {
		w.useTools(tools)
	}
	return w
}

func openRegistries() string {
	return accepted + `grants:
  - {profile: npm, with: {registry: "` + packagesNPM + `"}}
  - {profile: npm, with: {registry: "` + publicNPM() + `"}}
  - {profile: npm, with: {registry: "` + publicYarn + `"}}
  - {profile: pypi, with: {index: "` + packagesIndex + `", files: "` + packagesFiles + `"}}
  - {profile: pypi, with: {index: "` + publicIndex + `", files: "` + publicFiles + `"}}`
}

// Each client writes its own lockfile, for a project in a subfolder that has an alias, a
// scoped package and a workspace.
func TestPackageManagersUnderTheDraft(t *testing.T) {
	const (
		useNode   = `; node -p '[require("alias"), require("@acme/tool")].join(" ")'`
		useBerry  = `; yarn node -p '[require("alias"), require("@acme/tool")].join(" ")'`
		usePython = `; .venv/bin/python -c 'import tiny_lib; print("pad @acme/tool")'`
		privately = "npm_config_registry=" + packagesNPM
	)
	for _, c := range []struct{ name, tools, setting, lock, install, add string }{
		{"npm", "", privately, "npm install --no-audit", "npm ci --no-audit" + useNode, "npm install unlocked"},
		{"pnpm", "npm", "", "pnpm install", "pnpm install --frozen-lockfile" + useNode, "pnpm add -w unlocked"},
		{"pnpm, private", "npm", "pnpm_config_registry=" + packagesNPM, "pnpm install", "pnpm install --frozen-lockfile" + useNode, "pnpm add -w unlocked"},
		{"yarn 1", "npm", privately, "yarn install", "yarn install --frozen-lockfile" + useNode, "yarn add -W unlocked"},
		{"yarn 4", "berry", "", "yarn install", "yarn install --immutable" + useBerry, "yarn add unlocked"},
		{"yarn 4, private", "berry", "YARN_NPM_REGISTRY_SERVER=" + packagesNPM, "yarn install", "yarn install --immutable" + useBerry, "yarn add unlocked"},
		{"uv", "conda", "", "uv lock", "uv sync --locked" + usePython, "uv add unlocked"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := managersWorld(t, c.tools)
			w.env = append(w.env, strings.Fields(c.setting)...)
			if c.name == "uv" {
				w.write("project/app/pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.8'\ndependencies = ['Tiny.Lib<2']\n")
			} else {
				w.write("project/app/package.json", `{"name": "app", "version": "1.0.0", "private": true, "workspaces": ["own"], "bundleDependencies": ["@acme/tool"],
					"dependencies": {"alias": "npm:pad@^1.0.0", "@acme/tool": "1.0.0"}}`)
				w.write("project/app/own/package.json", `{"name": "own", "version": "1.0.0", "dependencies": {"pad": "1.0.0"}}`)
				w.write("project/app/pnpm-workspace.yaml", "packages: [own]\nupdateNotifier: false\n")
				w.write("project/app/.npmrc", "update-notifier=false\n")
				w.write("project/app/.yarnrc", "disable-self-update-check true\n")
				w.write("project/app/.yarnrc.yml", "enableTelemetry: false\n")
			}
			w.expect(0, w.confine(openRegistries(), "sh", "-ec", "cd project/app; "+c.lock))
			w.shell("rm -rf .npm .cache .yarn .local/share/pnpm project/app/node_modules project/app/own/node_modules project/app/.yarn")
			before := len(w.upstream.all())

			initLacks(t, w.initMission(0, "").stderr, "skipped", "commented out")
			w.underDraft("cd app; "+c.install, "pad @acme/tool\n", " 0 refused")
			if downloads := fmt.Sprint(w.upstream.all()[before:]); !strings.Contains(downloads, ".tgz") && !strings.Contains(downloads, ".whl") {
				t.Errorf("nothing was downloaded: %s", downloads)
			}
			w.underDraft("cd app; ! "+c.add, "/unlocked")
			w.packagesLeaked()
		})
	}
}

func TestCorepackFetchesTheNamedManager(t *testing.T) {
	for _, c := range []struct{ manager, setting, file string }{
		{"pnpm@9.0.0", "", publicNPM() + "/pnpm/-/pnpm-9.0.0.tgz"},
		{"pnpm@9.0.0", "COREPACK_NPM_REGISTRY=" + packagesNPM, packagesNPM + "/pnpm/-/pnpm-9.0.0.tgz"},
		{"yarn@1.22.0", "", publicYarn + "/yarn/-/yarn-1.22.0.tgz"},
		{"yarn@4.0.0", "", "https://repo.yarnpkg.com/4.0.0/packages/yarnpkg-cli/bin/yarn.js"},
	} {
		t.Run(c.file, func(t *testing.T) {
			w := managersWorld(t, "corepack")
			w.env = append(w.env, strings.Fields(c.setting)...)
			name, version, _ := strings.Cut(c.manager, "@")
			content := []byte(`console.log("the named manager")`)
			if filepath.Ext(c.file) == ".tgz" {
				content = w.packagesTarball(map[string]string{"package/bin/pnpm.cjs": string(content), "package/bin/yarn.js": string(content)})
			}
			w.servePackages(map[string][]byte{c.file: content, packagesNPM + "/" + name + "/" + version: fmt.Appendf(nil, `{"dist": {"tarball": %q}}`, c.file)})
			w.write("project/package.json", fmt.Sprintf(`{"packageManager": "%s+sha512.%x"}`, c.manager, sha512.Sum512(content)))
			w.write("project/pnpm-lock.yaml", "lockfileVersion: '9.0'\npackages: {pad@1.0.0: {}}\n")
			w.initMission(0, "")
			w.underDraft(name+" --version", "the named manager\n", " 0 refused")
			sent := len(w.upstream.all())
			w.underDraft("cd; ! corepack "+c.manager+"-other --version", " 1 refused")
			w.upstream.expect(sent)
		})
	}
}

func TestInitGrantsNoHostThatALockfileNames(t *testing.T) {
	w := managersWorld(t, "")
	w.write("project/yarn.lock", "pad@^1:\n  version \"1.0.0\"\n  resolved \"https://user:password@bad.test/pad/-/pad-1.0.0.tgz\"\n")
	contains(t, w.initMission(0, "").stderr, "skipped yarn.lock: its downloads from bad.test")
	initLacks(t, w.read("project/mission.yaml"), "password", "//bad.test")
}

// redirectToStorage has a registry send one download to a signed address at another host.
func (w *world) redirectToStorage(from, to string, content []byte) {
	w.servePackages(map[string][]byte{to: content})
	pattern := strings.TrimPrefix(from, "https://")
	w.upstream.routes.Handle(pattern, http.RedirectHandler(to+"?Expires=1&GoogleAccessId=signer%40code.test&Signature=a%2Bb", http.StatusFound))
}

func TestGoFollowsItsDefaultProxyToStorage(t *testing.T) {
	w := managersWorld(t, "")
	module, stored := publicGoProxy()+"/code.test/large/@v/v1.0.0", "https://storage.googleapis.com/modules/00-code.test:large-v1.0.0.zip"
	const goMod = "module code.test/large\n"
	files := map[string]string{"code.test/large@v1.0.0/go.mod": goMod}
	w.servePackages(map[string][]byte{module + ".info": []byte(`{"Version": "v1.0.0"}`), module + ".mod": []byte(goMod)})
	w.redirectToStorage(module+".zip", stored, w.packagesZip(files))
	w.write("project/api/go.mod", "module api\n\ngo 1.21\n\nrequire code.test/large v1.0.0\n")
	w.write("project/api/go.sum", "code.test/large v1.0.0 "+w.packagesHash(files)+"\ncode.test/large v1.0.0/go.mod "+w.packagesHash(map[string]string{"go.mod": goMod})+"\n")
	w.initMission(0, "")
	w.underDraft("cd api; go mod download -modcacherw; go mod verify", "all modules verified", " 0 refused")
	equal(t, "the last host", w.upstream.last().host, "storage.googleapis.com")

	sent := len(w.upstream.all())
	w.underDraft("cd api; ! GOPROXY=https://storage.googleapis.com/other go mod download code.test/other@v1.0.0", "403")
	w.upstream.expect(sent)
}

func TestRegistriesRedirectOnlyWhereFollowSays(t *testing.T) {
	w := newWorld(t)
	w.mockRegistries()
	downloads := map[string]string{
		packagesNPM + "/pad/-/pad-1.0.0.tgz":               "https://blobs.test/a/1",
		packagesFiles + "/tiny_lib-1.0.0.tar.gz":           "https://blobs.test/a/2",
		packagesFiles + "/tiny_lib-1.0.0-py3-none-any.whl": "https://blobs.test/a/3",
	}
	for from, to := range downloads {
		w.redirectToStorage(from, to, []byte("stored"))
	}
	g, _, without := w.served(accepted + "grants:" + packagesGrants)
	with := g.agent(w.create(accepted + "grants:" + strings.ReplaceAll(packagesGrants, "lockfile:", "follow: [blobs.test], lockfile:")))
	for from := range downloads {
		equal(t, "body, without follow", without.get(without.get(from).header.Get("Location")).body == "stored", false)
		equal(t, "body of "+from, with.get(with.get(from).header.Get("Location")).body, "stored")
	}
	w.upstream.expect(3 * len(downloads))
}
