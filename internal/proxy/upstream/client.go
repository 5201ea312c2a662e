// Package upstream makes the gateway's connections to the outside. Each belongs to one session,
// and passes no byte once that session is cut.
package upstream

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/dnsguard"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	handshakeWait = 15 * time.Second
	keepAlive     = 50 * time.Second
	maxIdleConns  = 128
	// A session loses its idle connections, of about 40 KB each, by the time that maxPooledSessions
	// others have opened theirs since it last sent a request.
	maxPooledSessions = 1000
	// MaxResponseHeadBytes bounds the head of any response.
	MaxResponseHeadBytes = 1 << 20
)

// Client reaches upstreams under one config. After a reload, no request takes a connection that
// was checked by the old rules.
type Client struct {
	Dialer *dnsguard.Dialer
	TLS    func() *tls.Config
	Logger *zap.Logger
	// Localhost, if set, is tried first. It returns nil, nil unless the destination is a port of
	// this machine that the session's root Mission names.
	Localhost func(ctx context.Context, session *lease.Session, to mission.Origin) (net.Conn, error)

	// pools maps each *lease.Session to its *sessionPools.
	pools sync.Map
	// opened counts the sessions that have been given pools.
	opened atomic.Int64
}

// Route is what two requests must have in common to share a connection.
type Route struct {
	// Session has connections of its own, since closing them is the only sure way to stop its bytes.
	Session *lease.Session
	// Certificate is the client identity that the connection has, or nil.
	Certificate *tls.Certificate
	// ExactHost keeps a wildcard grant off a connection to a private address.
	ExactHost bool
	// SingleUse is for writes that net/http would repeat on a reused connection.
	SingleUse bool
}

type poolKey struct {
	Route
	placement
}

type sessionPools struct {
	// byRoute maps each poolKey to its *http.Transport.
	byRoute sync.Map
	flow    flow
	// unhook takes back the session's one hook, however often its pools are replaced.
	unhook atomic.Pointer[func()]
	// usedAt is the Client's opened, as of the session's latest request.
	usedAt atomic.Int64
}

// destinationKey gives the dialer the permitted request's mission.Origin.
type destinationKey struct{}

// RoundTrip sends a request to the permitted origin, and follows no redirect. Its error is a
// *mission.Refusal. If it fails after silence for that long, later requests dial anew.
// The request's context must end when its exchange does.
func (c *Client) RoundTrip(route Route, to mission.Origin, out *http.Request, silence time.Duration) (*http.Response, error) {
	pools, began := c.poolsOf(route.Session), time.Now()
	place, leave := pools.flow.place(out.ContentLength)
	context.AfterFunc(out.Context(), leave)
	key := poolKey{route, place}
	pool, known := pools.byRoute.Load(key)
	if !known {
		pool, _ = pools.byRoute.LoadOrStore(key, c.newPool(route, place))
	}
	response, err := pool.(*http.Transport).RoundTrip(out.WithContext(context.WithValue(out.Context(), destinationKey{}, to)))
	if err == nil {
		return response, nil
	}
	// net/http would keep using an HTTP/2 connection that has gone silent. Pings would find one
	// too, but gRPC servers hang up on a client that pings a quiet stream.
	if time.Since(began) >= silence && pools.byRoute.CompareAndDelete(key, pool) {
		pool.(*http.Transport).CloseIdleConnections()
	}
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		c.Logger.Info("an upstream's certificate is not trusted", zap.Stringer("origin", to), zap.String("cause", safetext.Short(unverified.Err.Error())))
	}
	return nil, explainFault(to, err)
}

func (c *Client) poolsOf(session *lease.Session) *sessionPools {
	pools, known := c.pools.Load(session)
	if !known {
		fresh := &sessionPools{}
		fresh.usedAt.Store(c.opened.Load())
		if pools, known = c.pools.LoadOrStore(session, fresh); !known {
			unhook := session.OnCut(func() { c.pools.Delete(session) })
			fresh.unhook.Store(&unhook)
			if opened := c.opened.Add(1); opened%(maxPooledSessions/4) == 0 {
				c.retire(func(p *sessionPools) bool { return p.usedAt.Load() < opened-maxPooledSessions*3/4 && !p.flow.inUse() })
			}
		}
	}
	pools.(*sessionPools).usedAt.Store(c.opened.Load())
	return pools.(*sessionPools)
}

