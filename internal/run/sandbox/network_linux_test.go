package sandbox_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/egress-pep/egress-pep/internal/run/sandbox"
)

func (h *host) listen(network, address string) net.Listener {
	listener, err := net.Listen(network, address)
	must(h.T, err)
	h.Cleanup(func() { listener.Close() })
	if network == "unix" && address[0] != '@' {
		must(h.T, os.Chmod(address, 0o777))
	}
	go greet(listener)
	return listener
}

// converse runs script in a sandbox of this process, once serve has set it up.
func converse(t *testing.T, script string, serve func(*sandbox.Sandbox)) *session {
	theirInput, input, err := os.Pipe()
	must(t, err)
	output, theirOutput, err := os.Pipe()
	must(t, err)
	box := prepare(t, sandbox.Options{Command: []string{"sh", "-c", script}, Stdin: theirInput, Stdout: theirOutput, Stderr: theirOutput})
	theirInput.Close()
	theirOutput.Close()
	serve(box)
	var running sync.WaitGroup
	running.Go(func() { _, _ = box.Run() })
	t.Cleanup(func() {
		box.Kill()
		running.Wait()
		input.Close()
		output.Close()
	})
	return &session{T: t, input: input, output: output}
}

func TestListen(t *testing.T) {
	var box *sandbox.Sandbox
	s := converse(t, "echo started; while read port; do probe dial tcp 198.18.0.1:$port; done", func(b *sandbox.Sandbox) { box = b })
	s.await("started\n")
	ports := []uint16{53, 80, 443, sandbox.ProxyPort}
	var opening sync.WaitGroup
	for _, port := range ports {
		opening.Go(func() {
			listener, err := box.Listen(port)
			if err != nil || listener.Addr().String() != fmt.Sprint("198.18.0.1:", port) {
				t.Errorf("port %d: got %v, %v", port, listener, err)
				return
			}
			t.Cleanup(func() { listener.Close() })
			go greet(listener)
		})
	}
	opening.Wait()
	for _, port := range ports {
		if got := s.enter(fmt.Sprint(port), "\n"); got != "ok" {
			t.Errorf("port %d: %s", port, got)
		}
	}
	if _, err := box.Listen(80); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("a second listener: %v", err)
	}
}

// answerDNS gives the gateway's address for every name.
func answerDNS(conn *net.UDPConn) {
	for packet := make([]byte, 512); ; {
		n, client, err := conn.ReadFromUDP(packet)
		var m dnsmessage.Message
		if err != nil || m.Unpack(packet[:n]) != nil {
			return
		}
		m.Response, m.RecursionAvailable = true, true
		if question := m.Questions[0]; question.Type == dnsmessage.TypeA {
			m.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: sandbox.GatewayAddr.As4()},
			}}
		}
		answer, _ := m.Pack()
		_, _ = conn.WriteToUDP(answer, client)
	}
}

func TestNamesResolveThroughTheGateway(t *testing.T) {
	need(t, "getent")
	// ahostsv4 asks getaddrinfo with AI_ADDRCONFIG.
	script := `for name in service.test localhost $(uname -n); do getent ahostsv4 $name | sed -n '1s/ .*//p'; done; echo end`
	s := converse(t, script, func(box *sandbox.Sandbox) {
		conn, err := box.ListenPacket(53)
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		go answerDNS(conn.(*net.UDPConn))
	})
	if got := s.await("end"); got != "198.18.0.1\n127.0.0.1\n127.0.0.1\n" {
		t.Errorf("got %q", got)
	}
}

func TestResolverFileOfAnyKind(t *testing.T) {
	h := newHost(t)
	for _, arrange := range []string{"true", "ln -s /run/gone/resolv.conf /etc/resolv.conf"} {
		script := "mount -t tmpfs none /etc && echo kept >/etc/other && ln -s other /etc/link && " + arrange +
			" && gateway cat /etc/resolv.conf /etc/link && ! test -e /etc/resolv.conf && echo untouched"
		if got, _ := h.outcome(h.command("unshare", "-rm", "sh", "-c", script)); got != "nameserver 198.18.0.1\nkept\nuntouched" {
			t.Errorf("%s: got %q", arrange, got)
		}
	}
}

func TestHostNetworkIsOutOfReach(t *testing.T) {
	h := newHost(t)
	h.expect("sed -n 's/:.*//p' /proc/net/dev", "lo")
	h.expect("probe dial tcp "+h.listen("tcp", "127.0.0.1:0").Addr().String(), "ECONNREFUSED")
	h.expect("probe dial unix "+h.listen("unix", "@"+h.home).Addr().String(), "ECONNREFUSED")
}

func TestOwnSocketsWork(t *testing.T) {
	eachUser(t, func(h *host) {
		for _, address := range []string{"tcp 127.0.0.1:0", "tcp 198.18.200.1:0", "unix @own", "unix relative", "unix $HOME/absolute", "unix /proc/self/cwd/via"} {
			h.expect("probe serve "+address, "ok")
		}
		h.expect("probe undumpable agent", "ok")
		h.expect("mkdir d; mkfifo up; probe hold d/s >up & read line <up; mv d/s d/t; cd d; probe dial unix t", "ok")
		// Programs replace a socket that is left over when they get this error.
		h.expect("probe dial unix d/t; probe dial unix missing", "ECONNREFUSED\nENOENT")
		if _, err := os.Stat("/proc/net/if_inet6"); err == nil {
			h.expect("probe serve tcp [::1]:0", "ok")
		}
	})
}

func TestHostSocketsAreOutOfReach(t *testing.T) {
	eachUser(t, func(h *host) {
		h.listen("unix", h.path("early one"))
		datagrams, err := net.ListenPacket("unixgram", h.path("log"))
		must(h.T, err)
		defer datagrams.Close()
		s := h.start(h.gateway("sh"))
		s.enter("echo started", "started\n")

		h.listen("unix", h.path("late"))
		h.start(h.command(binDir+"/probe", "hold", "relative")).await("listening")
		h.start(h.command("unshare", "-rn", "probe", "hold", h.path("other-namespace"))).await("listening")
		for _, attempt := range []string{
			"probe dial unix 'early one'", "probe datagram log",
			"probe dial unix late", "probe dial unix relative", "probe dial unix other-namespace",
			"ln -s late link; probe dial unix link",
			// A name that the sandbox once bound says nothing about what is there now.
			"mkfifo up; probe hold own >up & read line <up; probe dial unix own >/dev/null; ln -f late own; probe dial unix own",
		} {
			if got := s.enter(attempt, "\n"); !strings.HasPrefix(got, "E") || got == "ENOENT" {
				h.Errorf("%s: got %q", attempt, got)
			}
		}
	})
}

func TestShowOpensOneSocket(t *testing.T) {
	h := newHost(t)
	h.write(".gnupg/key", "secret")
	for _, name := range []string{"shown", "other", ".gnupg/agent"} {
		h.listen("unix", h.path(name))
	}
	h.opts.Show = []string{h.path("shown"), ".gnupg/agent"}
	h.env = []string{"SSH_AUTH_SOCK=" + h.path("shown"), "DOCKER_HOST=unix://" + h.path("other")}
	h.expect(`probe dial unix $SSH_AUTH_SOCK; probe dial unix .gnupg/agent; ls .gnupg; echo "[$DOCKER_HOST]"`, "ok\nok\nagent\n[]")
	h.expect("rm shown; ln -s other shown; probe dial unix shown", "ECONNREFUSED")
}
