package test

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestAServerInsideAnswersToEveryName(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl", "python3", "node")
	source := w.write("get.go", `package main
import ("net/http"; "os")
func main() { r, err := http.Get(os.Args[1]); if err != nil { panic(err) }; os.Stdout.WriteString(r.Status[:3] + "\n") }`)
	build := exec.Command("go", "build", "-o", filepath.Join(w.dir, "get"), source)
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	must(t, build.Run())
	out := w.expect(0, w.confine("goal: serve", "sh", "-ec", `python3 -m http.server --bind :: 8000 2>/dev/null >&2 &
curl -s -o /dev/null --retry 30 --retry-delay 1 --retry-connrefused localhost:8000
set -f; urls=$(printf 'http://%s:8000/ ' 0.0.0.0 "$(uname -n)" 127.0.0.2 127.9.8.7 [::] [::1] app.localhost)
for url in $urls; do
  ./get $url
  for way in "" "--noproxy none" "--noproxy none --proxytunnel"; do curl -gsS $way -o /dev/null -w '%{http_code}\n' $url; done
done
python3 -c 'import sys, urllib.request as web; [print(web.urlopen(url).status) for url in sys.argv[1:]]' $urls
node -e 'process.argv.slice(1).forEach(async url => console.log((await fetch(url)).status))' $urls`), "0 permitted, 0 refused")
	equal(t, "statuses", out.stdout, strings.Repeat("200\n", 6*7))
}

// newHostWorld has no upstream.allow_private, and every name resolves to loopback.
func newHostWorld(t *testing.T) (w *world, port string) {
	w = newWorld(t)
	w.needSandbox("curl")
	w.configure("upstream", "{ca_files: upstream-ca.pem, resolver: '"+w.upstream.resolver.LocalAddr().String()+"'}")
	return w, portOf(w.upstream.plain)
}

// everyWay asks for each spelling of localhost, directly and through the proxies.
func everyWay(scheme, port, ways string) string {
	return fmt.Sprintf(`set -f; for host in localhost 127.0.0.1 [::1]; do for way in "" %s; do curl -gsS $way %s://$host:%s/a; done; done`, ways, scheme, port)
}

const tunnels = `"--noproxy none --proxytunnel" "--noproxy none --proxy socks5h://198.18.0.1:3128"`

func TestAGrantForLocalhostReachesTheHost(t *testing.T) {
	w, port := newHostWorld(t)
	for _, host := range []string{"localhost", "127.0.0.1", "[::1]"} {
		script := everyWay("http", port, tunnels+` "--noproxy none"`) + "; curl -sS localhost:" + port + "/b; curl -sS -d x=1 localhost:" + port + "/a"
		w.expect(0, words("run --allow http://"+host+":"+port+"/a -- sh -ec", script), strings.Repeat("ok", 12), "out_of_authority", "12 permitted, 2 refused")
	}
	w.upstream.expect(36)
	w.expect(0, words("run --host-port "+port+" -- sh -ec", everyWay("http", port, tunnels)), strings.Repeat("ok", 9), "9 permitted, 0 refused", "TCP tcp://localhost:"+port)
	secure := portOf(w.upstream.secure)
	w.expect(0, words("run --allow https://localhost:"+secure+" -- sh -ec", everyWay("https", secure, tunnels)), strings.Repeat("ok", 9))
	onlyIPv6 := portOf(w.upstream.serve(listen(t, "[::1]")))
	w.expect(0, words("run --allow http://127.0.0.1:"+onlyIPv6+" -- curl -sS localhost:"+onlyIPv6), "ok", "1 permitted")
	w.cli("audit", "verify")
}

func TestOnlyTheApproversGrantReachesTheHost(t *testing.T) {
	w, port := newHostWorld(t)
	const ask = "curl -sS --noproxy none http://"
	w.expect(0, words("run --allow http://*:"+port+" -- sh -c", ask+"localhost:"+port+"; "+ask+"127.0.0.1:"+port), "0 permitted, 2 refused")
	w.expect(0, words("run --allow http://alias.test:"+port+" -- sh -c", ask+"alias.test:"+port), "resource_policy")
	w.expect(0, words("run --allow http://*:"+port+" --allow http://localhost:"+port+"/a -- curl -sS localhost:"+port+"/b"), "resource_policy")

	child := fmt.Sprintf(`token=$(curl -sS http://mission.internal/children -d 'grants: [{url: "http://localhost:%s"}]' | sed -n 's/.*"token": *"\([^"]*\)".*/\1/p')
%slocalhost:%s --proxy-user "mission:$token"`, port, ask, port)
	w.expect(0, w.confine(accepted+"delegation: {max_depth: 1, max_children: 1}\ngrants: [{url: 'http://*:"+port+"'}]", "sh", "-c", child), "resource_policy")

	_, _, served := w.served(accepted + "grants: [{url: 'http://localhost:" + port + "'}]")
	reply := served.get("http://localhost:" + port)
	equal(t, reply.String(), reply.Reason, "resource_policy")
	w.upstream.expect(0)
}

