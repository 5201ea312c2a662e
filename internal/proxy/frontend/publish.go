package frontend

import (
	"io"
	"net"
	"sync"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/internal/base/socket"
	"github.com/egress-pep/egress-pep/internal/proxy/upstream"
	"github.com/egress-pep/egress-pep/internal/state/lease"
)

// Publish joins each connection of the listener to one that dial makes into a
// Mission's sandbox, while that Mission or its successor is active. What passes is
// not judged, charged or recorded. The listener is closed at Shutdown.
func (s *Server) Publish(missionID string, listener net.Listener, dial func() (net.Conn, error)) {
	s.closeAtShutdown(listener)
	s.loops.Go(func() {
		accept.Loop(listener, s.Logger, func(client net.Conn) {
			if err := s.forwardPublished(missionID, client, dial); err != nil {
				s.Logger.Debug("a connection to a published port is refused", zap.Error(err))
				socket.Reset(client)
			}
		})
	})
}

func (s *Server) forwardPublished(missionID string, client net.Conn, dial func() (net.Conn, error)) error {
	if !s.handling.TryRLock() {
		return net.ErrClosed
	}
	defer s.handling.RUnlock()
	session, err := s.Pipeline.Session(lease.Claim{Sandbox: missionID})
	if err != nil {
		return err
	}
	server, err := dial()
	if err != nil {
		return err
	}
	outside, inside := upstream.Gate(client, session), upstream.Gate(server, session)
	defer outside.Close()
	defer inside.Close()
	carry := func(to, from *upstream.GatedConn) {
		if _, err := io.Copy(to, from); err != nil || socket.CloseWrite(to.Conn) != nil {
			socket.Reset(client)
			socket.Reset(server)
		}
	}
	var inbound sync.WaitGroup
	inbound.Go(func() { carry(inside, outside) })
	carry(outside, inside)
	inbound.Wait()
	return nil
}
