package pep

import (
	"net/http"
	"time"

	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/mission"
)

// maxHeaderFields bounds the memory of a head, since a short field takes far more than
// its bytes.
const maxHeaderFields = 500

// admit finds the Mission, and counts the connection and the request against its
// family's limits. An exchange is counted once, however often this is called.
func (x *exchange) admit(target mission.URL) (err error) {
	x.asked, target.Origin = target.Origin, x.conn.gateway.asGranted(x.claim, target.Origin)
	x.target = target
	if x.session, err = x.evaluation.Identify(x.claim, target); err != nil {
		if g := x.conn.gateway; g != nil && g.shares.Strangers.Hasty() {
			x.conn.slow()
		}
		return err
	}
	x.share = shareOf(x.session)
	if x.conn.gateway == nil || x.endsChild() {
		// The one is the operator's own question, and no limit may delay the other.
		return nil
	}
	if err := x.conn.bind(x.session); err != nil || x.counted != nil {
		return err
	}
	if err := x.share.TakeRequest(x.ctx); err != nil {
		return err
	}
	x.counted = x.share
	if len(x.request.Header) > maxHeaderFields {
		return badRequest("the request has more than %d headers", maxHeaderFields).WithStatus(http.StatusRequestHeaderFieldsTooLarge)
	}
	return nil
}

const (
	// largeHeadBytes is above any usual head, with a TLS handshake before it.
	largeHeadBytes = 20 << 10
	// refusalPause is how long a connection is left unread after a limit refused it, so
	// that a client which ignores Retry-After cannot spin.
	refusalPause = 50 * time.Millisecond
)

func (c *clientConn) slow() { c.slowed.Store(true) }

// expectHead starts the count of a head's bytes. HTTP/2 has only its first one counted:
// it reads one head at a time, and other frames come between requests.
func (c *clientConn) expectHead() {
	if c.gateway != nil && !c.multiplexed.Load() {
		c.headBytes.Store(0)
		c.atHead.Store(true)
	}
}

// readHeadBytes needs one of limits.large_heads to go on with a large head, which net/http
// holds in memory at up to 15 times its size.
func (c *clientConn) readHeadBytes(p []byte) (int, error) {
	if c.headBytes.Load() > largeHeadBytes && c.largeHead.Load() == nil {
		share := c.gateway.shareAt(c)
		err := share.TakeLargeHead()
		if err == nil {
			c.largeHead.Store(share)
		}
		if !c.atHead.Load() {
			// The head was whole after all, or the connection has closed.
			c.endHead()
		} else if err != nil {
			c.gateway.drop(c.Conn, c.claim, err)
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

// count moves the connection from the lobby, or from another family, to this share. With
// nil, it is counted nowhere. bindMu is held.
func (c *clientConn) count(share *limit.Share) error {
	if share != nil && share != c.share {
		if err := share.TakeConnection(); err != nil {
			return err
		}
	}
	if c.share != nil && c.share != share {
		c.share.GiveConnection()
	}
	c.seat.Leave()
	c.seat, c.share = nil, share
	return nil
}

func (c *clientConn) counted() *limit.Share {
	c.bindMu.Lock()
	defer c.bindMu.Unlock()
	return c.share
}
