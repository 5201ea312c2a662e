package pep

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

const (
	upstreamHandshakeWait = 15 * time.Second
	upstreamKeepAlive     = 50 * time.Second
	maxIdleUpstreams      = 128
	maxResponseHeadBytes  = 1 << 20
)

// upstream is one session's connections. Sessions share none, so that cutting
// one can close its sockets, which is the only sure way to stop its bytes.
type upstream struct {
	pooled *http.Transport
	// singleUse is for writes that net/http would repeat on a reused connection.
	singleUse *http.Transport
}

// destination is what the dialer needs to know of a permitted request.
type destination struct {
	mission.Origin
	exact bool
}

type destinationKey struct{}

func (g *Gateway) newUpstreamTLS() *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(g.config.UpstreamRoots) > 0 {
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		config.RootCAs.AppendCertsFromPEM(g.config.UpstreamRoots)
	}
	return config
}

func (g *Gateway) upstreamOf(session *permits.Session) *upstream {
	if known, ok := g.upstreams.Load(session); ok {
		return known.(*upstream)
	}
	fresh := &upstream{pooled: g.newTransport(session), singleUse: g.newTransport(session)}
	fresh.singleUse.DisableKeepAlives = true
	known, raced := g.upstreams.LoadOrStore(session, fresh)
	if !raced {
		session.OnCut(func() { g.upstreams.Delete(session) })
	}
	return known.(*upstream)
}

// newTransport follows no proxy variable, and changes no content coding.
func (g *Gateway) newTransport(session *permits.Session) *http.Transport {
	return &http.Transport{
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return g.dial(ctx, session) },
		TLSClientConfig:        g.upstreamTLS().Clone(),
		TLSHandshakeTimeout:    upstreamHandshakeWait,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxIdleConns:           maxIdleUpstreams,
		MaxIdleConnsPerHost:    maxIdleUpstreams,
		IdleConnTimeout:        upstreamKeepAlive,
		MaxResponseHeaderBytes: maxResponseHeadBytes,
	}
}

func (g *Gateway) dial(ctx context.Context, session *permits.Session) (net.Conn, error) {
	to, ok := ctx.Value(destinationKey{}).(destination)
	if !ok {
		return nil, errors.New("pep: a dial without a permitted destination")
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer session.OnCut(cancel)()
	if err := session.Check(); err != nil {
		return nil, err
	}
	conn, err := g.dialer.Dial(ctx, to.Host, to.Port, to.exact)
	if err != nil {
		return nil, err
	}
	return &gatedConn{Conn: conn, session: session, unhook: session.OnCut(func() { reset(conn) })}, nil
}

// gatedConn checks the Mission and the lease before every write, beneath TLS and
// HTTP/2, so that no buffer above it can outlast a revocation.
type gatedConn struct {
	net.Conn
	session *permits.Session
	unhook  func()
}

func (c *gatedConn) Write(p []byte) (int, error) {
	if err := c.session.Check(); err != nil {
		reset(c.Conn)
		return 0, err
	}
	return c.Conn.Write(p)
}

func (c *gatedConn) Close() error {
	defer c.unhook()
	return c.Conn.Close()
}

func hostPort(origin mission.Origin) string {
	return origin.Host.String() + ":" + strconv.Itoa(int(origin.Port))
}
