package sandbox

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// dialWait matters only when the server's backlog is full.
const dialWait = 5 * time.Second

// DialLoopback connects to a port on the sandbox's own 127.0.0.1 or, failing that,
// its ::1. The gateway's listeners are on other addresses, so it cannot reach them.
func (s *Sandbox) DialLoopback(port uint16) (net.Conn, error) {
	conn, err := s.dial(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port)
	if err == nil {
		return conn, nil
	}
	if conn, err6 := s.dial(netip.IPv6Loopback(), port); err6 == nil {
		return conn, nil
	}
	return nil, fmt.Errorf("connect to port %d in the sandbox: %w", port, err)
}

// DialOwn connects to a port in the sandbox, if the host is one of the sandbox's names
// for itself. The host is in lower case, and an address has no brackets.
func (s *Sandbox) DialOwn(host string, port uint16) (net.Conn, error) {
	addr, _ := netip.ParseAddr(host) // the zero address is of no kind
	name, _ := os.Hostname()         // no host is empty
	switch {
	case addr.IsLoopback():
		return s.dial(addr, port)
	case addr.IsUnspecified(), strings.HasSuffix("."+host, ".localhost"), strings.EqualFold(host, name):
		return s.DialLoopback(port)
	}
	return nil, unix.EHOSTUNREACH
}

func socketAddress(at netip.AddrPort) unix.Sockaddr {
	if at.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

// dial connects here, so that a slow server cannot hold up the supervisor.
func (s *Sandbox) dial(addr netip.Addr, port uint16) (net.Conn, error) {
	to := netip.AddrPortFrom(addr, port)
	socket, err := s.requestSocket(socketUnbound, to)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	raw, err := socket.SyscallConn()
	if err := errors.Join(err, socket.SetWriteDeadline(time.Now().Add(dialWait))); err != nil {
		return nil, err
	}
	// Repeating the call tells how the first one ended.
	var outcome error
	err = raw.Write(func(fd uintptr) (done bool) {
		outcome = unix.Connect(int(fd), socketAddress(to))
		return !errors.Is(outcome, unix.EINPROGRESS) && !errors.Is(outcome, unix.EALREADY)
	})
	if err := errors.Join(err, outcome); err != nil {
		return nil, err
	}
	return net.FileConn(socket)
}
