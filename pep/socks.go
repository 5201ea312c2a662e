package pep

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/egress-pep/egress-pep/internal/proxy/socks"
	"github.com/egress-pep/egress-pep/mission"
)

// socksClient is a connection to the proxy port that began as SOCKS.
type socksClient struct {
	gateway *Gateway
	conn    *clientConn
	// hosts is nil outside a sandbox of run.
	hosts *hostAddresses
	// answered is set once the client has heard that it is connected.
	answered bool
}

// serveSOCKS runs under the deadline that the connection got when it arrived.
func (g *Gateway) serveSOCKS(conn *clientConn, version byte, hosts *hostAddresses) {
	c := &socksClient{gateway: g, conn: conn, hosts: hosts}
	stop := g.closeAtShutdown(conn)
	request, ok := c.handshake(version)
	if stop(); !ok || conn.SetReadDeadline(time.Time{}) != nil {
		_ = conn.Close()
		return
	}
	ctx, left := context.WithCancel(context.Background())
	defer left()
	var next func()
	refusal := g.serveOpening(ctx, conn, request.Command.String(), func(x *exchange) (err error) {
		next, err = c.open(x, request, left)
		return err
	})
	switch {
	case refusal == nil && next != nil:
		next()
		return
	case refusal != nil && c.answered:
		reset(conn.Conn)
	case refusal != nil:
		c.sayLast(socks.Reply(socksStatus(request.Command, refusal)))
	}
	_ = conn.Close()
}

// handshake reads up to the request. When it reports false, it has given any answer
// and made any record that is due.
func (c *socksClient) handshake(version byte) (request socks.Request, ok bool) {
	if version == socks.Version4 {
		c.turnAway(badRequest("SOCKS4 carries no password, so use SOCKS5"), socks.Version4Refusal())
		return request, false
	}
	if !c.authenticate() {
		return request, false
	}
	request, err := socks.ReadRequest(c.conn)
	switch {
	case errors.Is(err, socks.ErrAddressType):
		c.turnAway(badRequest("%s", err), socks.Reply(socks.UnsupportedAddress))
	case errors.Is(err, socks.ErrMalformed):
		c.turnAway(badRequest("%s", err), socks.Reply(socks.GeneralFailure))
	}
	return request, err == nil
}

func (c *socksClient) authenticate() bool {
	method, err := socks.ReadGreeting(c.conn)
	if err != nil {
		return false
	}
	yes, no := socks.Choice(method), socks.Choice(socks.NoMethod)
	switch method {
	case socks.Anonymous:
	case socks.Password:
		if !c.say(yes) {
			return false
		}
		yes, no = socks.LoginReply(true), socks.LoginReply(false)
		if c.conn.claim.Token, err = socks.ReadPassword(c.conn); errors.Is(err, socks.ErrMalformed) {
			c.turnAway(badRequest("%s", err), no)
		}
	default:
		c.turnAway(badRequest("the SOCKS5 client offers no method that the gateway has; use a user name and password"), no)
		return false
	}
	if err != nil {
		return false
	}
	// A stranger hears of it here, where its client blames the password. A Mission that
	// is not active is refused at its request, so that the record has the target.
	if _, err := c.gateway.sessionOf(c.conn.claim); isStranger(err) {
		c.turnAway(err, no)
		return false
	}
	return c.say(yes)
}

func isStranger(err error) bool {
	refusal, ok := errors.AsType[*mission.Refusal](err)
	return ok && (refusal.Reason == mission.MissionClaimMissing || refusal.Reason == mission.TokenInvalid || refusal.Reason == mission.MissionReferenceConflict)
}

// open is handle for a SOCKS request. It serves a tcp grant to its end. For anything
// else it returns what takes the connection over, once this exchange has closed.
func (c *socksClient) open(x *exchange, request socks.Request, left func()) (next func(), err error) {
	to, badTarget := c.readTarget(request)
	if err := x.admit(mission.URL{Origin: to}); err != nil {
		return nil, err
	}
	_, isAddr := to.Host.Addr()
	switch {
	case badTarget != nil:
		return nil, badTarget
	case grantsTCP(x.session, x.target.Origin):
		fromClient := c.conn.watch(left)
		return nil, c.gateway.openTCP(x, to, func() (io.Reader, error) { return fromClient, c.accept() })
	case isAddr:
		next, err = c.gateway.routeUnnamed(x, to)
	default:
		c.conn.tunnel = to
		ungranted := x.session.Ungranted(to)
		next, err = func() { c.conn.unasked.Store(ungranted); c.gateway.intercept(c.conn) }, x.evaluation.Reach()
	}
	if err != nil {
		return nil, err
	}
	return next, c.accept()
}

// readTarget gives the target the form that a CONNECT's has. Beside an error it returns
// as much as is known, for the record.
func (c *socksClient) readTarget(request socks.Request) (to mission.Origin, err error) {
	host, err := mission.ParseHost(request.Host)
	if err == nil {
		to = mission.Origin{Scheme: "https", Host: c.hosts.nameOf(host), Port: request.Port}
	}
	switch {
	case request.Command != socks.Connect:
		to.Scheme = "socks5"
		return to, badRequest("of SOCKS5's commands only CONNECT is supported: no grant covers UDP, or a connection from outside")
	case err != nil:
		return to, badRequest("%s", err)
	case to.Port == 0:
		return to, badRequest("0 is not a port; ask for one from 1 to 65535")
	}
	return to, nil
}

func (c *socksClient) accept() error {
	if c.answered = true; !c.say(socks.Reply(socks.Succeeded)) {
		return errClientGone
	}
	return nil
}

func socksStatus(command socks.Command, refusal *mission.Refusal) socks.Status {
	switch {
	case command != socks.Connect:
		return socks.UnsupportedCommand
	case refusal.Reason == mission.ChannelFailure:
		return socks.HostUnreachable
	case max(refusal.Status, statusOfReason[refusal.Reason]) >= http.StatusInternalServerError, refusal.RetryAfter > 0:
		return socks.GeneralFailure
	}
	return socks.NotAllowed
}

// turnAway records a handshake that went no further, under its Mission if it has one.
func (c *socksClient) turnAway(cause error, answer []byte) {
	_ = c.gateway.serveOpening(context.Background(), c.conn, "SOCKS", func(x *exchange) error {
		_, _ = x.evaluation.Identify(x.claim, mission.URL{}) // the cause says more
		return cause
	})
	c.sayLast(answer)
}

func (c *socksClient) say(message []byte) bool {
	_, err := c.conn.Write(message)
	return err == nil
}

// sayLast reads on for a moment. A close with early bytes unread would be a reset,
// which can overtake the answer.
func (c *socksClient) sayLast(message []byte) {
	if c.say(message) && c.conn.CloseWrite() == nil && c.conn.SetReadDeadline(time.Now().Add(partingWait)) == nil {
		_, _ = io.Copy(io.Discard, c.conn.Conn)
	}
}
