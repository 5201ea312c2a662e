package pep

import (
	"context"
	"net"
	"net/netip"

	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// methodConnection stands in a record for a request that never came.
const methodConnection = "CONNECTION"

// door is what the listeners of one call to Serve have in common.
type door struct {
	gateway            *Gateway
	sandbox, advertise string
	sources            sourceFilter
}

func (d *door) admits(source netip.Addr) bool { return d.sandbox != "" || d.sources.admits(source) }

// guard returns a listener of *clientConn, each of which has a seat in the lobby.
func (d *door) guard(listener net.Listener) net.Listener { return guarded{listener, d} }

type guarded struct {
	net.Listener
	door *door
}

func (l guarded) Accept() (net.Conn, error) {
	for {
		raw, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if claim := l.door.claimOf(raw); l.door.admits(claim.Source) {
			return l.door.seat(raw, claim), nil
		}
		reset(raw)
	}
}

func (d *door) claimOf(raw net.Conn) permits.Claim {
	return permits.Claim{Source: accept.AddrPort(raw.RemoteAddr()).Addr(), Sandbox: d.sandbox}
}

// seat runs in the accept loop, so that descriptors are freed as fast as they are taken.
func (d *door) seat(raw net.Conn, claim permits.Claim) *clientConn {
	g := d.gateway
	seat, ousted, why := g.lobby.Enter(raw, claim, &g.settings().config.Limits.Limits)
	if ousted != nil {
		why.Detail += "; the oldest, from " + ousted.Claim.Source.String() + ", was closed"
		g.drop(ousted.Conn, ousted.Claim, why)
	}
	return &clientConn{Conn: raw, gateway: g, claim: claim, advertise: d.advertise, seat: seat}
}

// drop ends a connection on which no refusal can be sent, and records why.
func (g *Gateway) drop(raw net.Conn, claim permits.Claim, why error) {
	reset(raw)
	_ = g.serveOpening(context.Background(), &clientConn{Conn: raw, claim: claim}, methodConnection, func(x *exchange) error {
		_, _ = x.evaluation.Identify(claim, mission.URL{}) // why says more
		return why
	})
}

// shareAt returns who pays for work on a connection that may have sent no request yet.
func (g *Gateway) shareAt(conn *clientConn) *limit.Share {
	if share := conn.counted(); share != nil {
		return share
	}
	if session, err := g.sessionOf(conn.claim); err == nil {
		return shareOf(session)
	}
	return g.shares.Strangers
}

func shareOf(session *permits.Session) *limit.Share { return session.Meter().(*limit.Share) }
