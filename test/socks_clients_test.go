package test

import (
	"net/http/cgi"
	"os/exec"
	"strings"
	"testing"
)

func TestCurlThroughSOCKS(t *testing.T) {
	w := newWorld(t)
	w.need("curl")
	decoy := newTCPService(t, "127.0.0.1", "decoy")
	port := portOf(decoy)
	g, m, _ := w.served(accepted + "grants: [{url: 'https://api.test:" + port + "/open'}]")
	ca := w.write("ca.pem", w.cli("ca"))
	curl := func(scheme, token, target string) string {
		return w.launch(w.program("curl", "-sS", "--cacert", ca, "--resolve", "api.test:"+port+":127.0.0.1",
			"-x", scheme+"://agent:"+token+"@"+g.Proxy, target)).wait().String()
	}
	origin := "https://api.test:" + port
	for _, scheme := range []string{"socks5", "socks5h"} {
		equal(t, scheme, curl(scheme, m.Token, origin+"/open"), "status 0\nok")
		contains(t, curl(scheme, m.Token, origin+"/closed"), "out_of_authority")
		contains(t, curl(scheme, "wrong", origin+"/open"), "status 97", "rejected")
	}
	contains(t, curl("socks5h", m.Token, "https://bad.test/"), "status 97")
	w.upstream.expect(2)
	equal(t, "connections to the address that curl resolved", decoy.connections.Load(), 0)
}

func TestGitThroughSOCKS(t *testing.T) {
	w := newWorld(t)
	w.need("git")
	git, err := exec.LookPath("git")
	must(t, err)
	w.tcpSucceeds(w.program("sh", "-ec", `git init -q work; echo content > work/file; git -C work add file
git -C work -c user.name=a -c user.email=a@example.com commit -qm first; git clone -q --bare work repo.git
printf '[safe]\ndirectory = *\n' > server.gitconfig`))
	w.upstream.routes.Handle("/repo.git/", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{
		"GIT_PROJECT_ROOT=" + w.dir, "GIT_HTTP_EXPORT_ALL=1", "GIT_CONFIG_GLOBAL=" + w.dir + "/server.gitconfig",
	}})
	g, m, _ := w.served(accepted + `grants:
  - {url: 'https://git.test/repo.git/info/refs', credential: erp}
  - {url: 'https://git.test/repo.git/git-upload-pack', methods: [POST], params: content, credential: erp}`)
	w.tcpSucceeds(w.program("git", "-c", "http.proxy=socks5h://agent:"+m.Token+"@"+g.Proxy, "-c", "http.sslCAInfo="+w.write("ca.pem", w.cli("ca")),
		"clone", "-q", "https://git.test/repo.git", "copy"))
	equal(t, "the cloned file", w.read("copy/file"), "content\n")
	contains(t, w.upstream.last().header.Get("Authorization"), "Basic ")
}

func TestSOCKSUnderRun(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	w.tcpPin("opaque.test", w.upstream.plain.Addr())
	// A sandbox's own listeners are not those of serve.
	w.configure("listen", "{allow_from: []}")
	const script = `for scheme in socks5 socks5h; do
for url in https://api.test/open http://opaque.test:7000/ https://git.test/; do curl -sS -x "$scheme://${HTTPS_PROXY#http://}" $url; done
curl -s -x "$scheme://${HTTPS_PROXY#http://}" https://api.test/closed | grep -o '"out_of_authority"'
done`
	file := accepted + "grants: [{url: 'https://api.test/open'}, {url: 'tcp://opaque.test:7000'}, {url: 'tcp://git.test:22'}, {url: 'https://git.test'}]"
	out := w.expect(0, w.confine(file, "sh", "-c", script))
	equal(t, "output", out.stdout, strings.Repeat("okokok\"out_of_authority\"\n", 2))
	w.upstream.expect(6)
}
