//go:build linux

package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
)

// proxy is a route to the upstreams. The zero value connects directly.
type proxy struct {
	*process
	name, address string
	// token is a Mission's.
	token string
}

func (r *rig) bareProxy() proxy {
	address := freeAddress(r.b)
	return proxy{process: start(r.b, address, exec.Command(program(r.b, "bareproxy"), "-listen", address, "-ca", r.path("keys/ca.pem"))), name: "bare goproxy", address: address}
}

// squid has Debian's one worker, bumps every connection, and neither caches nor logs.
func (r *rig) squid() proxy {
	const certgen = "/usr/lib/squid/security_file_certgen"
	address, dir := freeAddress(r.b), r.path("squid")
	ca, err := os.ReadFile(r.path("keys/ca.pem"))
	must(r.b, err)
	config := fmt.Sprintf(`http_port %s ssl-bump tls-cert=%s generate-host-certificates=on
		sslcrtd_program %s
		sslcrtd_children 1
		ssl_bump bump all
		tls_outgoing_options cafile=%s
		http_access allow localhost
		hosts_file %s
		dns_nameservers 127.0.0.1
		visible_hostname bench
		pinger_enable off
		cache deny all
		access_log none
		cache_log %s/cache.log
		pid_filename none
		`, address, r.write("squid/ca.pem", ca), certgen, r.path("ca.crt"), r.write("squid/hosts", []byte("127.0.0.1 "+apiHost+" "+filesHost+"\n")), dir)
	if account, err := user.Lookup("proxy"); err == nil && os.Getuid() == 0 {
		uid, _ := strconv.Atoi(account.Uid)
		must(r.b, os.Chown(dir, uid, -1))
	}
	return proxy{process: start(r.b, address, exec.Command("squid", "-N", "-f", r.write("squid/squid.conf", []byte(config)))), name: "Squid", address: address}
}

// gateway is a `serve` with a state directory of its own.
type gateway struct {
	proxy
	rig        *rig
	env        []string
	admin, dns string
	adminToken string
	stateDir   string
}

// raisedLimits lets one Mission carry a load that would be hostile from a real agent.
const raisedLimits = `limits: {requests_per_second: 1000000, queries_per_second: 1000000, log_bytes_per_hour: 1TiB,
  connections: 20000, requests: 20000, pending_connections: 20000}
`

// gatewayState has a config and a state directory, and nothing running.
func (r *rig) gatewayState(moreConfig string) *gateway {
	dir, err := os.MkdirTemp(r.dir, "gateway-")
	must(r.b, err)
	g := &gateway{proxy: proxy{name: "egress-pep", address: freeAddress(r.b)}, rig: r, admin: freeAddress(r.b), dns: freeAddress(r.b), stateDir: filepath.Join(dir, "state")}
	config := fmt.Sprintf(`
listen: {proxy: "%s", admin: "%s", dns: "%s"}
keys_dir: %s
upstream: {ca_files: %s, allow_private: 127.0.0.1, resolver: 127.0.0.1, resolve: {%s: 127.0.0.1, %s: 127.0.0.1}}
credentials: {api: {hosts: %[6]s, env: API_TOKEN}}
`, g.address, g.admin, g.dns, r.path("keys"), r.path("ca.crt"), apiHost, filesHost)
	must(r.b, os.WriteFile(filepath.Join(dir, "gateway.yaml"), []byte(config+raisedLimits+moreConfig), 0o600))
	g.env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "API_TOKEN=tok_9fK2mQ7xLr4TzV8bN3cW6yH1dS5gJ0aPeUoi", "BENCH_PROFILE=" + g.profileFileName(),
		"EGRESS_PEP_STATE_DIR=" + g.stateDir, "EGRESS_PEP_CONFIG=" + filepath.Join(dir, "gateway.yaml"),
	}
	return g
}

func (g *gateway) folderName() string { return filepath.Base(filepath.Dir(g.stateDir)) }

func (g *gateway) profileFileName() string { return filepath.Join(*profile, g.folderName()) }

func (r *rig) gateway(moreConfig string) *gateway {
	g := r.gatewayState(moreConfig)
	g.adminToken = g.run("admin", "token", "create", g.folderName(), "--role", "admin")
	if g.process = start(r.b, g.admin, g.command("serve")); *profile != "" {
		g.profileFile = g.profileFileName()
	}
	return g
}

func (g *gateway) command(args ...string) *exec.Cmd {
	command := exec.Command(program(g.rig.b, "egress-pep"), args...)
	command.Env, command.Dir = g.env, g.rig.b.TempDir()
	return command
}

func (g *gateway) run(args ...string) string {
	output, err := g.command(args...).Output()
	if failure, failed := err.(*exec.ExitError); failed { //nolint:errorlint // Output wraps nothing
		g.rig.b.Fatalf("%v: %s", args, failure.Stderr)
	}
	must(g.rig.b, err)
	return strings.TrimSpace(string(output))
}

var adminClient = http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: connections}, Timeout: patience}

func (g *gateway) call(method, path, body string) ([]byte, error) {
	request, err := http.NewRequest(method, "http://"+g.admin+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + g.adminToken}, "Content-Type": {"application/yaml"}}
	response, err := adminClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s", path, answer)
	}
	return answer, err
}

type created struct{ ID, Token string }

func (g *gateway) tryCreate(file, query string) (m created, err error) {
	answer, err := g.call(http.MethodPost, "/v1/missions"+query, file)
	if err == nil {
		err = json.Unmarshal(answer, &m)
	}
	return m, err
}

func (g *gateway) create(file string) created {
	m, err := g.tryCreate(file, "")
	must(g.rig.b, err)
	return m
}

func (g *gateway) under(m created) proxy {
	way := g.proxy
	way.token = m.Token
	return way
}

// agent is a route through the gateway under a new Mission of 50 grants.
func (g *gateway) agent() proxy { return g.under(g.create(g.rig.mission(50))) }

// mission has the grants that the benchmark uses last. The others are for the same host,
// so that matching has to look at all of them.
func (r *rig) mission(grants int) string {
	api, streams := "https://"+apiHost+":"+r.nginx, "https://"+apiHost+":"+r.streams
	const rules = "methods: POST, credential: api, params: {group: audit-committee, urgent: {one_of: [true, false]}, text: {content: true, max_bytes: 4000}}"
	used := []string{
		"'" + api + "/read/**', credential: api",
		"'" + api + "/write/free', " + rules,
		"'" + api + "/write/counted', max_calls: 1000000000, " + rules,
		"'" + api + "/bulk/**', credential: api",
		"'https://" + filesHost + ":" + r.nginx + "/bulk/**'",
		"'" + streams + "/**', credential: api",
		"'" + streams + "/push', methods: POST, params: content, credential: api",
	}
	var file strings.Builder
	file.WriteString("accept_trifecta: true\ngrants:\n")
	for i := range grants - len(used) {
		fmt.Fprintf(&file, "  - {url: '%s/service-%d/items/*', credential: api}\n", api, i)
	}
	for _, grant := range used {
		fmt.Fprintf(&file, "  - {url: %s}\n", grant)
	}
	return file.String()
}
