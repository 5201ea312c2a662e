package pep

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

const (
	upstreamHandshakeWait = 15 * time.Second
	upstreamKeepAlive     = 50 * time.Second
	maxIdleUpstreams      = 128
	maxResponseHeadBytes  = 1 << 20
	// silenceWait is how long a request must have gone unanswered for its failure to retire a pool.
	silenceWait = 5 * time.Second
	// upstreamWindowBytes bounds what one HTTP/2 connection holds for clients that do not read.
	upstreamWindowBytes = 32 << 20
)

// poolKey is what two requests must have in common to share a connection.
type poolKey struct {
	// After a reload, no request takes a connection that was checked by the old rules.
	settings *settings
	// Cutting a session closes its sockets, which is the only sure way to stop its bytes.
	session *permits.Session
	// certificate is the client identity that the connection has, or nil.
	certificate *tls.Certificate
	// exactHost keeps a wildcard grant off a connection to a private address.
	exactHost bool
	// singleUse is for writes that net/http would repeat on a reused connection.
	singleUse bool
}

// destinationKey gives the dialer the permitted request's mission.Origin.
type destinationKey struct{}

func (g *Gateway) pool(key poolKey) *http.Transport {
	transport, known := g.pools.Load(key)
	if !known {
		if transport, known = g.pools.LoadOrStore(key, newPool(key)); !known {
			key.session.OnCut(func() { g.pools.Delete(key) })
		}
	}
	return transport.(*http.Transport)
}

// retire has later requests dial anew, and lets those under way finish. net/http would
// keep using an HTTP/2 connection that has gone silent. Pings would find one too, but
// gRPC servers hang up on a client that pings a quiet stream.
func (g *Gateway) retire(key poolKey, pool *http.Transport) {
	if g.pools.CompareAndDelete(key, pool) {
		pool.CloseIdleConnections()
	}
}

func newPool(key poolKey) *http.Transport {
	transport := key.settings.newTransport(key.certificate, func(ctx context.Context) (net.Conn, error) {
		return key.settings.dial(ctx, key.session, key.exactHost)
	})
	transport.DisableKeepAlives = key.singleUse
	return transport
}

// newTransport follows no proxy variable, changes no content coding, and resumes no
// TLS session, which could carry an identity from one pool to another.
func (s *settings) newTransport(certificate *tls.Certificate, dial func(context.Context) (net.Conn, error)) *http.Transport {
	config := s.upstreamTLS().Clone()
	if certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	}
	return &http.Transport{
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    upstreamHandshakeWait,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxIdleConns:           maxIdleUpstreams,
		MaxIdleConnsPerHost:    maxIdleUpstreams,
		IdleConnTimeout:        upstreamKeepAlive,
		MaxResponseHeaderBytes: maxResponseHeadBytes,
		HTTP2:                  &http.HTTP2Config{MaxReceiveBufferPerConnection: upstreamWindowBytes},
	}
}

func (s *settings) dial(ctx context.Context, session *permits.Session, exactHost bool) (net.Conn, error) {
	to, ok := ctx.Value(destinationKey{}).(mission.Origin)
	if !ok {
		return nil, errors.New("pep: a dial without a permitted destination")
	}
	conn, err := s.dialGated(ctx, session, to, exactHost)
	if err != nil {
		return nil, err
	}
	return conn, nil
}

func (s *settings) dialGated(ctx context.Context, session *permits.Session, to mission.Origin, exactHost bool) (*gatedConn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer session.OnCut(cancel)()
	if err := session.Check(); err != nil {
		return nil, err
	}
	// A dial outlives a request that is cancelled, so limits.requests does not bound these.
	share := shareOf(session)
	if err := share.TakeUpstream(); err != nil {
		return nil, err
	}
	conn, err := s.connect(ctx, session, to, exactHost)
	if err != nil {
		share.GiveUpstream()
		return nil, err
	}
	gated := gate(conn, session)
	gated.counted.Store(share)
	return gated, nil
}

func gate(conn net.Conn, session *permits.Session) *gatedConn {
	return &gatedConn{Conn: conn, session: session, unhook: session.OnCut(func() { reset(conn) })}
}

// gatedConn checks the Mission and the lease before every write, beneath TLS and
// HTTP/2, so that no buffer above it can outlast a revocation.
type gatedConn struct {
	net.Conn
	session *permits.Session
	unhook  func()
	// counted holds a place for the connection until its first Close.
	counted atomic.Pointer[limit.Share]
	ahead   readAhead
}

func (c *gatedConn) Read(p []byte) (int, error) { return c.ahead.read(c.Conn, p) }

func (c *gatedConn) Write(p []byte) (int, error) {
	if err := c.session.Check(); err != nil {
		reset(c.Conn)
		return 0, err
	}
	return c.Conn.Write(p)
}

func (c *gatedConn) Close() error {
	defer c.unhook()
	if share := c.counted.Swap(nil); share != nil {
		share.GiveUpstream()
	}
	return c.Conn.Close()
}

func hostPort(origin mission.Origin) string {
	return origin.Host.String() + ":" + strconv.Itoa(int(origin.Port))
}
