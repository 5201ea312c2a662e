package frontend

import (
	"context"
	"io"
	"slices"
	"sync/atomic"

	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/inspect/tokencount"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/internal/record/requestlog"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

// exchange is one request and its response, or one tcp:// connection, whatever the front end.
type exchange struct {
	server     *Server
	settings   *Settings
	conn       *clientConn
	evaluation *pipeline.Evaluation
	ctx        context.Context
	cancel     context.CancelCauseFunc
	idle       idleTimer

	claim   lease.Claim
	session *lease.Session
	// share is the session's family's. counted is the one that has a place for this request.
	share, counted *limit.Share
	target         mission.URL
	// cleanups run last first, when the exchange closes.
	cleanups []func()

	// The transport and the relays update these from their own goroutines.
	left           atomic.Bool
	sent, received atomic.Int64
	// status is the upstream's.
	status   int
	tokens   *tokencount.Tokens
	done     func() string
	captured *inspect.Captured
}

// newExchange returns nil once the server has shut down. Otherwise close is due. onIdle, if
// set, runs after the idle limit has ended the exchange.
func newExchange(ctx context.Context, conn *clientConn, method string, onIdle func()) *exchange {
	s := conn.server
	if !s.handling.TryRLock() {
		return nil
	}
	x := &exchange{server: s, settings: s.Settings(), conn: conn, evaluation: s.Pipeline.Begin(method), claim: conn.claim}
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	x.idle.start(&x.settings.Config.Limits, func(why error) {
		if x.cancel(why); onIdle != nil {
			onIdle()
		}
	})
	conn.endHead()
	conn.ungranted.Store(nil)
	x.cleanups = append(x.cleanups, conn.beginRequest(conn.Conn))
	return x
}

// identify finds the Mission, and requires it to be active.
func (x *exchange) identify(target mission.URL) (err error) {
	target.Origin = x.server.asGranted(x.claim, target.Origin)
	x.target = target
	if x.session, err = x.evaluation.Identify(x.claim, target); err != nil {
		if x.server.Shares.Unauthenticated.OverRate() {
			x.conn.slow()
		}
		return err
	}
	x.share = limit.ShareOf(x.session)
	return nil
}

// count counts the connection and the request against the family's limits, once however often it is called.
func (x *exchange) count() error {
	if err := x.conn.bindTo(x.session); err != nil || x.counted != nil {
		return err
	}
	if err := x.share.TakeRequest(x.ctx); err != nil {
		return err
	}
	x.counted = x.share
	return nil
}

// failure explains a broken transfer by its first cause, which the transfer's own
// error would not show.
func (x *exchange) failure(otherwise error) error {
	if err := x.session.Check(); err != nil {
		return err
	}
	if x.ctx.Err() != nil {
		return context.Cause(x.ctx)
	}
	return otherwise
}

func (x *exchange) closeLater(c io.Closer) {
	x.cleanups = append(x.cleanups, func() { _ = c.Close() })
}

// finish records how the exchange ended, and returns what to tell the client.
func (x *exchange) finish(err error) *mission.Refusal {
	result := requestlog.Result{Left: x.left.Load(), Status: x.status, BytesSent: x.sent.Load(), BytesReceived: x.received.Load()}
	if x.tokens != nil {
		result.Tokens, _ = x.tokens.Total()
	}
	if x.captured != nil {
		result.Captured = *x.captured
	}
	if x.done != nil {
		result.Done = x.done()
	}
	return x.evaluation.Finish(x.ctx, result, err)
}

func (x *exchange) close() {
	x.idle.timer.Stop()
	x.cancel(nil)
	for _, cleanup := range slices.Backward(x.cleanups) {
		cleanup()
	}
	x.evaluation.Release()
	if x.counted != nil {
		x.counted.GiveRequest()
	}
	x.server.handling.RUnlock()
}
