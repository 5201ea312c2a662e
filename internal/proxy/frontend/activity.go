package frontend

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/socket"
)

// activity is what a connection is in the middle of, which decides how it must be closed.
//
// A connection with an unfinished response ends in a TCP reset, whoever closes it and
// whenever. An orderly close would make the response look whole: HTTP/1.0 and tcp have no
// other end, some HTTP/1.1 clients ignore a missing last chunk or a short body, and curl
// 7.88 forgets an HTTP/2 RST_STREAM if a close is the next thing that it reads.
type activity struct {
	// unfinished counts the responses that are under way or were aborted. It rises under mu.
	unfinished atomic.Int64

	// mu guards the rest.
	mu sync.Mutex
	// requests counts those in the handler, and streams those that move a body.
	requests, streams int
	// refusing is set when the last answer is a refusal, which net/http may still be
	// writing after its handler has returned.
	refusing bool
	// draining is set when the session was cut, and only a refusal keeps the connection open.
	draining bool
	// resets is set while any close of the socket would be a reset. That stays so between
	// responses, which saves two system calls for each.
	resets bool
}

// cut closes the connection, unless all that it can still carry is a refusal: the request that
// brought on a revocation is owed its answer.
func (a *activity) cut(raw net.Conn) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.streams > 0:
		socket.Reset(raw)
	case a.requests > 0 || a.refusing:
		a.draining = true
		a.closeOnceDrained(raw)
	default:
		_ = a.closer(raw).Close()
	}
}

func (a *activity) closeOnceDrained(raw net.Conn) {
	time.AfterFunc(drainingWait, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.draining && a.requests == 0 {
			_ = a.closer(raw).Close()
		}
	})
}

func (a *activity) stopDraining() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.draining = false
}

func (a *activity) closeSocket(raw net.Conn) error {
	a.mu.Lock()
	closer := a.closer(raw)
	a.mu.Unlock()
	return closer.Close()
}

// closer returns what closes in good order, unless a response is unfinished. It needs mu.
func (a *activity) closer(raw net.Conn) io.Closer {
	if a.unfinished.Load() > 0 {
		return socket.BeneathTLS(raw)
	}
	socket.SetLinger(raw, -1)
	a.resets = false
	return raw
}

func (a *activity) beginRequest(raw net.Conn) (end func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.requests++
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.requests--; a.requests == 0 && a.draining {
			a.closeOnceDrained(raw)
		}
	}
}

// beginStream must be followed by a check of the session, which may have been
// cut just before.
func (a *activity) beginStream() (end func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.streams, a.refusing = a.streams+1, false
	return func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.streams--
	}
}

// beginRefusal reports whether the connection ends with it.
func (a *activity) beginRefusal() (last bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refusing = true
	return a.draining
}

// beginResponse counts a response as unfinished until finish is called. For one that is
// aborted, finish is never called.
func (a *activity) beginResponse(raw net.Conn) (finish func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.unfinished.Add(1); !a.resets {
		// Set in advance, so that the kernel also resets when this process is killed.
		socket.SetLinger(raw, 0)
		a.resets = true
	}
	return func() { a.unfinished.Add(-1) }
}
