package frontend

import (
	"sync"

	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/internal/state/lease"
)

// binding is where a connection is counted, and which session cuts it.
type binding struct {
	// bindMu guards the rest. It is never taken inside a session's hook.
	bindMu  sync.Mutex
	session *lease.Session
	unhook  func()
	closed  bool
	// Until it closes, the connection has either a slot among the pending ones or a place in a share.
	slot  *limit.Slot
	share *limit.Share
}

// bind moves the connection from any earlier session to this one. hook arranges the cut.
func (b *binding) bind(session *lease.Session, hook func() (unhook func())) error {
	b.bindMu.Lock()
	defer b.bindMu.Unlock()
	if b.session == session || b.closed {
		return nil
	}
	share := limit.ShareOf(session)
	if share == b.share {
		// It keeps its place.
		b.share = nil
	} else if err := share.TakeConnection(); err != nil {
		return err
	}
	b.release()
	b.session, b.share, b.unhook = session, share, hook()
	return nil
}

func (b *binding) unbind() {
	b.bindMu.Lock()
	defer b.bindMu.Unlock()
	b.closed = true
	b.release()
}

// release needs bindMu.
func (b *binding) release() {
	if b.unhook != nil {
		b.unhook()
	}
	if b.share != nil {
		b.share.GiveConnection()
	}
	b.slot.Release()
	b.session, b.unhook, b.slot, b.share = nil, nil, nil, nil
}

// handOver passes the connection's session and its place to the tunnel inside it.
func (b *binding) handOver(inner *clientConn) {
	b.bindMu.Lock()
	defer b.bindMu.Unlock()
	if inner.share, b.share = b.share, nil; b.session != nil {
		_ = inner.bindTo(b.session) // it has its place already
	}
	b.release()
}

func (b *binding) bound() *lease.Session {
	b.bindMu.Lock()
	defer b.bindMu.Unlock()
	return b.session
}

func (b *binding) counted() *limit.Share {
	b.bindMu.Lock()
	defer b.bindMu.Unlock()
	return b.share
}
