package pgtest

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

// Fate is what becomes of a connection's bytes.
type Fate int

// A connection that has met any fate but Pass never carries another byte.
const (
	Pass Fate = iota
	// BlackHole drops the bytes, and tells neither side of anything, not even of a close.
	BlackHole
	// Reset aborts both sides.
	Reset
	// LoseAnswer delivers the client's bytes, and resets when the server answers.
	LoseAnswer
	// CutShort delivers all but the last 5 bytes, which is a Sync message, and is a BlackHole from then on.
	CutShort
)

// Relay passes TCP connections on to a server, until it is told otherwise.
type Relay struct {
	net.Listener
	server net.Addr
	// Sends counts what clients sent. Each is one round trip, if it fits in a read.
	Sends atomic.Int64

	mu    sync.Mutex // guards the rest, and each link's fate
	links []*link
	all   Fate
	judge func(sent []byte) Fate
}

type link struct {
	client, server *net.TCPConn
	fate           Fate
}

// NewRelay listens on loopback until the test ends.
func (s *Server) NewRelay(t testing.TB) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require(t, err)
	r := &Relay{Listener: listener, server: s.Addr}
	t.Cleanup(func() {
		_ = listener.Close()
		r.Break(Reset)
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			r.join(client.(*net.TCPConn))
		}
	}()
	return r
}

// Break gives every connection a fate of BlackHole or Reset, and new ones too until Mend.
func (r *Relay) Break(fate Fate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all = fate
	for _, l := range r.links {
		l.meet(fate)
	}
}

// Mend lets new connections through.
func (r *Relay) Mend() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.all, r.judge = Pass, nil
}

// Judge has decide give a fate to each thing that a client sends. Its calls do not overlap.
func (r *Relay) Judge(decide func(sent []byte) Fate) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.judge = decide
}

func (l *link) meet(fate Fate) {
	if l.fate = fate; fate == Reset {
		for _, side := range []*net.TCPConn{l.client, l.server} {
			_, _ = side.SetLinger(0), side.Close() // it may be closed already
		}
	}
}

func (r *Relay) join(client *net.TCPConn) {
	server, err := net.Dial("tcp", r.server.String())
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server.(*net.TCPConn)}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.links = append(r.links, l)
	l.meet(r.all)
	go r.carry(l, l.client, l.server, r.sent)
	go r.carry(l, l.server, l.client, answered)
}

func (r *Relay) carry(l *link, from, to *net.TCPConn, filter func(*link, []byte) []byte) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		r.mu.Lock()
		passed, intact := buffer[:0], l.fate == Pass
		if n > 0 {
			passed = filter(l, buffer[:n])
		}
		r.mu.Unlock()
		_, _ = to.Write(passed) // the other direction meets the error too
		if err != nil {
			if intact {
				_ = to.Close()
			}
			return
		}
	}
}

func (r *Relay) sent(l *link, data []byte) []byte {
	if l.fate != Pass {
		return nil
	}
	if r.Sends.Add(1); r.judge != nil {
		l.meet(r.judge(data))
	}
	switch l.fate {
	case Pass, LoseAnswer:
		return data
	case CutShort:
		return data[:max(0, len(data)-5)]
	default:
		return nil
	}
}

func answered(l *link, data []byte) []byte {
	if l.fate == LoseAnswer {
		l.meet(Reset)
	}
	if l.fate != Pass {
		return nil
	}
	return data
}
