package test

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
)

// flakyUpstream gives its connections to a fault, and leads to the world's upstream
// while it has none.
type flakyUpstream struct {
	net.Listener
	fault atomic.Pointer[func(*net.TCPConn)]
	// era rises to silence the connections that are open, and leave them open.
	era atomic.Int64
}

func newFlakyUpstream(w *world, host string) *flakyUpstream {
	f := &flakyUpstream{Listener: listen(w.t, "127.0.0.1")}
	w.tcpPin(host, f.Addr())
	go func() {
		for {
			conn, err := f.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				if fault := f.fault.Load(); fault != nil {
					(*fault)(conn.(*net.TCPConn))
				} else if server, err := net.Dial("tcp", w.upstream.secure.Addr().String()); err == nil {
					defer server.Close()
					era := f.era.Load()
					go f.carry(conn, server, era)
					f.carry(server, conn, era)
				}
			}()
		}
	}()
	return f
}

func (f *flakyUpstream) carry(to, from net.Conn, era int64) {
	for chunk := make([]byte, 32<<10); ; {
		n, err := from.Read(chunk)
		if err != nil {
			return
		}
		if f.era.Load() == era {
			_, _ = to.Write(chunk[:n]) // the other direction sees the failure
		}
	}
}

// upstreamStage is how far an upstream gets before it fails.
type upstreamStage struct {
	name  string
	reach func(raw net.Conn, secured *tls.Conn)
	// left says that the write may have arrived, and answered that the client has a head.
	left, answered bool
	body           string
}

func upstreamStages() []upstreamStage {
	answer := func(text string) func(net.Conn, *tls.Conn) {
		return func(_ net.Conn, secured *tls.Conn) {
			var heard []byte
			for chunk := make([]byte, 4096); !strings.HasSuffix(string(heard), "n=1"); {
				n, err := secured.Read(chunk)
				if heard = append(heard, chunk[:n]...); err != nil {
					return
				}
			}
			_, _ = io.WriteString(secured, text)
		}
	}
	readSome := func(from io.Reader) { _, _ = from.Read(make([]byte, 1)) }
	return []upstreamStage{
		{name: "accept", body: "n=1", reach: func(net.Conn, *tls.Conn) {}},
		{name: "handshake", body: "n=1", reach: func(raw net.Conn, _ *tls.Conn) {
			readSome(raw)
			_, _ = raw.Write([]byte{22, 3, 3, 0, 90, 2}) // the start of a ServerHello
		}},
		// More than the sockets' buffers take.
		{name: "upload", left: true, body: strings.Repeat("n", 12<<20), reach: func(_ net.Conn, secured *tls.Conn) { readSome(secured) }},
		{name: "request", left: true, body: "n=1", reach: answer("")},
		{name: "head", left: true, body: "n=1", reach: answer("HTTP/1.1 200 OK\r\nContent-Le")},
		{name: "body", left: true, answered: true, body: "n=1", reach: answer("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf")},
		{name: "chunk", left: true, answered: true, body: "n=1", reach: answer("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")},
	}
}

