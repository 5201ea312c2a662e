package test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

const (
	signedURL  = "https://eu1.store.test/bucket/path-signature-51c7?token=query-signature-9d2e"
	followLogs = "{name: logs, url: 'https://api.test/**', credential: chat, follow: '*.store.test'}"
	// followNamedLogs has exact hosts, since a wildcard cannot reach the mock on loopback.
	followNamedLogs = "{name: logs, url: 'https://api.test/**', credential: chat, follow: [eu1.store.test, mine.store.test, docs.test]}"
)

// redirectingWorld has a service that redirects to signed URLs, and an open redirect.
func redirectingWorld(t *testing.T) *world {
	w := newWorld(t)
	w.pin("eu1.store.test", "mine.store.test")
	redirect := func(pattern string, to func(*http.Request) string) {
		w.upstream.routes.HandleFunc(pattern, func(out http.ResponseWriter, r *http.Request) {
			out.Header().Set("Location", to(r))
			out.WriteHeader(http.StatusFound)
		})
	}
	redirect("api.test/logs", func(*http.Request) string { return signedURL + "#top" })
	redirect("api.test/elsewhere", func(*http.Request) string { return "https://bad.test/x" })
	redirect("api.test/open", func(r *http.Request) string { return r.FormValue("to") + r.Header.Get("X-Next") })
	redirect("api.test/chain", func(*http.Request) string { return "https://docs.test/hop/1" })
	redirect("docs.test/hop/", func(r *http.Request) string {
		n, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/hop/"))
		return strconv.Itoa(n + 1)
	})
	return w
}

func TestFollowOpensTheExactLocation(t *testing.T) {
	w := redirectingWorld(t)
	g, m, a := w.served(accepted + "on_taint: deny\ngrants: [" + followNamedLogs + "]")
	denied(t, a.get(signedURL), "out_of_authority")
	equal(t, "status", a.get("https://api.test/logs").code, http.StatusFound)

	contains(t, denied(t, a.get(signedURL+"&x=data"), "out_of_authority").Detail, "exact Location")
	denied(t, a.post(signedURL, "a=b"), "out_of_authority")
	denied(t, a.send(newRequest(http.MethodGet, signedURL, "data")), "out_of_authority")
	denied(t, g.agent(w.create(accepted+"grants: ["+followNamedLogs+"]")).get(signedURL), "out_of_authority")
	w.upstream.expect(1)

	// The Location is in the store, so another gateway has it too.
	for _, client := range []*agent{a, w.serve().agent(m)} {
		passes(t, client.get(signedURL, "Authorization: Bearer OWN", "Cookie: OWN", "X-Note: OWN", "User-Agent: OWN", "Mission-Permit: OWN", "Range: bytes=0-9"))
		got := w.upstream.last()
		equal(t, "URL", "https://"+got.host+got.uri, signedURL)
		equal(t, "headers", fmt.Sprint(got.header), "map[Accept:[*/*] Range:[bytes=0-9] User-Agent:[egress-pep]]")
	}
	eventually(t, "the log names the grant", func() bool {
		return strings.Contains(w.cli("audit", "show"), `permit GET https://eu1.store.test under "logs"`)
	})
	if w.stateHolds("signature-") {
		t.Error("the log or the store holds a part of the signed URL")
	}
}

func TestFollowRefusesWhatTheAgentChose(t *testing.T) {
	w := redirectingWorld(t)
	_, _, a := w.served(accepted + "grants: [" + followNamedLogs + "]")
	const chosen = "https://mine.store.test/drop/data"
	for location, first := range map[string]reply{
		"https://bad.test/x": a.get("https://api.test/elsewhere"),
		chosen + "1":         a.get("https://api.test/open?to=" + chosen + "1"),
		chosen + "2":         a.get("https://api.test/open", "X-Next: "+chosen+"2"),
	} {
		equal(t, "Location", first.header.Get("Location"), location)
		denied(t, a.get(location), "out_of_authority")
	}
	w.upstream.expect(3)
}

func TestFollowIsBounded(t *testing.T) {
	w := redirectingWorld(t)
	g, _, a := w.served(accepted + "grants: [" + followNamedLogs + "]")
	a.get("https://api.test/chain")
	for hop := 1; hop <= 5; hop++ {
		equal(t, "status", a.get("https://docs.test/hop/"+strconv.Itoa(hop)).code, http.StatusFound)
	}
	denied(t, a.get("https://docs.test/hop/6"), "out_of_authority")

	a = g.agent(w.create(accepted + "budget: {egress_bytes: 10}\ngrants: [" + followNamedLogs + "]"))
	a.get("https://api.test/logs")
	denied(t, a.get(signedURL), "quota_exceeded")

	// The mock has a private address, which a wildcard never reaches. Taint does not stand in the way.
	a = g.agent(w.create(accepted + "on_taint: deny\ngrants: [" + followLogs + "]"))
	a.get("https://api.test/logs")
	denied(t, a.get(signedURL), "resource_policy")
	w.upstream.expect(8)
}

