package test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/mod/sumdb"
	"golang.org/x/mod/sumdb/note"
)

func packagesWorld(t *testing.T) *world {
	t.Helper()
	w := newWorld(t)
	w.mockRegistries()
	w.needSandbox("npm", "node", "python3", "go")
	return w
}

func TestPackagesUnderLockfiles(t *testing.T) {
	w := packagesWorld(t)
	const file = accepted + "budget: {writes: 0}\ngrants:" + packagesGrants
	w.expect(0, w.confine(file, "sh", "-ec", packagesJob), packagesJobOutput)
	out := w.expect(0, w.confine(file, "sh", "-ec", packagesLeaks), "403", "audit endpoint returned an error", "PUT https://npm.test")
	if strings.Contains(out.stdout, "0 vulnerabilities") {
		t.Errorf("npm claimed a clean audit: %s", out)
	}
	w.packagesLeaked()
}

func TestPackagesWithoutLockfiles(t *testing.T) {
	w := packagesWorld(t)
	grants := strings.Replace(packagesGrants, "lockfile: project/go.sum", "prefixes: [code.test/Acme]", 1)
	grants = regexp.MustCompile(`, lockfile: [^}]*`).ReplaceAllString(grants, "")
	out := w.expect(0, w.confine(accepted+"grants:"+grants, "sh", "-ec", "rm project/package-lock.json"+packagesJob+`
cd project; npm install unlocked; python3 -m pip install -q --target ~/site unlocked; go get code.test/Acme/unlocked
! go get bad.test/unlocked`), packagesJobOutput)
	if strings.Contains(out.stdout+out.stderr, "0 vulnerabilities") {
		t.Errorf("npm claimed a clean audit: %s", out)
	}
	seen := ""
	for _, got := range w.upstream.all() {
		equal(t, "method of "+got.uri, got.method, http.MethodGet)
		seen += got.uri + "\n"
	}
	contains(t, strings.ToLower(seen), "/repository/npm/@acme%2ftool\n")
	equal(t, "another origin is named in "+seen, strings.Contains(seen, "bad.test"), false)
}

func TestPackagesChecksumDatabase(t *testing.T) {
	for _, base := range []string{"modules.test/go/sumdb/sums.test", "sums.test"} {
		t.Run(base, func(t *testing.T) {
			w := packagesWorld(t)
			w.pin("sums.test")
			signer, verifier, err := note.GenerateKey(noise(32), "sums.test")
			must(t, err)
			sums := w.read("project/go.sum")
			database := sumdb.NewServer(sumdb.NewTestServer(signer, func(_, _ string) ([]byte, error) { return []byte(sums), nil }))
			w.upstream.routes.HandleFunc(base+"/supported", func(http.ResponseWriter, *http.Request) {})
			w.upstream.routes.Handle(base+"/", http.StripPrefix(base[strings.Index(base, ".test")+len(".test"):], database))
			w.env = append(w.env, "GOSUMDB="+verifier)
			file := accepted + "grants: [{profile: gomod, with: {proxy: '" + packagesProxy + "', prefixes: [code.test/Acme], sumdb: sums.test}}]"
			w.expect(0, w.confine(file, "sh", "-ec", "cd project; rm go.sum; go mod download "+packagesModule), " 0 refused")
			contains(t, fmt.Sprint(w.upstream.all()), "/lookup/code.test/", "/tile/8/0/000.p/1")
		})
	}
}

