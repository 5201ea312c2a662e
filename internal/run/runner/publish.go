package runner

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// publication is one --publish, with the host's port already open.
type publication struct {
	hostPort, port uint16
	listeners      []net.Listener
}

type publications []publication

// openPublications comes before the Mission is made, so that a busy port leaves nothing behind.
func openPublications(flags []string, listen func(address string) (net.Listener, error)) (all publications, err error) {
	for _, flag := range flags {
		p, err := parsePublication(flag)
		if err == nil {
			err = p.open(listen)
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
		return publication{}, fmt.Errorf("--publish %s: write PORT or HOSTPORT:PORT, each from 1 to 65535; the address is always loopback", safetext.Quote(flag))
	}
	return publication{hostPort: uint16(hostPort), port: uint16(port)}, nil
}

func (p *publication) open(listen func(address string) (net.Listener, error)) (err error) {
	p.listeners, err = listenOnLocalhost(p.hostPort, func(at netip.AddrPort) (net.Listener, error) { return listen(at.String()) })
	if err != nil {
		return fmt.Errorf("cannot publish on port %d: %w; free it, or pick another with --publish HOSTPORT:%d", p.hostPort, err, p.port)
	}
	return nil
}

func (all publications) close() {
	for _, p := range all {
		closeListeners(p.listeners)
	}
}

func (n *network) publish() {
	for _, p := range n.published {
		for _, listener := range p.listeners {
			n.gateway.Publish(n.missionID, listener, func() (net.Conn, error) { return n.box.DialLoopback(p.port) })
		}
		n.runner.Setup.Notef("http://localhost:%d leads to port %d inside; what a browser loads from there is not mediated, and can make it send data anywhere", p.hostPort, p.port)
	}
}
