package test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
)

// tcpService greets with its name, takes in all until the client's half-close,
// and then repeats it.
type tcpService struct {
	net.Listener
	connections, received atomic.Int64
	ended                 chan error
}

func newTCPService(t *testing.T, address, name string) *tcpService {
	s := &tcpService{Listener: listen(t, address), ended: make(chan error, 64)}
	go func() {
		for {
			conn, err := s.Accept()
			if err != nil {
				return
			}
			s.connections.Add(1)
			go func() {
				defer conn.Close()
				fmt.Fprintln(conn, name)
				heard, err := io.ReadAll(conn)
				s.received.Add(int64(len(heard)))
				fmt.Fprintf(conn, "heard %s\n", heard)
				s.ended <- err
			}()
		}
	}()
	return s
}

// tcpPin leads a host, on whichever port, to a listener.
func (w *world) tcpPin(host string, to net.Addr) {
	w.configure("upstream", strings.Replace(w.sections["upstream"], "resolve: {", fmt.Sprintf("resolve: {%s: '%s', ", host, to), 1))
}

func tcpWorld(t *testing.T) (*world, *tcpService) {
	w := newWorld(t)
	db := newTCPService(t, "127.0.0.1", "db")
	w.tcpPin("db.test", db.Addr())
	return w, db
}

const tcpMission = accepted + "grants:\n  - {name: db, url: 'tcp://db.test:5432'}\n"

func tcpMissionWith(keys string) string { return strings.Replace(tcpMission, "'}", "', "+keys+"}", 1) }

func tcpConnectHead(m issued, target string, headers ...string) string {
	return fmt.Sprintf("CONNECT %s HTTP/1.1\nHost: %[1]s\n%s\n\n", target, strings.Join(append(headers, proxyAuthorization(m)), "\n"))
}

func tcpConnect(g *gateway, m issued, target string, headers ...string) reply {
	return dial(g.w.t, g.Proxy).ask(tcpConnectHead(m, target, headers...))
}

func tcpRest(t *testing.T, c *wire) string {
	t.Helper()
	rest, err := io.ReadAll(c.in)
	must(t, err)
	return string(rest)
}

func TestTCPGrantsInAFile(t *testing.T) {
	w := newWorld(t)
	for grant, remedy := range map[string]string{
		"url: 'tcp://db.test'":                                      "needs a port",
		"url: 'tcp://db.test:0'":                                    "from 1 to 65535",
		"url: 'tcp://*.db.test:22'":                                 "one exact host",
		"url: 'tcp://db.test:22/'":                                  "end it after the port",
		"url: 'tcp://me@db.test:22'":                                "user name",
		"url: 'tcp://mission.internal:22'":                          "gateway's own name",
		"url: 'tcp://db.test:22', methods: [GET, HEAD]":             "remove the key",
		"url: 'tcp://db.test:22', params: any":                      "remove the key",
		"url: 'tcp://chat.test:22', credential: chat":               "log in by itself",
		"url: 'https://db.test', methods: TCP, params: any":         "cannot be granted",
		"url: 'tcp://db.test:443'}, {url: 'https://DB.test/only/*'": "remove one of them",
	} {
		w.expect(2, words("mission check", w.write("bad.yaml", accepted+"grants: [{"+grant+"}]")), remedy)
	}
	file := w.write("mission.yaml", tcpMission)
	w.expect(0, words("mission check", file), "connections to tcp://db.test:5432", "does not see what is sent")
	w.expect(0, words("explain --tainted", file, "tcp://db.test:5432"), `permit: it is a write within the grant "db"`)
	w.expect(1, words("explain", file, "tcp://db.test:22"), "out_of_authority", "tcp://db.test:22")
	w.expect(1, words("explain", file, "https://db.test:5432"), "out_of_authority")
	w.expect(1, words("explain -d x=1", file, "tcp://db.test:5432"), "give the URL alone")
	w.expect(125, words("run --allow tcp://db.test:5432 -- true"), "is a write")
	w.expect(0, words("scope"), "Bytes on a tcp:// connection", "run --publish")
}

