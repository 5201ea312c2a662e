package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"reflect"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/dnsguard"
	"github.com/egress-pep/egress-pep/internal/proxy/proxytest"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// recorder is a connection that keeps what it is sent, even after it is closed.
type recorder struct {
	net.Conn
	written []byte
	closed  bool
}

func (r *recorder) Close() error { r.closed = true; return nil }

func (r *recorder) Write(p []byte) (int, error) {
	r.written = append(r.written, p...)
	return len(p), nil
}

func TestEachWriteChecksTheSession(t *testing.T) {
	session, conn := proxytest.Session(t), &recorder{}
	gated := Gate(conn, session)
	must(gated.Write([]byte("before")))
	// Nothing has cut the session yet, as in a process that has just woken.
	session.Row.ExpiresAt = time.Now()
	if _, err := gated.Write([]byte("after")); err == nil || string(conn.written) != "before" || !conn.closed {
		t.Errorf("got %v, with %q written", err, conn.written)
	}
}

func TestACutClosesAnIdleConnection(t *testing.T) {
	session, conn := proxytest.Session(t), &recorder{}
	Gate(conn, session)
	if session.Cut(errors.New("revoked")); !conn.closed {
		t.Error("it stays open")
	}
}

func TestOnlyAnExactHostOfAnActiveSessionIsDialled(t *testing.T) {
	session, dialled := proxytest.Session(t), 0
	client := &Client{Dialer: dnsguard.NewDialer(dnsguard.Upstream{}), Localhost: func(context.Context, *lease.Session, mission.Origin) (net.Conn, error) {
		dialled++
		return &recorder{}, nil
	}}
	to := mission.Origin{Host: "127.0.0.1", Port: 1}
	must(client.Dial(t.Context(), session, to, true))
	_, wildcardErr := client.Dial(t.Context(), session, to, false)
	session.Cut(errors.New("revoked"))
	if _, cutErr := client.Dial(t.Context(), session, to, true); wildcardErr == nil || cutErr == nil || dialled != 1 {
		t.Errorf("%d dials, %v, %v", dialled, wildcardErr, cutErr)
	}
}

func TestReplacedPoolsLeaveNoHookBehind(t *testing.T) {
	session := proxytest.Session(t)
	hooks := func() int { return reflect.ValueOf(session).Elem().FieldByName("hooks").Len() }
	before := hooks()
	client := &Client{
		TLS: func() *tls.Config { return &tls.Config{MinVersion: tls.VersionTLS12} },
		Localhost: func(context.Context, *lease.Session, mission.Origin) (net.Conn, error) {
			return nil, errors.New("down")
		},
	}
	for range 20 {
		out := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://localhost/", nil))
		// With no time of silence, each failure replaces the pool.
		if _, err := client.RoundTrip(Route{Session: session, ExactHost: true}, mission.Origin{}, out, 0); err == nil { //nolint:bodyclose // there is no response
			t.Fatal("the request passed")
		}
	}
	during := hooks()
	if client.Retire(); during != before+1 || hooks() != before {
		t.Errorf("the session had %d hooks, then %d, and now %d", before, during, hooks())
	}
}

func TestOnlySessionsInUseKeepTheirPools(t *testing.T) {
	client, busy, idle := &Client{}, proxytest.Session(t), proxytest.Session(t)
	ofBusy, ofIdle := client.poolsOf(busy), client.poolsOf(idle)
	// One session stands for all the others: it is given new pools again and again.
	other := proxytest.Session(t)
	for range maxPooledSessions {
		client.pools.Delete(other)
		client.poolsOf(other)
		client.poolsOf(busy)
	}
	if client.poolsOf(busy) != ofBusy || client.poolsOf(idle) == ofIdle {
		t.Error("the busy session must keep its pools, and the idle one lose them")
	}
}