func TestAnUpstreamThatStallsOrResetsAtEachStage(t *testing.T) {
	w := newWorld(t)
	w.configure("limits", "{idle: "+briefIdle+"}")
	type trial struct {
		upstreamStage
		host, cause string
		upstream    *flakyUpstream
		connections atomic.Int64
	}
	var trials []*trial
	file := accepted + "grants:\n"
	for _, stage := range upstreamStages() {
		for how, cause := range map[string]string{"stalls": "limits.idle", "resets": "broke off"} {
			c := &trial{upstreamStage: stage, host: stage.name + "-" + how + ".test", cause: cause}
			if stage.name == "accept" && how == "resets" {
				// The reset may come before the gateway has seen the connection open, or after.
				c.cause = c.host
			}
			c.upstream = newFlakyUpstream(w, c.host)
			config, err := w.upstream.tlsConfig(&tls.ClientHelloInfo{ServerName: c.host})
			must(t, err)
			config.NextProtos = nil
			c.upstream.fault.Store(new(func(conn *net.TCPConn) {
				c.connections.Add(1)
				if stage.reach(conn, tls.Server(conn, config)); how == "stalls" {
					<-t.Context().Done()
				}
				_ = conn.SetLinger(0)
			}))
			trials = append(trials, c)
			file += fmt.Sprintf("  - {url: 'https://%s', methods: [GET, POST], params: any, legs: []}\n", c.host)
			file += fmt.Sprintf("  - {url: 'https://%s/once', methods: POST, params: any, legs: [], max_calls: 1}\n", c.host)
		}
	}
	g, m, a := w.served(file)
	replies := together(len(trials), func(i int) reply { return g.agent(m).post("https://"+trials[i].host+"/once", trials[i].body) })

	type execution struct{ Audience, Outcome, Detail string }
	ended := map[string]execution{}
	eventually(t, "each failure is on record", func() bool {
		for line := range strings.Lines(w.cli("audit", "show", "--json")) {
			if r := decode[execution](t, line); r.Outcome != "" {
				ended[r.Audience] = r
			}
		}
		return len(ended) == len(trials)
	})
	for i, c := range trials {
		t.Run(c.host, func(t *testing.T) {
			origin, r := "https://"+c.host, replies[i]
			contains(t, ended[origin].Detail, c.cause)
			equal(t, "outcome", ended[origin].Outcome, map[bool]string{true: "failed", false: "suppressed"}[c.left])
			switch {
			case c.answered && r.err != nil:
			case c.left:
				contains(t, refused(t, r, http.StatusBadGateway, "channel_failure").body, c.cause, "may have taken effect", `"next_action":"none"`)
			default:
				contains(t, refused(t, r, http.StatusBadGateway, "channel_failure").body, c.cause, `"next_action":"retry"`)
			}
			equal(t, "tries", c.connections.Load(), 1)

			// A write that never left has cost nothing, and one that may have stays charged.
			c.upstream.fault.Store(nil)
			if again := a.post(origin+"/once", "n=1"); c.left {
				denied(t, again, "quota_exceeded")
			} else {
				passes(t, again)
			}
			passes(t, a.post(origin, "n=1"))
		})
	}
}

func TestASilentHTTP2ConnectionIsGivenUp(t *testing.T) {
	w := newWorld(t)
	w.configure("limits", "{idle: "+briefIdle+"}")
	flaky := newFlakyUpstream(w, "flaky.test")
	_, _, a := w.served(accepted + "grants: [{url: 'https://flaky.test', legs: []}]")
	passes(t, a.get("https://flaky.test/"))
	equal(t, "protocol", w.upstream.last().proto, "HTTP/2.0")
	flaky.era.Add(1)
	contains(t, refused(t, a.get("https://flaky.test/"), http.StatusBadGateway, "channel_failure").Detail, "limits.idle")
	passes(t, a.get("https://flaky.test/"))
	w.upstream.expect(2)
}

func TestTCPEndsWhenIdleOrExpired(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ idle, life, cause string }{
		"idle":    {briefIdle, "1h", "limits.idle"},
		"expired": {"1h", briefLife, "the Mission is expired"},
	} {
		t.Run(name, func(t *testing.T) {
			w, db := tcpWorld(t)
			w.configure("limits", "{idle: "+c.idle+"}")
			g, m, _ := w.served(tcpMission + "expires_in: " + c.life)
			conn := g.tunnel(m, "db.test:5432")
			nextLine(t, conn.in, "db")
			conn.say("early")
			if rest, err := io.ReadAll(conn.in); err == nil || len(rest) > 0 {
				t.Errorf("the client read %q, and then %v instead of a reset", rest, err)
			}
			equal(t, "the server sees a reset", receive(t, "the connection ends", db.ended) != nil, true)
			equal(t, "bytes at the server", db.received.Load(), int64(len("early")))
			w.records("the cut", func(r record) bool { return r.Outcome == "failed" })
			contains(t, w.cli("audit", "show", "--json"), c.cause)
			if name == "expired" {
				denied(t, tcpConnect(g, m, "db.test:5432"), "mission_inactive")
				equal(t, "connections", db.connections.Load(), 1)
			} else {
				nextLine(t, g.tunnel(m, "db.test:5432").in, "db")
			}
		})
	}
}
