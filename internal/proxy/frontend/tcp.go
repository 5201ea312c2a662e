package frontend

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/socket"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/proxy/upstream"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

// grantsTCP reports whether the Mission asks for an opaque connection there. That
// only picks the transport: the decision still checks it, under every ancestor.
func grantsTCP(session *lease.Session, to mission.Origin) bool {
	ports, _ := session.Missions().Own().Spec.Ports(to.Host)
	return slices.Contains(ports, to.Port)
}

// serveTCP is for a client that believes itself connected to the host. All that it learns of a
// refusal is a reset.
func serveTCP(conn *clientConn, to mission.Origin) {
	defer conn.Close()
	x := newExchange(context.Background(), conn, mission.MethodTCP, nil)
	if x != nil {
		defer x.close()
	}
	if x == nil || x.finish(openTCP(x, to, pipeline.Input{}, func() (io.Reader, error) { return conn, nil })) != nil {
		socket.Reset(conn.Conn)
	}
}

// openTCP takes a connection under a tcp grant through the pipeline. input needs no Message.
// accept runs once the upstream is connected, and returns what to read the client from.
func openTCP(x *exchange, to mission.Origin, input pipeline.Input, accept func() (io.Reader, error)) error {
	if err := x.identify(inspect.Connection(to).URL); err != nil {
		return err
	}
	if err := x.count(); err != nil {
		return err
	}
	if _, err := x.evaluation.Match(mission.MethodTCP); err != nil {
		return err
	}
	input.Message = inspect.Connection(x.target.Origin)
	return x.evaluation.Run(x.ctx, input, &tcpTransport{x: x, accept: accept})
}

// tcpTransport is the pipeline.Transport for an opaque connection.
type tcpTransport struct {
	x      *exchange
	accept func() (io.Reader, error)
	server *upstream.GatedConn
}

// A tcp grant has no profile, so nothing is looked up or answered, and no credential.
func (*tcpTransport) LookUp(*mission.Grant, []byte) ([]byte, error) {
	return nil, errors.ErrUnsupported
}
func (*tcpTransport) Answer(*mission.Answer) error   { return errors.ErrUnsupported }
func (*tcpTransport) Prepare(*pipeline.Permit) error { return nil }

func (t *tcpTransport) Send(permit *pipeline.Permit) (err error) {
	x := t.x
	x.idle.progress()
	if t.server, err = x.settings.Upstream.Dial(x.ctx, x.session, permit.Plan.Request.URL.Origin, permit.Plan.ExactHost); err != nil {
		return x.failure(err)
	}
	x.closeLater(t.server)
	x.left.Store(true)
	return nil
}

// Relay passes on each side's half-close. A failure resets both, so that a cut stream never looks whole.
func (t *tcpTransport) Relay(permit *pipeline.Permit) error {
	x, server := t.x, t.server
	defer x.conn.beginStream()()
	if err := x.session.Check(); err != nil {
		return err
	}
	fromClient, err := t.accept()
	if err != nil {
		return x.failure(errClientGone)
	}
	abort := func() {
		socket.Reset(server.Conn)
		socket.Reset(x.conn.Conn)
	}
	defer context.AfterFunc(x.ctx, abort)()
	// After a failure, abort has reset the connection before this counts it as finished.
	defer x.conn.beginResponse(x.conn.Conn)()
	// A half-close that fails shows in the other direction.
	first, second := splice(x, permit,
		side{fromClient, x.conn, func() { _ = socket.CloseWrite(server.Conn) }},
		side{server, server, func() { _ = socket.CloseWrite(x.conn.Conn) }}, abort)
	if first != nil || errors.Is(second, errClientGone) {
		// A client may leave without waiting for the server's last bytes, as ssh does.
		return first
	}
	return second
}
