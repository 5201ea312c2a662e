package pep

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/inspect/tokencount"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// exchange is one request and its response.
type exchange struct {
	settings   *settings
	ctx        context.Context
	cancel     context.CancelCauseFunc
	writer     http.ResponseWriter
	control    *http.ResponseController
	request    *http.Request
	conn       *clientConn
	evaluation *permits.Evaluation

	claim   permits.Claim
	session *permits.Session
	// share is the session's family's. counted is the one that holds a place for this request.
	share, counted *limit.Share
	target         mission.URL
	head           head
	body           permits.Body
	// asked is the target's origin as the client spelled it.
	asked mission.Origin
	// credentialed is set when the grant, or one that ties with it, has a credential.
	credentialed bool
	scrubber     *custody.Scrubber
	tokens       *tokencount.Tokens
	// early is what a client sent behind its CONNECT.
	early []byte
	// cleanups run last first, when the exchange closes.
	cleanups []func()

	// The transport and the WebSocket relay update these from their own goroutines.
	left           atomic.Bool
	sent, received atomic.Int64
	// status is the upstream's, and answered is set once the client has a head.
	status   int
	write    bool
	answered bool
	hijacked bool

	idleAfter time.Duration
	idle      *time.Timer
	// bodyDue is when the next step of the body must be in, from clockStart, or 0.
	bodyDue atomic.Int64
	// mu keeps the idle timer off a writer that is no longer the handler's.
	mu       sync.Mutex
	released bool
}

func (g *Gateway) newExchange(w http.ResponseWriter, r *http.Request) *exchange {
	current := g.settings()
	x := &exchange{
		settings: current, writer: w, control: http.NewResponseController(w), request: r, conn: connOf(r),
		evaluation: g.point.Evaluate(r.Method), idleAfter: current.config.Limits.Idle,
	}
	ctx := r.Context()
	if r.Method == http.MethodConnect {
		// net/http ends it at the client's half-close, which a tcp connection outlives.
		ctx = context.WithoutCancel(ctx)
	}
	x.ctx, x.cancel = context.WithCancelCause(ctx)
	x.idle = time.AfterFunc(x.idleAfter, x.expire)
	if r.ProtoMajor == 2 {
		x.conn.multiplexed.Store(true)
	}
	x.cleanups = append(x.cleanups, x.conn.beginRequest())
	return x
}

// identify finds the Mission and the target. A stranger is told only that it has
// no Mission, whatever else is wrong with its request.
func (x *exchange) identify() error {
	x.claim = x.conn.claim
	if x.conn.explicit {
		x.claim.Token = proxyToken(x.request)
	}
	target, badTarget := readTarget(x.request, x.conn)
	if pins := x.settings.options.Login; pins != nil {
		if err := pins.CheckAbsent(strings.ReplaceAll(target.Path(), "/", " "), nil); err != nil {
			// The path would be recorded.
			target, badTarget = mission.URL{Origin: target.Origin}, err
		}
	}
	if err := x.admit(target); err != nil {
		return err
	}
	return badTarget
}

// progress puts off the idle limit. There is no limit on an exchange's total time.
func (x *exchange) progress() {
	wait := x.idleAfter
	if left, expected := x.bodyWaitLeft(); expected {
		wait = min(wait, left)
	}
	x.idle.Reset(wait)
}

func (x *exchange) expire() {
	if left, expected := x.bodyWaitLeft(); expected && left <= 0 {
		x.cancel(x.slowBody())
	}
	x.cancel(mission.Refuse(mission.ChannelFailure, "nothing moved for %s, which is limits.idle", safetext.Duration(x.idleAfter)))
	x.mu.Lock()
	defer x.mu.Unlock()
	if !x.released {
		// These end a read or write that waits on the client, and leave time for a refusal.
		_ = x.control.SetReadDeadline(time.Now())
		_ = x.control.SetWriteDeadline(time.Now().Add(partingWait))
	}
}

// failure explains a broken transfer by its first cause, which the transfer's own
// error would not show.
func (x *exchange) failure(otherwise *mission.Refusal) error {
	if err := x.session.Check(); err != nil {
		return err
	}
	if x.ctx.Err() != nil {
		return context.Cause(x.ctx)
	}
	return otherwise
}

func (x *exchange) release() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.released = true
}

func (x *exchange) hijack() (net.Conn, *bufio.ReadWriter, error) {
	x.release()
	conn, buffered, err := x.control.Hijack()
	x.hijacked = err == nil
	return conn, buffered, err
}

func (x *exchange) closeLater(c io.Closer) {
	x.cleanups = append(x.cleanups, func() { _ = c.Close() })
}

func (x *exchange) result() permits.Result {
	result := permits.Result{Left: x.left.Load(), Status: x.status, BytesSent: x.sent.Load(), BytesReceived: x.received.Load()}
	if x.tokens != nil {
		result.Tokens, _ = x.tokens.Total()
	}
	return result
}

func (x *exchange) close() {
	x.idle.Stop()
	x.release()
	x.cancel(nil)
	for i := len(x.cleanups) - 1; i >= 0; i-- {
		x.cleanups[i]()
	}
	x.evaluation.Release()
	if x.counted != nil {
		x.counted.GiveRequest()
	}
}
