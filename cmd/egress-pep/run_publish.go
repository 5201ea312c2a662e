package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"

	"github.com/egress-pep/egress-pep/internal/visible"
)

// publication is one --publish, with the host's port already held.
type publication struct {
	hostPort, port uint16
	listeners      []net.Listener
}

type publications []publication

// openPublications comes before the Mission is made, so that a busy port leaves nothing behind.
func openPublications(flags []string) (all publications, err error) {
	for _, flag := range flags {
		p, err := parsePublication(flag)
		if err == nil {
			err = p.listen()
		}
		if all = append(all, p); err != nil {
			all.close()
			return nil, err
		}
	}
	return all, nil
}

func parsePublication(flag string) (publication, error) {
	outer, inner, both := strings.Cut(flag, ":")
	if !both {
		inner = outer
	}
	hostPort, hostErr := strconv.ParseUint(outer, 10, 16)
	port, err := strconv.ParseUint(inner, 10, 16)
	if hostErr != nil || err != nil || hostPort == 0 || port == 0 {
		return publication{}, usagef("--publish %s: write PORT or HOSTPORT:PORT, each from 1 to 65535; the address is always loopback", visible.Quote(flag))
	}
	return publication{hostPort: uint16(hostPort), port: uint16(port)}, nil
}

func (p *publication) listen() error {
	for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		listener, err := net.Listen("tcp", netip.AddrPortFrom(addr, p.hostPort).String())
		switch {
		case err == nil:
			p.listeners = append(p.listeners, listener)
		// A machine may lack ::1. But if another program has the port there, "localhost" would lead to it.
		case addr.Is4() || errors.Is(err, syscall.EADDRINUSE):
			return fmt.Errorf("cannot publish on port %d: %w; free it, or pick another with --publish HOSTPORT:%d", p.hostPort, err, p.port)
		}
	}
	return nil
}

func (all publications) close() {
	for _, p := range all {
		for _, listener := range p.listeners {
			_ = listener.Close() // the gateway may have closed it already
		}
	}
}

func (c *confinement) publish() {
	for _, p := range c.published {
		for _, listener := range p.listeners {
			c.gateway.Publish(c.missionID, listener, func() (net.Conn, error) { return c.box.DialLoopback(p.port) })
		}
		c.notef("http://localhost:%d leads to port %d inside; what a browser loads from there is not mediated, and can make it send data anywhere", p.hostPort, p.port)
	}
}