func TestTCPThroughConnect(t *testing.T) {
	w, db := tcpWorld(t)
	g, m, a := w.served(tcpMissionWith("max_calls: 2"))
	denied(t, tcpConnect(g, m, "db.test:5433"), "out_of_authority")
	denied(t, tcpConnect(g, m, "bad.test:5432"), "out_of_authority")
	denied(t, a.get("http://db.test:5432/"), "out_of_authority")
	equal(t, "connections after refusals", db.connections.Load(), 0)

	c := g.tunnel(m, "db.test:5432")
	nextLine(t, c.in, "db")
	equal(t, "tainted by the greeting", w.show(m.ID).Tainted, true)
	c.say("late")
	must(t, c.Conn.(*net.TCPConn).CloseWrite())
	equal(t, "after a half-close", tcpRest(t, c), "heard late\n")

	c = dial(t, g.Proxy)
	c.say(tcpConnectHead(m, "db.test:5432") + "early")
	must(t, c.Conn.(*net.TCPConn).CloseWrite())
	passes(t, c.hear("CONNECT"))
	equal(t, "bytes behind the CONNECT", tcpRest(t, c), "db\nheard early\n")

	denied(t, tcpConnect(g, m, "db.test:5432"), "quota_exceeded")
	equal(t, "connections", db.connections.Load(), 2)
	g.stop()
	equal(t, "execution records", len(w.records("executions", func(r record) bool { return r.Outcome == "completed" })), 2)
}

func TestTCPServerMayFinishFirst(t *testing.T) {
	w := newWorld(t)
	server := listen(t, "127.0.0.1")
	w.tcpPin("db.test", server.Addr())
	g, m, _ := w.served(tcpMission)
	c := g.tunnel(m, "db.test:5432")
	far, err := server.Accept()
	must(t, err)
	defer far.Close()
	must(t, far.(*net.TCPConn).CloseWrite())
	equal(t, "from the server", tcpRest(t, c), "")
	c.say("still heard")
	must(t, c.Close())
	heard, err := io.ReadAll(far)
	must(t, err)
	equal(t, "from the client", string(heard), "still heard")
}

func TestTCPAnswersOnlyOnceConnected(t *testing.T) {
	w, db := tcpWorld(t)
	// The service listens on 127.0.0.1 alone, so its port is closed on this address.
	w.tcpPin("down.test", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2), Port: db.Addr().(*net.TCPAddr).Port})
	g, m, _ := w.served(strings.Replace(tcpMissionWith("max_calls: 1"), "db.test", "down.test", 1))
	for range 2 {
		refused(t, tcpConnect(g, m, "down.test:5432"), 502, "channel_failure")
	}
	equal(t, "tainted", w.show(m.ID).Tainted, false)
}

func TestTCPIsChargedAndCut(t *testing.T) {
	w, db := tcpWorld(t)
	g, m, _ := w.served(tcpMission + "budget: {egress_bytes: 10}")
	c := g.tunnel(m, "db.test:5432")
	nextLine(t, c.in, "db")
	c.say("more than ten bytes")
	equal(t, "the server sees a reset", receive(t, "the connection ends", db.ended) != nil, true)

	c = g.tunnel(m, "db.test:5432")
	nextLine(t, c.in, "db")
	w.cli("mission", "revoke", m.ID)
	_, _ = io.WriteString(c, "late") // it may already fail
	equal(t, "the client is cut", c.closed(), true)
	equal(t, "the server sees a reset", receive(t, "the connection ends", db.ended) != nil, true)
	equal(t, "bytes at the server", db.received.Load(), 0)
	denied(t, tcpConnect(g, m, "db.test:5432"), "mission_inactive")
}

