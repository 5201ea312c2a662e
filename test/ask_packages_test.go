package test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// serveTree gives each registry a package "top", which needs ten others, each of which needs "leaf".
func (w *world) serveTree() {
	needs := map[string][]string{"leaf": nil}
	for i := range 10 {
		name := fmt.Sprint("mid", i)
		needs["top"], needs[name] = append(needs["top"], name), []string{"leaf"}
	}
	served := map[string][]byte{}
	for name, others := range needs {
		ofNPM, ofPython, ofGo, imports := map[string]string{}, "", "", ""
		for _, other := range others {
			ofNPM[other] = "^1.0.0"
			ofPython += "Requires-Dist: " + other + " (>=1.0)\n"
			ofGo += "require tree.test/" + other + " v1.0.0\n"
			imports += fmt.Sprintf("import _ %q\n", "tree.test/"+other)
		}
		tarball := fmt.Sprintf("%s/%s/-/%[2]s-1.0.0.tgz", packagesNPM, name)
		manifest := fmt.Sprintf(`{"name": %q, "version": "1.0.0", "dependencies": %s, "devDependencies": {"unlocked": "*"}, "dist": {"tarball": %q}}`, name, jsonText(ofNPM), tarball)
		served[tarball] = w.packagesTarball(map[string]string{"package/package.json": manifest})
		served[packagesNPM+"/"+name] = fmt.Appendf(nil, `{"name": %q, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": %s}}`, name, manifest)

		wheel, info := name+"-1.0.0-py3-none-any.whl", name+"-1.0.0.dist-info/"
		served[packagesFiles+"/packages/ab/"+wheel] = w.packagesZip(map[string]string{
			info + "METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1.0.0\n" + ofPython + "Requires-Dist: unlocked; extra == 'test'\n",
			info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n", info + "RECORD": "", name + ".py": "",
		})
		served[packagesIndex+"/"+name+"/"] = fmt.Appendf(nil, `<!DOCTYPE html><a href="%s/packages/ab/%s">%[2]s</a>`, packagesFiles, wheel)

		module, goMod := "tree.test/"+name, "module tree.test/"+name+"\n\ngo 1.21\n"+ofGo
		versions := packagesProxy + "/" + module + "/@v/"
		served[versions+"list"], served[versions+"v1.0.0.info"], served[versions+"v1.0.0.mod"] = []byte("v1.0.0\n"), []byte(`{"Version": "v1.0.0"}`), []byte(goMod)
		served[versions+"v1.0.0.zip"] = w.packagesZip(map[string]string{module + "@v1.0.0/go.mod": goMod, module + "@v1.0.0/code.go": "package " + name + "\n" + imports})
	}
	w.servePackages(served)
}

func TestANewDependencyIsOneQuestion(t *testing.T) {
	for name, c := range map[string]struct{ install, installOther, want, oddVersion string }{
		"npm": {"npm install top; ls node_modules/leaf", "npm install unlocked", "the npm package top", packagesNPM + "/top/-/top-1.0.0-unlocked.tgz"},
		"pip": {"python3 -m pip install -q --target ~/site top; ls ~/site/leaf.py", "python3 -m pip install -q --target ~/site unlocked", "the Python package top", packagesFiles + "/packages/ab/top-2.0.0.post123456789.tar.gz"},
		"go":  {"go get tree.test/top; grep leaf go.sum", "go get bad.test/unlocked", "the Go module tree.test/top", packagesProxy + "/tree.test/top/@v/v1.0.0-unlocked.info"},
	} {
		t.Run(name, func(t *testing.T) {
			w := packagesWorld(t)
			w.serveTree()
			w.write("project/.npmrc", "")
			file := asks + "grants:" + packagesGrants
			_, summaries := w.answering(w.confineSharing(file, "sh", "-ec", "cd project; "+c.install))
			equal(t, "the questions", summaries, "Download "+c.want+", and what it depends on\n")

			// The same grant, given beforehand, reaches no other package.
			w.configure("approvals", "{wait: 0s}")
			w.cli("allow", name+":"+c.want[strings.LastIndex(c.want, " ")+1:], "--remember")
			w.expect(0, slices.Insert(w.confineSharing(file, "sh", "-ec", "cd project; ! "+c.installOther+"; curl -sf "+c.oddVersion+" || true"), 1, "--accept-lockfiles"), "unlocked")
			w.packagesLeaked()
		})
	}
}
