package test

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
)

// publishServer echoes on the address and port in its arguments.
const publishServer = `
import os, socket, socketserver, sys
class Echo(socketserver.StreamRequestHandler):
    def handle(self):
        for line in self.rfile: self.wfile.write(line)
        self.wfile.write(b"bye")
class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
server = Server((sys.argv[1], int(sys.argv[2])), Echo)
print(os.environ["EGRESS_PEP_MISSION_ID"], flush=True)
server.serve_forever()
`

func (w *world) publishStart(address, port string, flags ...string) (running *process, missionID string) {
	w.t.Helper()
	running = w.start(append(words("run", flags...), "--", "python3", "-c", publishServer, address, port)...)
	awaitText(w.t, &running.stdout, "\n")
	return running, strings.TrimSpace(running.stdout.String())
}

func publishEcho(t *testing.T, address string) *wire {
	t.Helper()
	c := dial(t, address)
	fmt.Fprintln(c, "hello")
	nextLine(t, c.in, "hello")
	return c
}

// publishAnswer returns what comes back for a request, which is nothing if the connection is refused.
func publishAnswer(address string) string {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return ""
	}
	defer conn.Close()
	fmt.Fprint(conn, "GET http://mission.internal/ HTTP/1.0\r\n\r\n")
	_ = conn.(*net.TCPConn).CloseWrite()
	answer, _ := io.ReadAll(conn) // a reset is the expected end
	return string(answer)
}

func TestPublishReachesTheSandboxsLoopback(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("python3")
	addresses := []string{"127.0.0.1", "0.0.0.0"}
	if listener, err := net.Listen("tcp", "[::1]:0"); err == nil {
		must(t, listener.Close())
		addresses = append(addresses, "::1")
	}
	for _, inside := range addresses {
		outside := reservePort(t)
		port := fmt.Sprint(outside.Port)
		running, _ := w.publishStart(inside, port, "--publish", port)
		c := publishEcho(t, outside.String())
		must(t, c.Conn.(*net.TCPConn).CloseWrite())
		equal(t, "after a half-close", tcpRest(t, c), "bye")
		awaitText(t, &running.stderr, "is not mediated")
		if inside == "::1" {
			publishEcho(t, "[::1]:"+port)
		}
	}
}

func TestPublishFollowsTheMission(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("python3")
	outside, toProxy := reservePort(t), reservePort(t)
	running, id := w.publishStart("127.0.0.1", "3000", "--publish", fmt.Sprint(outside.Port, ":3000"), "--publish", fmt.Sprint(toProxy.Port, ":3128"))
	equal(t, "the gateway's own port", publishAnswer(toProxy.String()), "")

	c := publishEcho(t, outside.String())
	w.cli("mission", "suspend", id)
	equal(t, "cut by suspend", c.closed(), true)
	equal(t, "while suspended", publishAnswer(outside.String()), "")
	w.cli("mission", "resume", id)
	publishEcho(t, outside.String())

	id = decode[issued](t, w.cli("mission", "replace", "--json", id, w.write("next.yaml", "goal: next"))).ID
	c = publishEcho(t, outside.String())
	w.cli("mission", "revoke", id)
	equal(t, "cut by revoke", c.closed(), true)
	killed(t, running, "revoked")
}

func TestPublishFailsBeforeTheCommandStarts(t *testing.T) {
	w := newWorld(t)
	busy := portOf(listen(t, "127.0.0.1"))
	w.expect(125, words("run --publish "+busy+" -- sh -c", "echo yes >ran"), "cannot publish on port "+busy, "--publish HOSTPORT:"+busy)
	for _, bad := range []string{"0", "65536", "web", "80:", "0.0.0.0:80:80"} {
		w.expect(125, words("run --publish "+bad+" -- sh -c", "echo yes >ran"), "write PORT or HOSTPORT:PORT")
	}
	equal(t, "the command ran", w.read("ran"), "")
}