func TestTCPApprovalsPermitsAndChildren(t *testing.T) {
	w, db := tcpWorld(t)
	w.configure("approvals", "{wait: 1s}")
	g, m, _ := w.served(tcpMissionWith("approval: always") + "delegation: {max_depth: 1}")
	w.expect(1, words("mission create --parent", m.ID, w.write("child.yaml", strings.Replace(tcpMission, "5432", "22", 1))), "not_strict_subset")
	child := w.create(tcpMission, "--parent", m.ID)
	denied(t, tcpConnect(g, child, "db.test:5432"), "approval_required")
	presenter := w.create(tcpMissionWith("permit: presented"))
	equal(t, "without a permit", tcpConnect(g, presenter, "db.test:5432").code, 403)
	equal(t, "connections after refusals", db.connections.Load(), 0)

	held := decode[[]struct{ ID string }](t, w.cli("approvals", "list", "--json"))[0]
	contains(t, w.cli("approvals", "show", held.ID), "TCP tcp://db.test:5432")
	w.cli("approvals", "approve", held.ID)
	nextLine(t, g.tunnel(child, "db.test:5432").in, "db")

	permit := "Mission-Permit: " + strings.TrimSpace(w.cli("permit", "issue", presenter.ID, "tcp://db.test:5432"))
	passes(t, tcpConnect(g, presenter, "db.test:5432", permit))
	eventually(t, "both connections arrive", func() bool { return db.connections.Load() == 2 })
	denied(t, tcpConnect(g, presenter, "db.test:5432", permit), "permit_consumed")
	equal(t, "connections after the replay", db.connections.Load(), 2)
}

// tcpProbe tries each host:port on its standard input, as a client that knows no proxy.
const tcpProbe = `
import os, socket, sys
print(os.environ["EGRESS_PEP_MISSION_ID"], flush=True)
known = {}
for line in sys.stdin:
    host, port = line.strip().split(":")
    try:
        if host not in known: known[host] = socket.gethostbyname(host)
        conn = socket.create_connection((known[host], int(port)))
        conn.sendall(b"hi"); conn.shutdown(socket.SHUT_WR)
        print(line.strip(), *conn.makefile().read().split(), flush=True)
    except OSError: print(line.strip(), "nothing", flush=True)
`

func TestTCPHostsShareAPortUnderRun(t *testing.T) {
	w, db := tcpWorld(t)
	w.needSandbox("python3")
	w.tcpPin("second.test", newTCPService(t, "127.0.0.1", "second").Addr())
	w.tcpPin("third.test", newTCPService(t, "127.0.0.1", "third").Addr())
	const second = "  - url: tcp://second.test:5432\n"
	command := w.program(binary(t), w.confine(tcpMission+second+"  - url: https://api.test:5432", "python3", "-c", tcpProbe)...)
	targets, err := command.StdinPipe()
	must(t, err)
	running := w.launch(command)
	try := func(target, want string) {
		t.Helper()
		before := running.stdout.String()
		fmt.Fprintln(targets, target)
		eventually(t, "an answer for "+target, func() bool { return strings.Count(running.stdout.String(), "\n") > strings.Count(before, "\n") })
		equal(t, "answer", strings.TrimPrefix(running.stdout.String(), before), target+" "+want+"\n")
	}
	awaitText(t, &running.stdout, "\n")
	id := strings.TrimSpace(running.stdout.String())
	try("db.test:5432", "db heard hi")
	try("second.test:5432", "second heard hi")
	try("db.test:5433", "nothing")
	try("third.test:5432", "nothing")

	w.cli("mission", "replace", id, w.write("next.yaml", strings.Replace(tcpMission, "db.test", "third.test", 1)+second))
	try("third.test:5432", "third heard hi")
	try("second.test:5432", "second heard hi")
	// The probe still knows this host's address.
	try("db.test:5432", "nothing")
	equal(t, "connections", db.connections.Load(), 1)
	must(t, targets.Close())
	contains(t, running.wait().stderr, "TCP tcp://second.test:5432", "TCP tcp://db.test:5432  out_of_authority")
}

func TestTCPHostKeepsItsHTTPSGrants(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl")
	const file = accepted + "grants: [{url: 'tcp://api.test:22'}, {url: 'https://api.test/open'}, {url: 'tcp://192.0.2.1:22'}]"
	w.expect(0, w.confine(file, words("curl -sS --noproxy * -w %{remote_ip} https://api.test/open https://api.test/closed")...),
		"ok198.18.64.1", "out_of_authority", "tcp://192.0.2.1:22 is open through CONNECT and SOCKS5 only")
	w.upstream.expect(1)
}
