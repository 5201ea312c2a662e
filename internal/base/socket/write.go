package socket

import (
	"errors"
	"net"
	"os"
	"syscall"
)

// WriteWhile is conn.Write, but returns early and without an error once allowed reports false.
// It asks just before each system call, so a write that waited for room does not go on unasked.
// allowed must not block: Close waits for it.
func WriteWhile(conn net.Conn, p []byte, allowed func() bool) (written int, err error) {
	tcp, isTCP := conn.(*net.TCPConn)
	if !isTCP {
		if !allowed() {
			return 0, nil
		}
		return conn.Write(p)
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return 0, err
	}
	var failure error
	err = raw.Write(func(fd uintptr) (done bool) {
		for written < len(p) && allowed() {
			switch n, err := syscall.Write(int(fd), p[written:]); {
			case err == nil:
				written += n
			case errors.Is(err, syscall.EAGAIN):
				return false
			case !errors.Is(err, syscall.EINTR):
				failure = &net.OpError{Op: "write", Net: "tcp", Source: conn.LocalAddr(), Addr: conn.RemoteAddr(), Err: os.NewSyscallError("write", err)}
				return true
			}
		}
		return true
	})
	if err != nil {
		return written, err
	}
	return written, failure
}
