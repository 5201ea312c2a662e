package frontend

import (
	"errors"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/socket"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// drainingWait is how long a cut connection may stay open to deliver a refusal.
	drainingWait = 500 * time.Millisecond
	// largeHeadBytes is above any usual head, with a TLS handshake before it.
	largeHeadBytes = 20 << 10
	// refusalPause is how long a connection is left unread after a limit refused it, so
	// that a client which ignores Retry-After cannot spin.
	refusalPause = 50 * time.Millisecond
)

// clientConn is a connection from an agent, with what its entrance knows of it.
type clientConn struct {
	net.Conn
	httpreq.Via
	server *Server
	// unread came in before the connection was handed over.
	unread    []byte
	claim     lease.Claim
	advertise string
	// dialInside is Entrance.DialInside, on the proxy port of a sandbox.
	dialInside func(host string, port uint16) (net.Conn, error)
	// socksAddress is a SOCKS target that is an address. It serves only as the name on a
	// certificate for a client without SNI.
	socksAddress mission.Host
	// ungranted is the refusal of a tunnel that opened only under on_ungranted: explain, until a
	// request comes through it.
	ungranted atomic.Pointer[mission.Refusal]

	// atHead is set while a request's head is awaited, and headBytes counts from then.
	// largeHead is the share that a large one is counted in.
	atHead, multiplexed atomic.Bool
	headBytes           atomic.Int64
	largeHead           atomic.Pointer[limit.Share]
	// slowed has the next read wait.
	slowed atomic.Bool

	binding
	activity
}

func (c *clientConn) Read(p []byte) (int, error) {
	if len(c.unread) > 0 {
		n := copy(p, c.unread)
		c.unread = c.unread[n:]
		return n, nil
	}
	if c.slowed.Load() {
		c.slowed.Store(false)
		time.Sleep(refusalPause)
	}
	if c.atHead.Load() {
		return c.readHeadBytes(p)
	}
	n, err := c.Conn.Read(p)
	if errors.Is(err, net.ErrClosed) {
		if session := c.bound(); session != nil {
			session.AwaitSettled()
		}
	}
	return n, err
}

func (c *clientConn) Write(p []byte) (int, error) {
	if session := c.bound(); session != nil {
		return session.WriteToAgent(c.Conn, p)
	}
	return c.Conn.Write(p)
}

func (c *clientConn) slow() { c.slowed.Store(true) }

// expectHead starts the count of a head's bytes. HTTP/2 has only its first one counted:
// it reads one head at a time, and other frames come between requests.
func (c *clientConn) expectHead() {
	if !c.multiplexed.Load() {
		c.headBytes.Store(0)
		c.atHead.Store(true)
	}
}

// readHeadBytes needs one of limits.large_heads to go on with a large head, which net/http
// keeps in memory at up to 15 times its size.
func (c *clientConn) readHeadBytes(p []byte) (int, error) {
	if c.headBytes.Load() > largeHeadBytes && c.largeHead.Load() == nil {
		share := c.server.shareAt(c)
		err := share.TakeLargeHead()
		if err == nil {
			c.largeHead.Store(share)
		}
		if !c.atHead.Load() {
			// The head was whole after all, or the connection has closed.
			c.endHead()
		} else if err != nil {
			c.server.drop(c.Conn, c.claim, err)
		}
	}
	n, err := c.Conn.Read(p)
	c.headBytes.Add(int64(n))
	return n, err
}

func (c *clientConn) endHead() {
	c.atHead.Store(false)
	if share := c.largeHead.Swap(nil); share != nil {
		share.GiveLargeHead()
	}
}

// firstByte starts the time that a client has for its head or handshake.
func (c *clientConn) firstByte() (byte, error) {
	defer c.server.closeAtShutdown(c)()
	_ = c.SetReadDeadline(time.Now().Add(headerWait)) // a failure shows in the read
	return c.peek()
}

func (c *clientConn) peek() (byte, error) {
	if len(c.unread) == 0 {
		first := make([]byte, 1)
		if _, err := io.ReadFull(c.Conn, first); err != nil {
			return 0, err
		}
		c.unread = first
	}
	return c.unread[0], nil
}

// watch calls left if the client hangs up before it sends anything more. From then on,
// the connection must be read through the result.
func (c *clientConn) watch(left func()) io.Reader {
	w := &watched{conn: c, peeked: make(chan struct{})}
	go func() {
		defer close(w.peeked)
		if _, w.err = c.peek(); w.err != nil {
			left()
		}
	}()
	return w
}

type watched struct {
	conn   *clientConn
	peeked chan struct{}
	err    error
}

func (w *watched) Read(p []byte) (int, error) {
	if <-w.peeked; w.err != nil {
		return 0, w.err
	}
	return w.conn.Read(p)
}

// CloseWrite lets net/http finish a refusal while the client is still sending.
func (c *clientConn) CloseWrite() error { return socket.CloseWrite(c.Conn) }

// SetWriteDeadline resets a connection with an unfinished response. Only a caller that is
// giving the connection up sets one then: the idle limit over HTTP/1, and crypto/tls just
// before close_notify, which a client would take for an orderly close even with a reset
// behind it.
func (c *clientConn) SetWriteDeadline(deadline time.Time) error {
	if c.unfinished.Load() > 0 {
		socket.Reset(c.Conn)
	}
	return c.Conn.SetWriteDeadline(deadline)
}

func (c *clientConn) Close() error {
	c.endHead()
	c.unbind()
	if refusal := c.ungranted.Swap(nil); refusal != nil {
		// Otherwise an attempt at ssh, say, would leave no trace. The caller may have a lock that recording needs.
		go c.server.recordRefusal(c.claim, http.MethodConnect, c.Tunnel, refusal)
	}
	return c.closeSocket(c.Conn)
}

// bindTo counts the connection against the session's family, and has it cut with the session.
func (c *clientConn) bindTo(session *lease.Session) error {
	return c.bind(session, func() func() {
		c.stopDraining()
		return session.OnCut(func() { c.cut(c.Conn) })
	})
}
