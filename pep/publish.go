package pep

import (
	"io"
	"net"
	"sync"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/permits"
)

// Publish joins each connection of the listener to one that dial makes into a
// Mission's sandbox, while that Mission or its successor is active. What passes is
// not judged, charged or recorded. The listener is closed at Shutdown.
func (g *Gateway) Publish(missionID string, listener net.Listener, dial func() (net.Conn, error)) {
	// No grant may lead back in, where the agent would be its own upstream.
	g.forbid(accept.AddrPort(listener.Addr()))
	g.closeAtShutdown(listener)
	g.loops.Go(func() {
		accept.Loop(listener, g.logger, func(visitor net.Conn) {
			if err := g.admitVisitor(missionID, visitor, dial); err != nil {
				g.logger.Debug("a connection to a published port is refused", zap.Error(err))
				reset(visitor)
			}
		})
	})
}

func (g *Gateway) admitVisitor(missionID string, visitor net.Conn, dial func() (net.Conn, error)) error {
	if !g.handling.TryRLock() {
		return net.ErrClosed
	}
	defer g.handling.RUnlock()
	session, err := g.sessionOf(permits.Claim{Sandbox: missionID})
	if err != nil {
		return err
	}
	server, err := dial()
	if err != nil {
		return err
	}
	outside, inside := gate(visitor, session), gate(server, session)
	defer outside.Close()
	defer inside.Close()
	carry := func(to, from *gatedConn) {
		if _, err := io.Copy(to, from); err != nil || closeWrite(to.Conn) != nil {
			reset(visitor)
			reset(server)
		}
	}
	var inbound sync.WaitGroup
	inbound.Go(func() { carry(inside, outside) })
	carry(outside, inside)
	inbound.Wait()
	return nil
}