func TestFollowInAFamily(t *testing.T) {
	w := redirectingWorld(t)
	g, parent, a := w.served(accepted + "delegation: {max_depth: 1}\ngrants: [" + followNamedLogs + "]")
	child := func(grant string) *agent { return g.agent(w.create("grants: ["+grant+"]", "--parent", parent.ID)) }
	w.expect(1, words("mission create --parent", parent.ID, w.write("wider.yaml", "grants: ["+followLogs+"]")), "follows redirects to other places")

	without := child("{url: 'https://api.test/logs'}")
	without.get("https://api.test/logs")
	denied(t, a.get(signedURL), "out_of_authority")

	child("{url: 'https://api.test/logs', follow: eu1.store.test}").get("https://api.test/logs")
	denied(t, without.get(signedURL), "out_of_authority")
	denied(t, child("{url: 'https://api.test/other', follow: eu1.store.test}").get(signedURL), "out_of_authority")
	w.upstream.expect(2)
	passes(t, a.get(signedURL))
}

func TestCurlFollowsByEveryEntrance(t *testing.T) {
	w := redirectingWorld(t)
	w.needSandbox("curl")
	const script = `set -e; get() { curl -sSfL "$@" https://api.test/logs; }
get; get --noproxy '*'; get -x "socks5h://${HTTPS_PROXY#*://}"; get -x "socks5://${HTTPS_PROXY#*://}"`
	w.expect(0, w.confine(accepted+"grants: ["+followNamedLogs+"]", "sh", "-c", script), "okokokok", "8 permitted, 0 refused")
}

func TestALocationIsSentAsTheServiceSpelledIt(t *testing.T) {
	w := redirectingWorld(t)
	w.needSandbox("curl", "node")
	locations := [][2]string{
		{"/b/é", "/b/%C3%A9"},
		{"/b/x?n=a b&s=c+d", "/b/x?n=a%20b&s=c+d"},
		{`/b/x?n=attachment; filename="a"; filename*=UTF-8''a`, `/b/x?n=attachment;%20filename="a";%20filename*=UTF-8''a`},
		{"/b/a%2fb%7E?s=%2b%", "/b/a%2fb%7E?s=%2b%"},
	}
	var want, got []string
	for i, location := range locations {
		w.upstream.routes.HandleFunc("api.test/"+strconv.Itoa(i), func(out http.ResponseWriter, _ *http.Request) {
			out.Header().Set("Location", "https://eu1.store.test"+location[0])
			out.WriteHeader(http.StatusFound)
		})
		want = append(want, location[1], location[1])
	}
	const script = `for i in 0 1 2 3; do curl -sSfL https://api.test/$i; node -e "fetch('https://api.test/$i')"; done
curl -sSf 'https://eu1.store.test/%62/a/b~?s=%2B%'`
	w.expect(0, w.confine(accepted+"grants: ["+followNamedLogs+"]", "sh", "-ec", script), " 0 refused")
	for _, request := range w.upstream.all() {
		if request.host == "eu1.store.test" {
			got = append(got, request.uri)
		}
	}
	equal(t, "what the storage got", fmt.Sprint(got), fmt.Sprint(append(want, locations[3][1])))
}

func TestOnlyAnAPIWithACredentialKeepsItsOwnHeadersUnderFollow(t *testing.T) {
	w := redirectingWorld(t)
	g := w.serve()
	for grant, want := range map[string]string{
		followNamedLogs:                                   "7",
		"{url: 'https://api.test/**'}":                    "7",
		"{url: 'https://api.test/**', follow: docs.test}": "",
		"{profile: npm, credential: chat, with: {registry: 'https://api.test', follow: docs.test}}": "",
	} {
		passes(t, g.agent(w.create(accepted+"grants: ["+grant+"]")).get("https://api.test/pad", "X-Tenant: 7", "Accept: text/plain"))
		header := w.upstream.last().header
		equal(t, "headers under "+grant, header.Get("Accept")+header.Get("X-Tenant"), "text/plain"+want)
	}
}

// npm's own headers hold the word "tarball" and the package's name.
func TestNPMFollowsToABucketNamedLikeItsDownload(t *testing.T) {
	w := newWorld(t)
	w.mockRegistries()
	w.needSandbox("npm")
	served := map[string][]byte{}
	w.mockNPM(served, packagesNPM)
	for path, bucket := range map[string]string{"/pad/-/pad-1.0.0.tgz": "pad", "/@acme/tool/-/tool-1.0.0.tgz": "tarballs"} {
		w.redirectToStorage(packagesNPM+path, "https://blobs.test/"+bucket+"/1.tgz", served[packagesNPM+path])
	}
	const file = accepted + "grants: [{profile: npm, with: {registry: '" + packagesNPM + "', follow: blobs.test}}]"
	w.expect(0, w.confine(file, "sh", "-ec", "cd project; npm ci --no-audit"), "added 2 packages", " 0 refused")
}
