package test

import (
	"fmt"
	"runtime"
	"testing"

	"golang.org/x/mod/sumdb"
	"golang.org/x/mod/sumdb/note"
)

// serveWheel adds a package of one module to the mock of PyPI.
func (w *world) serveWheel(name, metadata, code string) {
	info, file := name+"-1.2.3.dist-info/", publicFiles+"/packages/ab/"+name+"-1.2.3-py3-none-any.whl"
	w.servePackages(map[string][]byte{
		publicIndex + "/" + name + "/": fmt.Appendf(nil, `<!DOCTYPE html><a href=%q>wheel</a>`, file),
		file: w.packagesZip(map[string]string{
			name + ".py": code, info + "RECORD": "", info + "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.2.3\n" + metadata,
		}),
	})
}

// buildBackend asks for one more package, as hatchling does, and builds a module that prints.
const buildBackend = `import zipfile
def get_requires_for_build_editable(config_settings=None): return ["editables"]
def build_editable(folder, config_settings=None, metadata_directory=None):
    import editables, pluggy
    with zipfile.ZipFile(folder + "/app-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("app.py", "print('the project is built')")
        wheel.writestr("app-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: app\nVersion: 1\n")
        wheel.writestr("app-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("app-1.dist-info/RECORD", "")
    return "app-1-py3-none-any.whl"
`

func TestAPythonProjectIsBuiltUnderTheDraft(t *testing.T) {
	for client, install := range map[string]string{
		"uv":  "uv sync --frozen; .venv/bin/python -m app",
		"pip": "python3 -m pip install -q --disable-pip-version-check --target ~/site -e .; PYTHONPATH=~/site python3 -m app",
	} {
		t.Run(client, func(t *testing.T) {
			w := managersWorld(t, "conda")
			w.serveWheel("hatchling", "Requires-Dist: pluggy\n", buildBackend)
			w.serveWheel("pluggy", "", "")
			w.serveWheel("editables", "", "")
			w.write("project/pyproject.toml", "[project]\nname = 'app'\nversion = '1'\nrequires-python = '>=3.8'\ndependencies = ['Tiny.Lib<2']\n"+
				"[build-system]\nrequires = ['hatchling>=1']\nbuild-backend = 'hatchling'\n")
			if client == "uv" {
				w.write(".config/pip/pip.conf", "[global]\nindex-url = "+packagesIndex+"\n") // which is not uv's
				w.expect(0, w.confine(openRegistries(), "sh", "-ec", "cd project; uv lock"))
			} else {
				w.write("project/requirements/base.txt", "tiny-lib==1.0.0\n")
			}
			initLacks(t, w.initMission(0, "").stderr, "skipped")
			w.underDraft(install, "the project is built\n", " 0 refused")

			cases := "version: 1\ncases:\n- {url: '" + publicFiles + "/a/hatchling-2026.1.0rc1-py3-none-any.whl.metadata', expect: permit}\n"
			for _, file := range []string{"hatchling-1text-py3-none-any.whl", "hatchling-1.2.3.tar.gz", "tiny_lib-2.0.0-py3-none-any.whl", "unlocked-1.0.0-py3-none-any.whl"} {
				cases += "- {url: '" + publicFiles + "/a/" + file + "', expect: deny}\n"
			}
			w.cli("mission", "test", "project/mission.yaml", w.write("cases.yaml", cases))
		})
	}
}

func TestGoDownloadsItsToolchainUnderTheDraft(t *testing.T) {
	w := managersWorld(t, "")
	const version = "v0.0.1-go1.99.1." + runtime.GOOS + "-" + runtime.GOARCH
	files := map[string]string{}
	for _, name := range []string{"bin/go", "bin/gofmt", "pkg/tool/compile", "lib/README"} {
		files["golang.org/toolchain@"+version+"/"+name] = "#!/bin/sh\necho the named toolchain\n"
	}
	w.servePackages(map[string][]byte{packagesProxy + "/golang.org/toolchain/@v/" + version + ".zip": w.packagesZip(files)})
	w.pin("sums.test")
	signer, verifier, err := note.GenerateKey(noise(32), "sums.test")
	must(t, err)
	sum := "golang.org/toolchain " + version + " " + w.packagesHash(files) + "\n"
	database := sumdb.NewServer(sumdb.NewTestServer(signer, func(_, _ string) ([]byte, error) { return []byte(sum), nil }))
	w.upstream.routes.Handle("sums.test/", database)
	w.write(".config/go/env", "GOPROXY="+packagesProxy+"\nGOSUMDB="+verifier+"\nGOTOOLCHAIN=auto\n")
	w.write("project/go.mod", "module project\n\ngo 1.99\n\ntoolchain go1.99.1\n")
	w.initMission(0, "")
	w.underDraft("go version; chmod -R u+w ~/go", "the named toolchain\n", " 0 refused")
	contains(t, fmt.Sprint(w.upstream.all()), "/lookup/golang.org/toolchain@"+version)

	sent := len(w.upstream.all())
	w.underDraft("! GOTOOLCHAIN=go1.99.2 go version", "403")
	w.upstream.expect(sent)
}
