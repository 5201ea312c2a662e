package upstream

import (
	"net"
	"sync/atomic"

	"github.com/egress-pep/egress-pep/internal/base/socket"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/internal/state/lease"
)

// GatedConn checks the Mission and the lease before every write, beneath TLS and
// HTTP/2, so that no buffer above it can outlast a revocation.
type GatedConn struct {
	net.Conn
	session *lease.Session
	unhook  func()
	// counted has a place for the connection until its first Close.
	counted atomic.Pointer[limit.Share]
	ahead   readAhead
}

// Gate has a connection reset when the session is cut, and checks the session before each write.
func Gate(conn net.Conn, session *lease.Session) *GatedConn {
	return &GatedConn{Conn: conn, session: session, unhook: session.OnCut(func() { socket.Reset(conn) })}
}

func (c *GatedConn) Read(p []byte) (int, error) {
	n, err := c.ahead.read(c.Conn, p)
	if err != nil {
		c.session.AwaitSettled()
	}
	return n, err
}

func (c *GatedConn) Write(p []byte) (int, error) { return c.session.WriteUpstream(c.Conn, p) }

// Close gives back the connection's place in its family's share.
func (c *GatedConn) Close() error {
	defer c.unhook()
	if share := c.counted.Swap(nil); share != nil {
		share.GiveUpstream()
	}
	return c.Conn.Close()
}
