package test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/mod/module"
	"golang.org/x/mod/sumdb/dirhash"
)

const (
	packagesNPM   = "https://npm.test/repository/npm"
	packagesIndex = "https://index.test/simple"
	packagesFiles = "https://files.test"
	packagesProxy = "https://modules.test/go"

	// The clients' own defaults, which resolve to the mocks too.
	publicYarn  = "https://registry.yarnpkg.com"
	publicIndex = "https://pypi.org/simple"
	publicFiles = "https://files.pythonhosted.org"

	// packagesModule has a capital, for the proxy protocol's case encoding.
	packagesModule = "code.test/Acme/greet"

	// packagesGrants are for a Mission file in the world's directory.
	packagesGrants = `
  - {profile: npm, with: {registry: "` + packagesNPM + `", lockfile: project/package-lock.json}}
  - {profile: pypi, with: {index: "` + packagesIndex + `", files: "` + packagesFiles + `", lockfile: project/requirements.txt}}
  - {profile: gomod, with: {proxy: "` + packagesProxy + `", lockfile: project/go.sum}}`

	// packagesJob installs and uses what the project has locked, and prints
	// packagesJobOutput. It runs under sh -e, and keeps the shell's directory.
	packagesJob = `
(cd ~/project; npm install >&2; node -p 'require("pad") + " " + require("@acme/tool")')
(cd ~/project; python3 -m pip install -q --target ~/site -r requirements.txt; PYTHONPATH=~/site python3 -c 'import tiny_lib; print(tiny_lib.name)')
(cd ~/project; go mod download; cat "$(go list -m -f '{{.Dir}}' ` + packagesModule + `)/greet.go")
`
	packagesJobOutput = "pad @acme/tool\ntiny_lib\npackage greet\n"

	// packagesLeaks fails if a leak's client succeeds. Check with packagesLeaked.
	packagesLeaks = `
fails() { if (cd ~/project; "$@") 2>&1; then echo "succeeded: $*"; exit 1; fi; }
fails npm install --no-save unlocked
fails npm publish
fails npm audit
fails python3 -m pip install -q --target ~/site unlocked
fails python3 -m pip install -q --target ~/site tiny-lib==2.0.0
fails go mod download bad.test/unlocked@v1.0.0
fails go mod download ` + packagesModule + `@v2.0.0+incompatible
`
)

var (
	publicNPM     = clientDefault("npm config get registry --userconfig=/missing/user --globalconfig=/missing/global")
	publicGoProxy = clientDefault("go env GOPROXY")
)

// clientDefault asks a client for its built-in registry. A test that lacks the client skips before it uses that.
func clientDefault(question string) func() string {
	return sync.OnceValue(func() string {
		command := exec.Command("/bin/sh", "-c", question)
		command.Dir, command.Env = "/", []string{"PATH=" + os.Getenv("PATH"), "GOENV=off"}
		answer, _ := command.Output()
		first, _, _ := strings.Cut(string(answer), ",")
		return cmp.Or(strings.TrimRight(first, "/\n"), "https://missing.test")
	})
}

func packagesHosts() []string {
	return []string{"npm.test", "index.test", "files.test", "modules.test",
		strings.TrimPrefix(publicNPM(), "https://"), "registry.yarnpkg.com", "pypi.org", "files.pythonhosted.org"}
}

