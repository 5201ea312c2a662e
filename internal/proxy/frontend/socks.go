package frontend

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/socket"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
	"github.com/egress-pep/egress-pep/internal/proxy/socks"
	"github.com/egress-pep/egress-pep/mission"
)

// socksClient is a connection to the proxy port that began as SOCKS.
type socksClient struct {
	server *Server
	conn   *clientConn
	// hosts is nil outside a sandbox of run.
	hosts *hostAddresses
	// answered is set once the client has been told that it is connected.
	answered bool
}

// serve runs under the deadline that the connection got when it arrived.
func (c *socksClient) serve(version byte) {
	conn := c.conn
	stop := c.server.closeAtShutdown(conn)
	request, ok := c.handshake(version)
	if stop(); !ok || conn.SetReadDeadline(time.Time{}) != nil {
		_ = conn.Close()
		return
	}
	var next func()
	refusal := mission.Refuse(mission.StateUnavailable, "the gateway is shutting down")
	if x := newExchange(context.Background(), conn, request.Command.String(), nil); x != nil {
		var err error
		next, err = c.open(x, request)
		refusal = x.finish(err)
		x.close()
	}
	switch {
	case refusal == nil && next != nil:
		next()
		return
	case refusal != nil && c.answered:
		socket.Reset(conn.Conn)
	case refusal != nil:
		c.sendLast(socks.Reply(socksStatus(request.Command, refusal)))
	}
	_ = conn.Close()
}

// handshake reads up to the request. When it reports false, it has given any answer
// and made any record that is due.
func (c *socksClient) handshake(version byte) (request socks.Request, ok bool) {
	if version == socks.Version4 {
		c.refuse(httpreq.BadRequest("SOCKS4 carries no password, so use SOCKS5"), socks.Version4Refusal())
		return request, false
	}
	if !c.authenticate() {
		return request, false
	}
	request, err := socks.ReadRequest(c.conn)
	switch {
	case errors.Is(err, socks.ErrAddressType):
		c.refuse(httpreq.BadRequest("%s", err), socks.Reply(socks.UnsupportedAddress))
	case errors.Is(err, socks.ErrMalformed):
		c.refuse(httpreq.BadRequest("%s", err), socks.Reply(socks.GeneralFailure))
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
		if !c.send(yes) {
			return false
		}
		yes, no = socks.LoginReply(true), socks.LoginReply(false)
		if c.conn.claim.Token, err = socks.ReadPassword(c.conn); errors.Is(err, socks.ErrMalformed) {
			c.refuse(httpreq.BadRequest("%s", err), no)
		}
	default:
		c.refuse(httpreq.BadRequest("the SOCKS5 client offers no method that the gateway has; use a user name and password"), no)
		return false
	}
	if err != nil {
		return false
	}
	// A client with no Mission is refused here, where it blames the password. A Mission that
	// is not active is refused at its request, so that the record has the target.
	if _, err := c.server.Pipeline.Session(c.conn.claim); isUnauthenticated(err) {
		c.refuse(err, no)
		return false
	}
	return c.send(yes)
}

func isUnauthenticated(err error) bool {
	refusal, ok := errors.AsType[*mission.Refusal](err)
	return ok && (refusal.Reason == mission.MissionClaimMissing || refusal.Reason == mission.TokenInvalid || refusal.Reason == mission.MissionReferenceConflict)
}

// open serves a tcp grant to its end. For anything else it returns what takes the connection
// over, once this exchange has closed.
func (c *socksClient) open(x *exchange, request socks.Request) (next func(), err error) {
	to, badTarget := c.readTarget(request)
	if err = x.identify(mission.URL{Origin: to}); err == nil {
		err = x.count()
	}
	_, isAddr := to.Host.Addr()
	switch {
	case err != nil || badTarget != nil:
		return nil, cmp.Or(err, badTarget)
	case grantsTCP(x.session, x.target.Origin):
		left := make(chan struct{})
		fromClient := c.conn.watch(func() { close(left) })
		return nil, openTCP(x, to, pipeline.Input{ClientLeft: left}, func() (io.Reader, error) { return fromClient, c.accept() })
	case isAddr:
		next, err = routeByServerName(x, to)
	default:
		var ungranted *mission.Refusal
		ungranted, err = x.evaluation.Connect()
		next = func() {
			c.conn.Tunnel = to
			c.conn.ungranted.Store(ungranted)
			c.server.http.intercept(c.conn)
		}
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
		return to, httpreq.BadRequest("of SOCKS5's commands only CONNECT is supported: no grant covers UDP, or a connection from outside")
	case err != nil:
		return to, httpreq.BadRequest("%s", err)
	case to.Port == 0:
		return to, httpreq.BadRequest("0 is not a port; ask for one from 1 to 65535")
	}
	return to, nil
}

func (c *socksClient) accept() error {
	if c.answered = true; !c.send(socks.Reply(socks.Succeeded)) {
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

// refuse records a handshake that went no further, under its Mission if it has one.
func (c *socksClient) refuse(cause error, answer []byte) {
	c.server.recordRefusal(c.conn.claim, "SOCKS", mission.Origin{}, cause)
	c.sendLast(answer)
}

func (c *socksClient) send(message []byte) bool {
	_, err := c.conn.Write(message)
	return err == nil
}

// sendLast reads on for a moment. A close with early bytes unread would be a reset,
// which can overtake the answer.
func (c *socksClient) sendLast(message []byte) {
	if c.send(message) && c.conn.CloseWrite() == nil && c.conn.SetReadDeadline(time.Now().Add(drainingWait)) == nil {
		_, _ = io.Copy(io.Discard, c.conn.Conn)
	}
}
