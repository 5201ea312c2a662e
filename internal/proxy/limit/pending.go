package limit

import (
	"container/list"
	"net"
	"net/netip"
	"sync"

	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

// PendingConns has the connections that have not yet shown a Mission. When it is full, the
// oldest is closed. Refusing the newest would let a few silent connections lock out all
// who share their address, as sandboxes do on loopback or behind a load balancer.
type PendingConns struct {
	// mu guards the lists, whose elements are *Slot, oldest first.
	mu       sync.Mutex
	all      list.List
	bySource map[netip.Addr]*list.List
}

// Slot is a connection's place in PendingConns.
type Slot struct {
	Conn    net.Conn
	Claim   lease.Claim
	pending *PendingConns
	source  netip.Addr
	// These are nil once it is released.
	inAll, inSource *list.Element
}

// Add gives a connection a slot. If another has to go, it returns that one's slot, for the
// caller to close, and why.
func (l *PendingConns) Add(conn net.Conn, claim lease.Claim, limits *Limits) (slot, evicted *Slot, why *mission.Refusal) {
	source := claim.Source
	if source.Is6() {
		// One host commonly has a whole /64.
		source = netip.PrefixFrom(source, 64).Masked().Addr()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.bySource == nil {
		l.bySource = map[netip.Addr]*list.List{}
	}
	peers := l.bySource[source]
	if peers == nil {
		peers = list.New()
		l.bySource[source] = peers
	}
	slot = &Slot{Conn: conn, Claim: claim, pending: l, source: source}
	slot.inAll, slot.inSource = l.all.PushBack(slot), peers.PushBack(slot)
	switch {
	case int64(peers.Len()) > limits.PendingConnections:
		evicted = peers.Front().Value.(*Slot)
		why = Busy("pending_connections", "keeps %d connections from one address that have shown no Mission", limits.PendingConnections)
	case int64(l.all.Len()) > limits.TotalPendingConnections:
		evicted = l.all.Front().Value.(*Slot)
		why = Busy("total_pending_connections", "keeps %d connections that have shown no Mission", limits.TotalPendingConnections)
	default:
		return slot, nil, nil
	}
	l.remove(evicted)
	return slot, evicted, why
}

// Release may be called more than once, and on nil.
func (s *Slot) Release() {
	if s == nil {
		return
	}
	s.pending.mu.Lock()
	defer s.pending.mu.Unlock()
	s.pending.remove(s)
}

func (l *PendingConns) remove(s *Slot) {
	if s.inAll == nil {
		return
	}
	peers := l.bySource[s.source]
	l.all.Remove(s.inAll)
	if peers.Remove(s.inSource); peers.Len() == 0 {
		delete(l.bySource, s.source)
	}
	s.inAll, s.inSource = nil, nil
}