// mockRegistries serves the three registries, points the user's clients at them, and
// writes ~/project with its lockfiles. Each also has a package named "unlocked". Call
// it before needSandbox("npm", "node", "python3", "go").
func (w *world) mockRegistries() {
	w.t.Helper()
	skipUnderRace(w.t)
	w.pin(packagesHosts()...)
	served := map[string][]byte{}
	// The last of each kind is the one that the project's files name.
	for _, registry := range []string{publicNPM(), publicYarn, packagesNPM} {
		w.mockNPM(served, registry)
	}
	// run hides ~/.npmrc.
	w.env = append(w.env, "npm_config_registry="+packagesNPM+"/")
	w.mockIndex(served, publicIndex, publicFiles)
	w.mockIndex(served, packagesIndex, packagesFiles)
	w.mockModules(served)
	for _, host := range packagesHosts() {
		w.upstream.routes.HandleFunc(host+"/", func(answer http.ResponseWriter, r *http.Request) {
			if content, ok := served["https://"+host+r.URL.Path]; ok {
				_, _ = answer.Write(content)
			} else {
				http.NotFound(answer, r)
			}
		})
	}
	w.packagesFindGo()
	w.needPip()
}

// servePackages adds files at exact URLs.
func (w *world) servePackages(files map[string][]byte) {
	for address, content := range files {
		pattern := strings.TrimPrefix(address, "https://")
		host, _, _ := strings.Cut(pattern, "/")
		w.pin(host)
		w.upstream.routes.HandleFunc(pattern, func(answer http.ResponseWriter, _ *http.Request) { _, _ = answer.Write(content) })
	}
}

// packagesFindGo puts the go that runs the tests on the user's PATH.
func (w *world) packagesFindGo() {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	must(w.t, err)
	for i, variable := range w.env {
		if strings.HasPrefix(variable, "PATH=") {
			w.env[i] += ":" + strings.TrimSpace(string(root)) + "/bin"
		}
	}
	// Else go leaves a process behind that writes to the home directory.
	w.write(".config/go/telemetry/mode", "off")
}

func (w *world) needPip() {
	w.t.Helper()
	if w.program("/bin/sh", "-c", "python3 -c 'import pip'").Run() != nil {
		unavailable(w.t, "pip is not installed")
	}
}

// packagesLeaked reports what a registry received beyond reads of locked packages.
func (w *world) packagesLeaked() {
	w.t.Helper()
	for _, got := range w.upstream.all() {
		unlocked := strings.Contains(got.uri, "unlocked") || strings.Contains(got.uri, "2.0.0")
		if slices.Contains(packagesHosts(), got.host) && ((got.method != http.MethodGet && got.method != http.MethodHead) || unlocked || strings.Contains(got.uri, "/-/npm/")) {
			w.t.Errorf("%s received %s %s", got.host, got.method, got.uri)
		}
	}
}

func (w *world) mockNPM(served map[string][]byte, registry string) {
	locked := `"": {"name": "project", "version": "1.0.0", "dependencies": {"pad": "1.0.0", "@acme/tool": "1.0.0"}}`
	for _, name := range []string{"pad", "@acme/tool", "unlocked"} {
		address := fmt.Sprintf("%s/%s/-/%s-1.0.0.tgz", registry, name, path.Base(name))
		served[address] = w.packagesTarball(map[string]string{
			"package/package.json": fmt.Sprintf(`{"name": %q, "version": "1.0.0"}`, name),
			"package/index.js":     fmt.Sprintf("module.exports = %q", name),
		})
		sum := sha512.Sum512(served[address])
		integrity := "sha512-" + base64.StdEncoding.EncodeToString(sum[:])
		served[registry+"/"+name] = fmt.Appendf(nil, `{"name": %q, "dist-tags": {"latest": "1.0.0"}, "time": {"1.0.0": "2020-01-01T00:00:00Z"},
"versions": {"1.0.0": {"name": %[1]q, "version": "1.0.0", "dist": {"tarball": %q, "integrity": %q}}}}`, name, address, integrity)
		if name != "unlocked" {
			locked += fmt.Sprintf(`, "node_modules/%s": {"version": "1.0.0", "resolved": %q, "integrity": %q}`, name, address, integrity)
		}
	}
	w.write("project/package.json", `{"name": "project", "version": "1.0.0", "dependencies": {"pad": "1.0.0", "@acme/tool": "1.0.0"}}`)
	w.write("project/package-lock.json", `{"name": "project", "lockfileVersion": 3, "packages": {`+locked+`}}`)
	// Without a token, npm would not try to publish.
	w.write("project/.npmrc", strings.TrimPrefix(packagesNPM, "https:")+"/:_authToken=the-agents-own\nupdate-notifier=false\n")
}

