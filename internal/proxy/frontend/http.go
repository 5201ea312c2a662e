package frontend

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
	"github.com/egress-pep/egress-pep/internal/proxy/spool"
	"github.com/egress-pep/egress-pep/mission"
)

// bodyStepBytes is how much of a body must come within each limits.body_wait.
const bodyStepBytes = 64 << 10

// httpExchange is an exchange whose client speaks HTTP.
type httpExchange struct {
	*exchange
	request *http.Request
	client  responder
	// asked is the target's origin as the client spelled it.
	asked mission.Origin
	// input is set once the request has been read.
	input pipeline.Input
	// write is set once a write is about to be sent.
	write bool
}

// serveHTTP is where every HTTP request of every entrance arrives, and where every error becomes a response.
func serveHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, conn := r.Context(), r.Context().Value(connKey{}).(*clientConn)
	if r.Method == http.MethodConnect {
		// net/http ends it at the client's half-close, which a tcp connection outlives.
		ctx = context.WithoutCancel(ctx)
	}
	x := &httpExchange{request: r, client: responder{writer: w, control: http.NewResponseController(w)}}
	if x.exchange = newExchange(ctx, conn, r.Method, x.client.interrupt); x.exchange == nil {
		panic(http.ErrAbortHandler)
	}
	defer x.client.discardBody()
	defer x.close()
	defer x.client.release()
	if r.ProtoMajor == 2 {
		conn.multiplexed.Store(true)
	}
	if refusal := x.finish(x.handle()); refusal != nil {
		refuse(x, refusal)
	}
}

func (x *httpExchange) handle() error {
	if err := x.readTarget(); err != nil {
		return err
	}
	if server := dialInside(x); server != nil {
		return relayInside(x, server)
	}
	if x.request.Method == http.MethodConnect {
		return openTunnel(x)
	}
	if x.target.Host == mission.InternalHost {
		return serveInternal(x)
	}
	transport := &httpTransport{x: x}
	var err error
	match := func(method string) (*decide.Coverage, error) {
		return x.evaluation.MatchToExplain(method, x.request.ContentLength, x.request.Header["Expect"] != nil)
	}
	x.input, transport.head, err = httpreq.Read(x.request, x.target, match, func(ruled bool) (inspect.Body, error) {
		if isGRPC(x.request) && x.request.TLS == nil {
			return inspect.Body{}, errPlainGRPC
		}
		body := x.newSpool()
		return x.readBody(body, body.LimitFor(ruled))
	})
	if err != nil {
		return err
	}
	return x.evaluation.Run(x.ctx, x.input, transport)
}

// readTarget finds the Mission and the target. A client with no Mission is told only that,
// whatever else is wrong with its request.
func (x *httpExchange) readTarget() error {
	if x.conn.Explicit {
		x.claim.Token = httpreq.ProxyToken(x.request)
	}
	target, badTarget := httpreq.ReadTarget(x.request, x.conn.Via)
	if pins := x.server.Login; pins != nil {
		if err := pins.CheckAbsent(strings.ReplaceAll(target.Path(), "/", " "), nil); err != nil {
			// The path would be recorded.
			target, badTarget = mission.URL{Origin: target.Origin}, err
		}
	}
	x.asked = target.Origin
	err := x.identify(target)
	// No limit may delay the end of a child Mission.
	if err == nil && !endsChild(x) {
		err = x.count()
	}
	return cmp.Or(err, httpreq.CheckFieldCount(x.request), badTarget)
}

func (x *httpExchange) newSpool() *spool.Spool {
	s := spool.New(x.share, x.server.SpoolDir, &x.settings.Config.Limits)
	x.closeLater(s)
	return s
}

var errBodyBroken = httpreq.BadRequest("the body was cut short, or its framing is broken")

func (x *httpExchange) readBody(into *spool.Spool, most spool.Limit) (inspect.Body, error) {
	if err := into.Expect(x.request.ContentLength, most); err != nil || x.request.Body == http.NoBody {
		return into.Body(), err
	}
	defer x.conn.beginStream()()
	body := io.Reader(x.request.Body)
	if isGRPC(x.request) && x.request.ContentLength < 0 {
		body = grpcRequest{x}
	}
	x.idle.expectBody()
	defer x.idle.stopExpectingBody()
	size := 0
	err := pump(x.exchange, body, errBodyBroken, func(chunk []byte) error {
		if (size+len(chunk))/bodyStepBytes != size/bodyStepBytes {
			x.idle.expectBody()
		}
		size += len(chunk)
		_, err := into.Write(chunk)
		return err
	})
	if err != nil {
		return inspect.Body{}, err
	}
	return into.Body(), nil
}

// responder is the way back to an HTTP client.
type responder struct {
	writer  http.ResponseWriter
	control *http.ResponseController
	// answered is set once the client has a head.
	answered, hijacked bool
	// unwanted is the body of a refused request, if the client may still be sending it.
	unwanted io.Reader

	// mu keeps the idle timer off a writer that is no longer the handler's.
	mu       sync.Mutex
	released bool
}

// interrupt ends a read or write that waits on the client, and leaves time for a refusal.
func (r *responder) interrupt() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.released {
		_ = r.control.SetReadDeadline(time.Now())
		_ = r.control.SetWriteDeadline(time.Now().Add(drainingWait))
	}
}

func (r *responder) release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.released = true
}

// discardBody lets a client finish its upload. Python's and Ruby's read nothing until then, and
// would report a broken pipe in place of the refusal. The refusal has set a deadline.
func (r *responder) discardBody() {
	if r.unwanted != nil && r.control.Flush() == nil {
		_, _ = io.Copy(io.Discard, r.unwanted)
	}
}

func (r *responder) hijack() (net.Conn, *bufio.ReadWriter, error) {
	r.release()
	conn, buffered, err := r.control.Hijack()
	r.hijacked = err == nil
	return conn, buffered, err
}