// Retire closes the idle connections of a Client that has been replaced. Requests under way finish.
func (c *Client) Retire() { c.retire(func(*sessionPools) bool { return true }) }

func (c *Client) retire(chosen func(*sessionPools) bool) {
	for session, pools := range c.pools.Range {
		if !chosen(pools.(*sessionPools)) || !c.pools.CompareAndDelete(session, pools) {
			continue
		}
		if unhook := pools.(*sessionPools).unhook.Load(); unhook != nil {
			(*unhook)()
		}
		for _, pool := range pools.(*sessionPools).byRoute.Range {
			pool.(*http.Transport).CloseIdleConnections()
		}
	}
}

func (c *Client) newPool(route Route, place placement) *http.Transport {
	transport := newTransport(c.TLS(), route.Certificate, func(ctx context.Context) (net.Conn, error) {
		to, ok := ctx.Value(destinationKey{}).(mission.Origin)
		if !ok {
			return nil, errors.New("upstream: a dial without a permitted destination")
		}
		return c.dial(ctx, route.Session, to, route.ExactHost)
	})
	transport.DisableKeepAlives = route.SingleUse || place.pool < 0
	if place.largeWindow {
		transport.HTTP2.MaxReceiveBufferPerStream = largeWindowBytes
	}
	return transport
}

// newTransport follows no proxy variable, changes no content coding, and resumes no
// TLS session, which could carry an identity from one pool to another.
func newTransport(config *tls.Config, certificate *tls.Certificate, dial func(context.Context) (net.Conn, error)) *http.Transport {
	config = config.Clone()
	if certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	}
	return &http.Transport{
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) },
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    handshakeWait,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxIdleConns:           maxIdleConns,
		MaxIdleConnsPerHost:    maxIdleConns,
		IdleConnTimeout:        keepAlive,
		MaxResponseHeaderBytes: MaxResponseHeadBytes,
		HTTP2:                  &http.HTTP2Config{MaxReceiveBufferPerStream: smallWindowBytes},
	}
}

// Dial opens a gated connection. Its error is a *mission.Refusal.
func (c *Client) Dial(ctx context.Context, session *lease.Session, to mission.Origin, exactHost bool) (*GatedConn, error) {
	conn, err := c.dial(ctx, session, to, exactHost)
	if err != nil {
		return nil, explainFault(to, err)
	}
	return conn.(*GatedConn), nil
}

func (c *Client) dial(ctx context.Context, session *lease.Session, to mission.Origin, exactHost bool) (conn net.Conn, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer session.OnCut(cancel)()
	if err := session.Check(); err != nil {
		return nil, err
	}
	// A dial outlives a request that is cancelled, so limits.requests does not bound these.
	share := limit.ShareOf(session)
	if err := share.TakeUpstream(); err != nil {
		return nil, err
	}
	// A wildcard or a redirect never leads to this machine.
	if c.Localhost != nil && exactHost {
		conn, err = c.Localhost(ctx, session, to)
	}
	if conn == nil && err == nil {
		conn, err = c.Dialer.Dial(ctx, to.Host, to.Port, exactHost)
	}
	if err != nil {
		share.GiveUpstream()
		return nil, err
	}
	gated := Gate(conn, session)
	gated.counted.Store(share)
	return gated, nil
}

// explainFault never passes on the error's own text, which can quote the
// upstream: that is untrusted content, and may echo a credential.
func explainFault(origin mission.Origin, err error) *mission.Refusal {
	if refusal, ok := errors.AsType[*mission.Refusal](err); ok {
		return refusal
	}
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return mission.Refuse(mission.ChannelFailure, "the certificate of %s has expired or is not valid yet, by the gateway's clock", origin)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return mission.Refuse(mission.ChannelFailure, "the certificate of %s cannot be verified; if it has a private CA, add that to upstream.ca_files", origin)
	}
	if refusal := explainAlert(origin, err); refusal != nil {
		return refusal
	}
	return mission.Refuse(mission.ChannelFailure, "%s broke off, or gave no valid answer", origin)
}
