package test

import (
	"net"
	"net/http"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAnUpstreamThatRefusesOrIgnoresAConnection(t *testing.T) {
	w := newWorld(t)
	w.configure("limits", "{idle: 2s}")
	// A socket that is bound and does not listen refuses, and keeps its port.
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(t, err)
	t.Cleanup(func() { _ = unix.Close(socket) })
	must(t, unix.Bind(socket, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := unix.Getsockname(socket)
	must(t, err)
	address := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: bound.(*unix.SockaddrInet4).Port}
	w.tcpPin("down.test", address)
	g, m, a := w.served(accepted + `budget: {writes: 1}
grants: [{url: 'https://down.test', methods: POST, params: any, legs: []}, {url: 'tcp://down.test:5432'}]`)
	fails := func(cause string) {
		r := refused(t, a.post("https://down.test/", "n=1"), http.StatusBadGateway, "channel_failure")
		contains(t, r.body, cause, `"next_action":"retry"`)
		equal(t, "outcome", w.recordOf("execution", r).Outcome, "suppressed")
	}
	fails("cannot connect to down.test")

	// Linux drops the SYN once a listener's queue is full.
	must(t, unix.Listen(socket, 0))
	dial(t, address.String())
	fails("limits.idle")

	// Neither failure was charged to the budget.
	must(t, unix.Listen(socket, 16))
	g.tunnel(m, "down.test:5432")
}
