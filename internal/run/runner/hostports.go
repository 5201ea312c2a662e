package runner

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"syscall"

	"github.com/egress-pep/egress-pep/internal/base/ownport"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/mission"
)

// hostPortURLs returns the grants that --host-port asks for.
func hostPortURLs(flags []string) (urls []string, err error) {
	for _, flag := range flags {
		port, err := strconv.ParseUint(flag, 10, 16)
		if err != nil || port == 0 {
			return nil, fmt.Errorf("--host-port %s: write one port, from 1 to 65535; the address is always this machine's localhost", safetext.Quote(flag))
		}
		if url := fmt.Sprintf("tcp://localhost:%d", port); !slices.Contains(urls, url) {
			urls = append(urls, url)
		}
	}
	return urls, nil
}

// hostPorts has the listeners on the sandbox's localhost, by the port of the host that they lead to.
type hostPorts map[uint16][]net.Listener

// serveHostPorts opens the ports that the Mission grants on localhost, and frees those
// that it no longer does. It opens all that it can, and returns what kept it from the rest.
func (n *network) serveHostPorts(spec *mission.Spec) (err error) {
	if n.job.carrier != nil {
		return nil
	}
	granted, kept, l := spec.LocalOrigins(), hostPorts{}, n.listeners()
	for _, origin := range granted {
		if _, done := kept[origin.Port]; done {
			continue
		}
		listeners := n.hostPorts[origin.Port]
		delete(n.hostPorts, origin.Port)
		if listeners == nil {
			problem := checkHostPort(origin, granted, n.published, n.gateway.Authority().StateDir())
			if problem == nil {
				listeners, problem = listenOnLocalhost(origin.Port, n.box.ListenAt)
			}
			if errors.Is(problem, syscall.EADDRINUSE) {
				problem = errors.New("a server inside has that port; stop it, and replace the Mission again")
			}
			if problem != nil {
				err = errors.Join(err, fmt.Errorf("the grant for %s cannot lead to this machine: %w", origin, problem))
			} else if !n.runner.Terse {
				n.runner.Setup.Notef("localhost:%d inside leads to this machine's, so no server inside can have that port", origin.Port)
			}
			l.HostPorts = append(l.HostPorts, listeners...)
		}
		kept[origin.Port] = listeners
	}
	for _, withdrawn := range n.hostPorts {
		closeListeners(withdrawn)
	}
	n.hostPorts = kept
	n.gateway.Serve(l)
	return err
}

func checkHostPort(origin mission.Origin, granted []mission.Origin, published publications, stateDir string) error {
	port := origin.Port
	switch {
	case port == sandbox.ProxyPort || port == dnsPort:
		return fmt.Errorf("ports %d and %d are the sandbox's proxy and DNS; move the server to another", sandbox.ProxyPort, dnsPort)
	case slices.ContainsFunc(published, func(p publication) bool { return p.port == port }):
		return errors.New("--publish needs that port for a server inside; move one of the two servers to another")
	case ownport.IsReserved(stateDir, port):
		return errors.New("a gateway, a console or a --publish has that port, and no grant can reach those; remove the grant")
	case slices.ContainsFunc(granted, func(other mission.Origin) bool {
		return other.Port == port && (other.Scheme == mission.SchemeTCP) != (origin.Scheme == mission.SchemeTCP)
	}):
		return errors.New("the port has a tcp:// grant, which would get round the rules of its other grants; remove one of them")
	}
	return nil
}

// listenOnLocalhost opens a port on 127.0.0.1 and, if there is that address, on ::1.
func listenOnLocalhost(port uint16, listen func(netip.AddrPort) (net.Listener, error)) (listeners []net.Listener, err error) {
	for _, addr := range []netip.Addr{netip.AddrFrom4([4]byte{127, 0, 0, 1}), netip.IPv6Loopback()} {
		listener, err := listen(netip.AddrPortFrom(addr, port))
		switch {
		case err == nil:
			listeners = append(listeners, listener)
		// A machine may lack ::1. But if another program has the port there, "localhost" would lead to it.
		case addr.Is4() || errors.Is(err, syscall.EADDRINUSE):
			closeListeners(listeners)
			return nil, err
		}
	}
	return listeners, nil
}

func closeListeners(listeners []net.Listener) {
	for _, listener := range listeners {
		_ = listener.Close() // the gateway may have closed it already
	}
}
