// Package socket writes to and ends TCP connections in the ways that net.Conn has no method for.
package socket

import (
	"crypto/tls"
	"net"
)

// Reset closes a socket and drops what the kernel has not sent. It returns only once any write
// under way has.
func Reset(conn net.Conn) {
	SetLinger(conn, 0)
	_ = BeneathTLS(conn).Close()
}

// SetLinger with 0 makes any later close a reset, and with -1 an orderly one.
func SetLinger(conn net.Conn, seconds int) {
	if tcp, ok := BeneathTLS(conn).(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(seconds) // it fails only on a closed socket
	}
}

// BeneathTLS looks beneath the TLS of an https proxy, whose own Close sends close_notify.
func BeneathTLS(conn net.Conn) net.Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return conn
}

// CloseWrite does nothing for a connection that cannot be half closed.
func CloseWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
