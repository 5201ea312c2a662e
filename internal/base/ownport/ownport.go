// Package ownport tells the processes of one state directory which TCP ports any of them
// listens on, so that no grant leads an agent to a gateway or a console.
//
// A process reserves a port by locking the byte of that number in the directory itself. The
// kernel drops the lock when the process ends, so nothing is stored and nothing goes stale.
package ownport

import (
	"fmt"
	"net"
	"os"

	"github.com/egress-pep/egress-pep/internal/base/accept"
)

// Listen opens a TCP listener, and reserves its port until the process ends.
func Listen(stateDir, address string) (net.Listener, error) {
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, err
	}
	// The port is reserved first, since a connection can wait in the backlog from the start.
	if wanted, err := net.ResolveTCPAddr("tcp", address); err == nil && wanted.Port != 0 {
		if err := reserve(stateDir, wanted.AddrPort().Port()); err != nil {
			return nil, fmt.Errorf("lock %s: %w", stateDir, err)
		}
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	if err := reserve(stateDir, accept.AddrPort(listener.Addr()).Port()); err != nil {
		_ = listener.Close()
		return nil, fmt.Errorf("lock %s: %w", stateDir, err)
	}
	return listener, nil
}
