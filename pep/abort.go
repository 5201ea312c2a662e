package pep

import (
	"crypto/tls"
	"net"
	"time"
)

// A connection with an unfinished response ends in a TCP reset, whoever closes it and
// whenever. An orderly close would make the response look whole: HTTP/1.0 and tcp have no
// other end, some HTTP/1.1 clients ignore a missing last chunk or a short body, and curl
// 7.88 forgets an HTTP/2 RST_STREAM if a close is the next thing that it reads.

// beginResponse counts a response as unfinished until finish is called. For one that is
// aborted, finish is never called.
func (c *clientConn) beginResponse() (finish func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.unfinished.Add(1) == 1 {
		// Set in advance, so that the kernel also resets when this process is killed.
		setLinger(c.Conn, 0)
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.unfinished.Add(-1) == 0 {
			setLinger(c.Conn, -1)
		}
	}
}

// closeSocket closes in good order, unless a response is unfinished.
func (c *clientConn) closeSocket() error {
	if c.unfinished.Load() > 0 {
		return socketOf(c.Conn).Close()
	}
	return c.Conn.Close()
}

// SetWriteDeadline resets a connection with an unfinished response. Only a caller that is
// giving the connection up sets one then: the idle limit over HTTP/1, and crypto/tls just
// before close_notify, which a client would take for an orderly close even with a reset
// behind it.
func (c *clientConn) SetWriteDeadline(deadline time.Time) error {
	if c.unfinished.Load() > 0 {
		reset(c.Conn)
	}
	return c.Conn.SetWriteDeadline(deadline)
}

// reset closes a socket and drops what the kernel has not sent. It returns only
// once any write under way has.
func reset(conn net.Conn) {
	setLinger(conn, 0)
	_ = socketOf(conn).Close()
}

func setLinger(conn net.Conn, seconds int) {
	if tcp, ok := socketOf(conn).(*net.TCPConn); ok {
		_ = tcp.SetLinger(seconds) // it fails only on a closed socket
	}
}

// socketOf looks beneath the TLS of an https proxy, whose own Close sends close_notify.
func socketOf(conn net.Conn) net.Conn {
	if secured, ok := conn.(*tls.Conn); ok {
		return secured.NetConn()
	}
	return conn
}
