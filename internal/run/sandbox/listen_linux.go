package sandbox

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A socket stays in the network namespace where it was made, so the supervisor
// makes each one and passes it out. A request is the kind in one byte, then the
// address and port. The answer is an error number in one byte, with the
// descriptor attached if that is zero.
const maxSocketRequestSize = 1 + 16 + 2

type socketKind byte

const (
	socketListening socketKind = iota + 1
	socketDatagram
	// socketUnbound is for TCP, and takes only its family from the address.
	socketUnbound
)

// Listen opens a TCP port on [GatewayAddr] inside the sandbox. It is safe for
// concurrent use, also while the command runs.
func (s *Sandbox) Listen(port uint16) (net.Listener, error) {
	return s.ListenAt(netip.AddrPortFrom(GatewayAddr, port))
}

// ListenAt is [Sandbox.Listen] for an address of [HostRange], or a loopback one.
func (s *Sandbox) ListenAt(at netip.AddrPort) (net.Listener, error) {
	socket, err := s.requestSocket(socketListening, at)
	if err != nil {
		return nil, fmt.Errorf("listen on TCP port %d in the sandbox: %w", at.Port(), err)
	}
	defer socket.Close()
	return net.FileListener(socket)
}

// ListenPacket is [Sandbox.Listen] for UDP. The result is a [*net.UDPConn].
func (s *Sandbox) ListenPacket(port uint16) (net.PacketConn, error) {
	socket, err := s.requestSocket(socketDatagram, netip.AddrPortFrom(GatewayAddr, port))
	if err != nil {
		return nil, fmt.Errorf("listen on UDP port %d in the sandbox: %w", port, err)
	}
	defer socket.Close()
	return net.FilePacketConn(socket)
}

func (s *Sandbox) requestSocket(kind socketKind, at netip.AddrPort) (*os.File, error) {
	wanted, err := at.AppendBinary([]byte{byte(kind)})
	if err != nil {
		return nil, err
	}
	s.listening.Lock()
	defer s.listening.Unlock()

	if _, err := s.sockets.Write(wanted); err != nil {
		return nil, net.ErrClosed
	}
	// After a timeout the channel is closed: a late answer would be taken for the next one.
	watchdog := time.AfterFunc(answerTimeout, func() { s.sockets.Close() })
	defer watchdog.Stop()
	errno, rights := make([]byte, 1), make([]byte, unix.CmsgSpace(4))
	n, rightsSize, _, _, err := s.sockets.ReadMsgUnix(errno, rights)
	if err != nil || n == 0 {
		return nil, net.ErrClosed
	}
	if errno[0] != 0 {
		return nil, syscall.Errno(errno[0])
	}
	messages, err := unix.ParseSocketControlMessage(rights[:rightsSize])
	if err != nil || len(messages) != 1 {
		return nil, unix.EMFILE // the kernel drops a descriptor that it has no room for
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) != 1 {
		return nil, unix.EMFILE
	}
	return os.NewFile(uintptr(fds[0]), "sandbox socket"), nil
}

// serveSockets is the supervisor's side. It returns when the gateway hangs up.
func serveSockets(gateway *net.UnixConn) {
	defer gateway.Close()
	wanted := make([]byte, maxSocketRequestSize)
	for {
		var at netip.AddrPort
		if n, err := gateway.Read(wanted); err != nil || n == 0 || at.UnmarshalBinary(wanted[1:n]) != nil {
			return
		}
		fd, err := openSocket(socketKind(wanted[0]), at)
		if err != nil {
			errno := unix.EIO
			errors.As(err, &errno)
			_, err = gateway.Write([]byte{byte(errno)})
		} else {
			_, _, err = gateway.WriteMsgUnix([]byte{0}, unix.UnixRights(fd), nil)
			unix.Close(fd)
		}
		if err != nil {
			return
		}
	}
}

func openSocket(kind socketKind, at netip.AddrPort) (int, error) {
	family, socketType := unix.AF_INET, unix.SOCK_STREAM
	if at.Addr().Is6() {
		family = unix.AF_INET6
	}
	switch kind {
	case socketUnbound:
		return unix.Socket(family, socketType|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	case socketDatagram:
		socketType = unix.SOCK_DGRAM
	}
	fd, err := unix.Socket(family, socketType|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	// On UDP this option would let the command bind the same port.
	if socketType == unix.SOCK_STREAM {
		err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	}
	if err == nil {
		err = unix.Bind(fd, socketAddress(at))
	}
	if err == nil && socketType == unix.SOCK_STREAM {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}