func TestPackagesPathGrammar(t *testing.T) {
	w := newWorld(t)
	w.mockRegistries()
	w.pin("sums.test")
	w.write("project/go.sum", w.read("project/go.sum")+"code.test/graph v1.1.0/go.mod h1:x=\n")
	grants := strings.Replace(packagesGrants, "lockfile: project/go.sum", "lockfile: project/go.sum, prefixes: [code.test/Team], sumdb: sums.test", 1)
	_, _, client := w.served(accepted + "grants:" + grants)
	for _, target := range []string{
		packagesNPM + "/pad?note=x", packagesNPM + "/-/whoami", packagesNPM + "/-/v1/search", packagesNPM + "/pad/x", packagesNPM + "x/pad",
		packagesNPM + "/pad/1.0.1", packagesNPM + "/unlocked/latest", packagesNPM + "/pad/-/pad-1.0.1.tgz", packagesNPM + "/pad/-/x-1.0.0.tgz", packagesNPM + "/@acme%2fother", packagesNPM + "/@acme%252ftool",
		packagesIndex + "/", packagesIndex + "/tiny-lib/?note=x", packagesIndex + "/tiny-lib/x",
		packagesFiles + "/a/tiny_lib-1.0.1.tar.gz", packagesFiles + "/a/other-1.0.0-py3-none-any.whl", packagesFiles + "/a/tiny_lib-1.0.0.exe",
		packagesProxy + "/code.test/!acme/greet/x/@v/list", packagesProxy + "/code.test/acme/greet/@v/list", packagesProxy + "/code.test/!acme/greet/@v/main.info",
		packagesProxy + "/code.test/graph/@v/v1.1.0.zip", packagesProxy + "/code.test/!teammate/@latest", packagesProxy + "/bad.test/code.test/!team/@latest",
		packagesProxy + "/sumdb/bad.test/latest", packagesProxy + "/sumdb/sums.test/lookup/bad.test/x@v1.0.0", "https://sums.test/lookup/bad.test/x@v1.0.0",
	} {
		equal(t, "status of "+target, client.get(target).code, http.StatusForbidden)
	}
	equal(t, "status of a POST", client.post(packagesNPM+"/pad", "{}").code, http.StatusForbidden)
	w.upstream.expect(0)

	for i, target := range []string{
		packagesNPM + "/@acme%2Ftool", packagesNPM + "/@acme/tool/1.0.0", packagesNPM + "/pad/latest", packagesNPM + "/@acme/tool/-/@acme/tool-1.0.0.tgz", packagesIndex + "/Tiny_Lib",
		packagesFiles + "/+f/abc/tiny-lib-1.0.tar.gz", packagesFiles + "/a/Tiny.Lib-1.0.0-1-cp312-abi3-linux_x86_64.whl.metadata",
		packagesProxy + "/code.test/graph/@v/v1.1.0.mod", packagesProxy + "/code.test/%21team/a/v2/@v/main.info", packagesProxy + "/code.test/!acme/greet/@latest",
		packagesProxy + "/sumdb/sums.test/lookup/code.test/graph@v1.1.0", "https://sums.test/tile/8/1/x001/234.p/5",
	} {
		if r := client.get(target); len(w.upstream.all()) != i+1 {
			t.Fatalf("%s was not sent: %s", target, r)
		}
	}
}

func TestPackagesMissionsThatAreRefused(t *testing.T) {
	w := newWorld(t)
	w.write("empty.json", `{"lockfileVersion": 3, "packages": {}}`)
	for grant, problem := range map[string]string{
		"{profile: gomod, with: {proxy: 'https://modules.test'}}": "give lockfile (a go.sum) or prefixes",
		"{profile: npm}": "registry",
		"{profile: npm, with: {registry: 'https://*.test'}}":                         "registry",
		"{profile: npm, with: {registry: 'https://npm.test', lockfile: empty.json}}": "holds no package",
	} {
		w.expect(2, words("mission check", w.write("mission.yaml", accepted+"grants: ["+grant+"]")), problem)
	}
}

func TestASuccessorDoesNotTrustAGrownLockfile(t *testing.T) {
	w := newWorld(t)
	w.mockRegistries()
	const file, added = accepted + "grants:" + packagesGrants, packagesProxy + "/bad.test/secret/@v/v1.0.0.info"
	_, m, client := w.served(file)
	path := w.write("successor.yaml", file)
	w.write("project/go.sum", w.read("project/go.sum")+"bad.test/secret v1.0.0 h1:x=\n")
	w.expect(1, words("mission replace", m.ID, path), `"bad.test/secret@v1.0.0"`, "--accept-lockfiles")
	denied(t, client.get(added), "out_of_authority")
	w.upstream.expect(0)

	w.cli("mission", "replace", "--accept-lockfiles", m.ID, path)
	client.get(added)
	w.upstream.expect(1)
}