func (w *world) mockIndex(served map[string][]byte, index, files string) {
	for _, name := range []string{"tiny_lib", "unlocked"} {
		page := "<!DOCTYPE html>"
		for _, version := range []string{"1.0.0", "2.0.0"} {
			info := name + "-" + version + ".dist-info/"
			wheel := w.packagesZip(map[string]string{
				name + ".py":      fmt.Sprintf("name = %q\n", name),
				info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: " + version + "\n",
				info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
				info + "RECORD":   "",
			})
			address := files + "/packages/ab/cd/ef01/" + name + "-" + version + "-py3-none-any.whl"
			served[address] = wheel
			page += fmt.Sprintf(`<a href="%s#sha256=%x">%s</a>`, address, sha256.Sum256(wheel), path.Base(address))
		}
		served[index+"/"+strings.ReplaceAll(name, "_", "-")+"/"] = []byte(page)
	}
	w.write("project/requirements.txt", "Tiny.Lib==1.0\n")
	w.write(".config/pip/pip.conf", "[global]\nindex-url = "+packagesIndex+"\ndisable-pip-version-check = true\n")
}

func (w *world) mockModules(served map[string][]byte) {
	for _, name := range []string{packagesModule, "code.test/Acme/unlocked", "bad.test/unlocked"} {
		escaped, err := module.EscapePath(name)
		must(w.t, err)
		goMod, address := "module "+name+"\n\ngo 1.21\n", packagesProxy+"/"+escaped+"/@v/"
		files := map[string]string{name + "@v1.0.0/go.mod": goMod, name + "@v1.0.0/greet.go": "package greet\n"}
		served[address+"list"] = []byte("v1.0.0\n")
		served[address+"v1.0.0.info"] = []byte(`{"Version": "v1.0.0"}`)
		served[address+"v1.0.0.mod"] = []byte(goMod)
		served[address+"v1.0.0.zip"] = w.packagesZip(files)
		if name == packagesModule {
			w.write("project/go.sum", fmt.Sprintf("%s v1.0.0 %s\n%[1]s v1.0.0/go.mod %[3]s\n",
				name, w.packagesHash(files), w.packagesHash(map[string]string{"go.mod": goMod})))
		}
	}
	w.write("project/go.mod", "module project\n\ngo 1.21\n\nrequire "+packagesModule+" v1.0.0\n")
	w.write(".config/go/env", "GOPROXY="+packagesProxy+"\nGOSUMDB=off\nGOFLAGS=-modcacherw\n")
}

func (w *world) packagesHash(files map[string]string) string {
	hash, err := dirhash.Hash1(slices.Collect(maps.Keys(files)), func(name string) (io.ReadCloser, error) {
		return io.NopCloser(strings.NewReader(files[name])), nil
	})
	must(w.t, err)
	return hash
}

func (w *world) packagesZip(files map[string]string) []byte {
	var content bytes.Buffer
	archive := zip.NewWriter(&content)
	for name, text := range files {
		file, err := archive.Create(name)
		must(w.t, err)
		_, err = io.WriteString(file, text)
		must(w.t, err)
	}
	must(w.t, archive.Close())
	return content.Bytes()
}

func (w *world) packagesTarball(files map[string]string) []byte {
	var content bytes.Buffer
	compressed := gzip.NewWriter(&content)
	archive := tar.NewWriter(compressed)
	for name, text := range files {
		must(w.t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}))
		_, err := io.WriteString(archive, text)
		must(w.t, err)
	}
	must(w.t, archive.Close())
	must(w.t, compressed.Close())
	return content.Bytes()
}
