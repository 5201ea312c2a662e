package test

import (
	"fmt"
	"net"
	"runtime"
	"syscall"
	"testing"
)

// reservePort returns a port of loopback for a program that must bind its own. A socket
// stays bound to it and never listens. Linux then gives the port to no one who asks for
// any port, and still lets a server with SO_REUSEADDR listen there.
func reservePort(t *testing.T) *net.TCPAddr {
	t.Helper()
	syscall.ForkLock.RLock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	syscall.CloseOnExec(socket)
	syscall.ForkLock.RUnlock()
	must(t, err)
	if runtime.GOOS == "linux" {
		t.Cleanup(func() { _ = syscall.Close(socket) })
	} else {
		defer syscall.Close(socket)
	}
	must(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	must(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(socket)
	must(t, err)
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: bound.(*syscall.SockaddrInet4).Port}
}

func reservePortNumber(t *testing.T) string { return fmt.Sprint(reservePort(t).Port) }
