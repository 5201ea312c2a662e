// Package accept runs a listener's accept loop.
package accept

import (
	"errors"
	"net"
	"net/netip"
	"time"

	"go.uber.org/zap"
)

const (
	firstPause   = 5 * time.Millisecond
	longestPause = time.Second
)

// Loop passes each connection to serve, in its own goroutine, until the listener
// is closed. Any other error, such as a shortage of descriptors, only pauses it.
func Loop(listener net.Listener, logger *zap.Logger, serve func(net.Conn)) {
	pause := firstPause
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			logger.Warn("cannot accept a connection; trying again", zap.Stringer("listener", listener.Addr()), zap.Error(err))
			time.Sleep(pause)
			pause = min(2*pause, longestPause)
		default:
			pause = firstPause
			go serve(conn)
		}
	}
}

// AddrPort returns a TCP or UDP address, with IPv4 in its own form. It is zero
// for any other kind.
func AddrPort(addr net.Addr) netip.AddrPort {
	ip, ok := addr.(interface{ AddrPort() netip.AddrPort })
	if !ok {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(ip.AddrPort().Addr().Unmap(), ip.AddrPort().Port())
}
