package pep

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// grantsTCP reports whether the Mission asks for an opaque connection there. That
// only picks the path: Cover still judges it, under every ancestor.
func grantsTCP(session *permits.Session, to mission.Origin) bool {
	ports, _ := session.Spec().Ports(to.Host)
	return slices.Contains(ports, to.Port)
}

// serveOpening is serveHTTP for a client that speaks no HTTP. It records how handle
// ended, and leaves it to the caller to tell the client. ctx ends a hold for approval.
func (g *Gateway) serveOpening(ctx context.Context, conn *clientConn, method string, handle func(*exchange) error) *mission.Refusal {
	if !g.handling.TryRLock() {
		return mission.Refuse(mission.StateUnavailable, "the gateway is shutting down")
	}
	defer g.handling.RUnlock()
	r := &http.Request{Method: method}
	x := g.newExchange(unheard{}, r.WithContext(context.WithValue(ctx, connKey{}, conn)))
	defer x.close()
	x.claim = conn.claim

	err := handle(x)
	return x.evaluation.Conclude(x.ctx, x.result(), err)
}

// serveTCP is for a client that believes itself connected to the host. All that it
// learns of a refusal is a reset.
func (g *Gateway) serveTCP(conn *clientConn, to mission.Origin) {
	defer conn.Close()
	refusal := g.serveOpening(context.Background(), conn, mission.MethodTCP, func(x *exchange) error {
		return g.openTCP(x, to, func() (io.Reader, error) { return conn, nil })
	})
	if refusal != nil {
		reset(conn.Conn)
	}
}

// acceptConnect answers a CONNECT, and returns all that the client sends behind it.
func (x *exchange) acceptConnect() (io.Reader, error) {
	client, buffered, err := x.hijack()
	if err != nil {
		return nil, err
	}
	x.closeLater(client)
	_, err = io.WriteString(client, tunnelEstablished)
	return buffered, err
}

// openTCP is the request path for a tcp grant. accept runs once the upstream is
// connected, and returns what to read the client from.
func (g *Gateway) openTCP(x *exchange, to mission.Origin, accept func() (io.Reader, error)) error {
	action, err := x.readOpening(to)
	if err != nil {
		return err
	}
	// Unlike x.ctx, the request's context ends a hold when a CONNECT's client leaves.
	permit, err := x.evaluation.Decide(x.request.Context(), action, x.request.Header.Get(permitHeader))
	if err != nil {
		return err
	}
	if err := permit.Spend(x.ctx); err != nil {
		return err
	}
	x.progress()
	server, err := x.settings.dialGated(x.ctx, x.session, permit.Action.URL.Origin, permit.ExactHost)
	if err != nil {
		return x.failure(g.upstreamFault(x.target.Origin, err))
	}
	x.closeLater(server)
	x.left.Store(true)
	if err := permit.Receive(x.ctx); err != nil {
		return err
	}
	defer x.conn.beginStream()()
	if err := x.session.Check(); err != nil {
		return err
	}
	fromClient, err := accept()
	if err != nil {
		return x.failure(errClientGone)
	}
	return x.relayTCP(permit, fromClient, server)
}

// readOpening finds the Mission and the grant for a connection.
func (x *exchange) readOpening(to mission.Origin) (action permits.Action, err error) {
	if err := x.admit(mission.URL{Origin: mission.Origin{Scheme: mission.SchemeTCP, Host: to.Host, Port: to.Port}}); err != nil {
		return action, err
	}
	if _, err := x.evaluation.Cover(mission.MethodTCP); err != nil {
		return action, err
	}
	return permits.Action{Method: mission.MethodTCP, URL: x.target, Header: http.Header{}, Body: noBody}, nil
}

// readOpeningAside is readOpening for a request that stands for a connection, as
// one with a tcp:// URL does in Explain and IssuePermit.
func (x *exchange) readOpeningAside() (permits.Action, error) {
	r := x.request
	pattern, err := mission.ParsePattern(r.URL.String())
	if err != nil {
		return permits.Action{}, badRequest("%s", err)
	}
	if (r.Method != http.MethodGet && r.Method != mission.MethodTCP) || r.Body != http.NoBody || len(r.Header) > 0 {
		return permits.Action{}, badRequest("a tcp:// connection has no method, headers or body, so give the URL alone")
	}
	host, err := mission.ParseHost(pattern.Host.String())
	if err != nil {
		return permits.Action{}, err
	}
	x.claim = x.conn.claim
	return x.readOpening(mission.Origin{Host: host, Port: pattern.Port})
}

// relayTCP passes on each side's half-close. A failure resets both, so that a cut
// stream never looks whole.
func (x *exchange) relayTCP(permit *permits.Permit, fromClient io.Reader, server *gatedConn) error {
	abort := func() {
		reset(server.Conn)
		reset(x.conn.Conn)
	}
	defer context.AfterFunc(x.ctx, abort)()
	// After a failure, abort has reset the connection before this counts it as finished.
	defer x.conn.beginResponse()()
	// A half-close that fails shows in the other direction.
	first, second := x.splice(permit,
		side{fromClient, x.conn, func() { _ = closeWrite(server.Conn) }},
		side{server, server, func() { _ = closeWrite(x.conn.Conn) }}, abort)
	if first != nil || errors.Is(second, errClientGone) {
		// A client may leave without waiting for the server's last words, as ssh does.
		return first
	}
	return second
}

func closeWrite(conn net.Conn) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
