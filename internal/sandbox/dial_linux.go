package sandbox

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"
)

// dialWait matters only when the server's backlog is full.
const dialWait = 5 * time.Second

// DialLoopback connects to a port on the sandbox's own 127.0.0.1 or, failing that,
// its ::1. The gateway's listeners are on other addresses, so it cannot reach them.
func (s *Sandbox) DialLoopback(port uint16) (net.Conn, error) {
	conn, err := s.dial(netip.IPv4Unspecified(), &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(port)})
	if err == nil {
		return conn, nil
	}
	if conn, err6 := s.dial(netip.IPv6Unspecified(), &unix.SockaddrInet6{Addr: netip.IPv6Loopback().As16(), Port: int(port)}); err6 == nil {
		return conn, nil
	}
	return nil, fmt.Errorf("connect to port %d in the sandbox: %w", port, err)
}

// dial connects here, so that a slow server cannot hold up the supervisor.
func (s *Sandbox) dial(family netip.Addr, to unix.Sockaddr) (net.Conn, error) {
	socket, err := s.requestSocket(socketUnbound, netip.AddrPortFrom(family, 0))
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
		outcome = unix.Connect(int(fd), to)
		return !errors.Is(outcome, unix.EINPROGRESS) && !errors.Is(outcome, unix.EALREADY)
	})
	if err := errors.Join(err, outcome); err != nil {
		return nil, err
	}
	return net.FileConn(socket)
}