func TestARedirectDoesNotOpenTheHost(t *testing.T) {
	w, port := newHostWorld(t)
	origin := "http://localhost:" + port
	w.upstream.routes.Handle("/start", http.RedirectHandler(origin+"/private", http.StatusFound))
	w.expect(125, w.confine(accepted+"grants: [{url: '"+origin+"/start', follow: ['"+origin+"']}]", "true"), "never followed to this machine")
	w.expect(0, w.confine(accepted+"grants: [{url: '"+origin+"/start', follow: [docs.test]}]", "curl", "-sSL", origin+"/start"), "out_of_authority")
	w.upstream.expect(1)
}

func TestAProfileReachesALocalModel(t *testing.T) {
	w, port := newHostWorld(t)
	base := "http://localhost:" + port + "/v1"
	w.expect(0, w.confine(accepted+"grants: [{profile: openai, credential: '', with: {base_url: '"+base+"'}}]",
		"curl", "-sS", base+"/chat/completions", "--json", `{"model": "llama", "messages": [{"role": "user", "content": "hi"}]}`), "1 permitted, 0 refused")
	equal(t, "path", w.upstream.last().uri, "/v1/chat/completions")
}

func TestNoGrantReachesAGatewayOrAConsole(t *testing.T) {
	w, _ := newHostWorld(t)
	var ports, flags []string
	for range 3 {
		port := reservePortNumber(t)
		ports, flags = append(ports, port), append(flags, "--allow", "http://localhost:"+port)
	}
	script := "echo started; until [ -e go ]; do sleep 0.1; done; for port; do curl -sS localhost:$port/healthz; done"
	running := w.start(append(append(words("run", flags...), "--", "sh", "-c", script, "sh"), ports...)...)
	awaitText(t, &running.stdout, "started")

	// All three start after the run, and its config knows none of them.
	w.configure("listen", "{proxy: '127.0.0.1:0', admin: '127.0.0.1:"+ports[0]+"'}")
	w.start("serve")
	eventually(t, "serve listens", func() bool { return isOpen(ports[0]) })
	w.configure("listen", "{proxy: '127.0.0.1:0', admin: '127.0.0.1:0'}")
	_, _, link := w.console("--port", ports[1])
	if parsed, err := url.Parse(link); err != nil || parsed.Port() != ports[1] {
		t.Fatalf("the console is at %s", link)
	}
	publishing := w.start(words("run --publish "+ports[2]+":80 -- sh -c", "echo started; sleep 1000")...)
	awaitText(t, &publishing.stdout, "started")
	w.write("go", "")
	out := running.wait()
	equal(t, out.String(), strings.Count(out.stdout, `"resource_policy"`), 3)

	contains(t, out.stdout, "belongs to a gateway or a console")
	for _, port := range ports {
		w.expect(125, words("run --host-port "+port+" -- true"), "no grant can reach those")
	}
}

func isOpen(port string) bool {
	conn, err := net.Dial("tcp", "127.0.0.1:"+port)
	return err == nil && conn.Close() == nil
}

func TestAHostPortThatCannotWorkIsAnError(t *testing.T) {
	w, port := newHostWorld(t)
	for flags, want := range map[string]string{
		"--host-port 3128":            "the sandbox's proxy and DNS",
		"--allow http://localhost:53": "the sandbox's proxy and DNS",
		"--host-port 0":               "write one port",
		"--host-port db:5432":         "write one port",
		"--host-port " + port + " --allow http://127.0.0.1:" + port: "would get round",
		"--host-port " + port + " --publish FREE:" + port:           "--publish needs that port",
	} {
		w.expect(125, words("run "+strings.Replace(flags, "FREE", reservePortNumber(t), 1)+" -- true"), want)
	}
}

func TestHostPortsFollowAReplacement(t *testing.T) {
	w, first := newHostWorld(t)
	w.need("python3")
	second := portOf(w.upstream.serve(listen(t, "127.0.0.1")))
	grant := func(url string) string { return accepted + "grants: [{url: '" + url + "'}]" }
	running, id := w.startConfined(grant("http://localhost:"+first), `until curl -s localhost:`+second+`; do sleep 0.1; done
until python3 -c 'import socket; socket.create_server(("", `+first+`))' 2>/dev/null; do sleep 0.1; done; echo " and free"`)
	w.cli("mission", "replace", id, w.write("wider.yaml", grant("tcp://127.0.0.1:"+second)))
	contains(t, running.wait().stdout, "ok and free")
	w.upstream.expect(1)
}
