package lease

import (
	"net"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/socket"
)

// A process may be frozen in the middle of a write, and thaw after a revocation has waited out
// its lease. So the lease is looked at before each system call.

// WriteUpstream writes for as long as Check passes, and resets the connection if it fails.
func (s *Session) WriteUpstream(conn net.Conn, p []byte) (written int, err error) {
	for err == nil && written < len(p) {
		if err = s.Check(); err != nil {
			socket.Reset(conn)
			break
		}
		var n int
		n, err = socket.WriteWhile(conn, p[written:], s.lease.Valid)
		written += n
	}
	return written, err
}

// WriteToAgent waits while it is not known whether a Mission has ended. It refuses nothing, since
// a refusal must be written too: the session's cut closes a connection that carries anything else.
func (s *Session) WriteToAgent(conn net.Conn, p []byte) (written int, err error) {
	for err == nil && written < len(p) {
		for !s.lease.isValidOrCut() {
			if changed := s.lease.renewed.next(); !s.lease.isValidOrCut() {
				<-changed
			}
		}
		var n int
		n, err = socket.WriteWhile(conn, p[written:], s.lease.isValidOrCut)
		written += n
	}
	return written, err
}

func (l *Lease) isValidOrCut() bool { return l.Valid() || l.cutFor.Load() == l.renewedAt.Load() }

// noteCut follows the cut of all sessions for the loss of the lease that began at renewedAt.
func (l *Lease) noteCut(renewedAt *time.Time) {
	l.cutFor.Store(renewedAt)
	l.renewed.wake()
}
