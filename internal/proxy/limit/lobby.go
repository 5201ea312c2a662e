package limit

import (
	"container/list"
	"net"
	"net/netip"
	"sync"

	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// Lobby holds the connections that have not yet shown a Mission. When it is full, the
// oldest makes way. Refusing the newest would let a few silent connections lock out all
// who share their address, as sandboxes do on loopback or behind a load balancer.
type Lobby struct {
	// mu guards the lists, whose elements are *Seat, oldest first.
	mu       sync.Mutex
	all      list.List
	bySource map[netip.Addr]*list.List
}

// Seat is a connection's place in the Lobby.
type Seat struct {
	Conn   net.Conn
	Claim  permits.Claim
	lobby  *Lobby
	source netip.Addr
	// These are nil once it has left.
	inAll, inSource *list.Element
}

// Enter seats a connection. If another has to go, it returns that one's seat, for the
// caller to close, and why.
func (l *Lobby) Enter(conn net.Conn, claim permits.Claim, limits *Limits) (seat, ousted *Seat, why *mission.Refusal) {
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
	seat = &Seat{Conn: conn, Claim: claim, lobby: l, source: source}
	seat.inAll, seat.inSource = l.all.PushBack(seat), peers.PushBack(seat)
	switch {
	case int64(peers.Len()) > limits.PendingConnections:
		ousted = peers.Front().Value.(*Seat)
		why = Busy("pending_connections", "keeps %d connections from one address that have shown no Mission", limits.PendingConnections)
	case int64(l.all.Len()) > limits.TotalPendingConnections:
		ousted = l.all.Front().Value.(*Seat)
		why = Busy("total_pending_connections", "keeps %d connections that have shown no Mission", limits.TotalPendingConnections)
	default:
		return seat, nil, nil
	}
	l.remove(ousted)
	return seat, ousted, why
}

// Leave may be called more than once, and on nil.
func (s *Seat) Leave() {
	if s == nil {
		return
	}
	s.lobby.mu.Lock()
	defer s.lobby.mu.Unlock()
	s.lobby.remove(s)
}

func (l *Lobby) remove(s *Seat) {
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
