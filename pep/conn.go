package pep

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// partingWait is how long a cut connection may stay to deliver a refusal.
const partingWait = 500 * time.Millisecond

// clientConn is a connection from an agent, with what its entrance knows of it.
type clientConn struct {
	net.Conn
	// gateway is nil for a connection that only stands for one, and is not counted.
	gateway *Gateway
	// unread came in before the connection was handed over.
	unread    []byte
	claim     permits.Claim
	advertise string
	// dialInside is Listeners.DialInside, on the proxy port of a sandbox.
	dialInside func(host string, port uint16) (net.Conn, error)
	// explicit is set on the proxy port, outside any tunnel.
	explicit bool
	// tunnel is the CONNECT or SOCKS target, if there was one. Its scheme means nothing.
	// For a SOCKS target that is an address it has the port alone, and believedAt has the
	// address, which serves only as the name on a certificate for a client without SNI.
	tunnel     mission.Origin
	believedAt mission.Host
	// unasked is the refusal of a tunnel to an ungranted host, until a request comes through it.
	unasked atomic.Pointer[mission.Refusal]

	// atHead is set while a request's head is awaited, and headBytes counts from then.
	// largeHead is the share that a large one is counted in.
	atHead, multiplexed atomic.Bool
	headBytes           atomic.Int64
	largeHead           atomic.Pointer[limit.Share]
	// slowed has the next read wait.
	slowed atomic.Bool
	// unfinished counts the responses that are under way or were aborted. It changes under mu.
	unfinished atomic.Int64

	// bindMu guards the five below. It is never taken inside a session's hook.
	bindMu  sync.Mutex
	session *permits.Session
	unbind  func()
	closed  bool
	// Until it closes, the connection is counted in the lobby or in a share.
	seat  *limit.Seat
	share *limit.Share

	// mu guards the rest.
	mu sync.Mutex
	// requests counts those in the handler, and streams those that move a body.
	requests, streams int
	// refusing is set when the last answer is a refusal, which net/http may still be
	// writing after its handler has returned.
	refusing bool
	// parting is set when the session was cut, and only a refusal keeps it open.
	parting bool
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
	return c.Conn.Read(p)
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
func (c *clientConn) CloseWrite() error { return closeWrite(c.Conn) }

func (c *clientConn) Close() error {
	c.endHead()
	c.bindMu.Lock()
	c.closed = true
	c.follow(nil)
	_ = c.count(nil) // it fails only to take
	c.bindMu.Unlock()
	if refusal := c.unasked.Swap(nil); refusal != nil {
		// The caller may hold a lock that recording needs.
		go c.gateway.refuseUnasked(c, refusal)
	}
	return c.closeSocket()
}

// bind counts the connection against the session's family, and has it cut with the
// session, no longer with an earlier one.
func (c *clientConn) bind(session *permits.Session) error {
	c.bindMu.Lock()
	defer c.bindMu.Unlock()
	if c.session == session || c.closed {
		return nil
	}
	if err := c.count(shareOf(session)); err != nil {
		return err
	}
	c.follow(session)
	return nil
}

// follow needs bindMu.
func (c *clientConn) follow(session *permits.Session) {
	if c.unbind != nil {
		c.unbind()
	}
	if c.session, c.unbind = nil, nil; session != nil {
		c.mu.Lock()
		c.parting = false
		c.mu.Unlock()
		c.session, c.unbind = session, session.OnCut(c.cut)
	}
}

// handOver passes the connection's session and its count to the tunnel inside it.
func (c *clientConn) handOver(inner *clientConn) {
	c.bindMu.Lock()
	defer c.bindMu.Unlock()
	inner.share, c.share = c.share, nil
	inner.follow(c.session)
	c.follow(nil)
}

// cut closes the connection, unless all that it can still carry is a refusal: the
// request that brought on a revocation is owed its answer.
func (c *clientConn) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.streams > 0:
		reset(c.Conn)
	case c.requests > 0 || c.refusing:
		c.parting = true
		time.AfterFunc(partingWait, c.part)
	default:
		_ = c.closeSocket()
	}
}

func (c *clientConn) beginRequest() (end func()) {
	c.endHead()
	c.unasked.Store(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests++
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.requests--; c.requests == 0 && c.parting {
			time.AfterFunc(partingWait, c.part)
		}
	}
}

func (c *clientConn) part() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.parting && c.requests == 0 {
		_ = c.closeSocket()
	}
}

// beginStream must be followed by a check of the session, which may have been
// cut just before.
func (c *clientConn) beginStream() (end func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.streams, c.refusing = c.streams+1, false
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.streams--
	}
}

// beginRefusal reports whether the connection ends with it.
func (c *clientConn) beginRefusal() (last bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.refusing = true
	return c.parting
}
