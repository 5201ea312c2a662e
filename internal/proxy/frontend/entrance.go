package frontend

import (
	"cmp"
	"net"
	"net/netip"

	"github.com/egress-pep/egress-pep/dnsguard"
	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/internal/base/socket"
	"github.com/egress-pep/egress-pep/internal/proxy/socks"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

// Entrance is what the listeners for one sandbox, or for all sandboxes that attach by
// themselves, have in common. pep.Listeners explains the exported fields.
type Entrance struct {
	Sandbox, Advertise string
	DNSAnswer          netip.Addr
	HostRange          netip.Prefix
	ListenAt           func(netip.AddrPort) (net.Listener, error)
	DialInside         func(host string, port uint16) (net.Conn, error)

	server  *Server
	sources sourceFilter
	// hosts is nil without ListenAt.
	hosts *hostAddresses
}

// Open readies an entrance. Its methods serve in the background, until Shutdown.
func (s *Server) Open(e *Entrance) *Entrance {
	e.server, e.sources.server = s, s
	if e.ListenAt != nil {
		e.hosts = newHostAddresses(e)
	}
	return e
}

// ServeProxy takes CONNECT, absolute URLs and SOCKS5.
func (e *Entrance) ServeProxy(listener net.Listener) { e.accept(listener, e.serveProxy) }

// ServeTransparent takes HTTP and TLS alike, routed by Host and SNI.
func (e *Entrance) ServeTransparent(listener net.Listener) {
	e.accept(listener, e.server.http.serveTransparent)
}

// ServeHostPort takes connections to a granted port of the sandbox's own localhost.
func (e *Entrance) ServeHostPort(listener net.Listener) {
	e.accept(listener, func(conn *clientConn) {
		e.servePort(conn, e.server.asGranted(conn.claim, mission.Origin{Host: "localhost", Port: accept.AddrPort(conn.LocalAddr()).Port()}))
	})
}

// ServeDNS answers queries on either socket that is not nil.
func (e *Entrance) ServeDNS(datagrams *net.UDPConn, stream net.Listener) {
	s := e.server
	resolver := &dnsguard.Server{
		Answer: e.DNSAnswer, Admits: e.allows, Logger: s.Logger,
		Decide: func(client netip.Addr, name string) *mission.Refusal {
			if e.hosts.isLoopback(name) {
				return nil
			}
			return s.Pipeline.Resolve(lease.Claim{Source: client, Sandbox: e.Sandbox}, name)
		},
	}
	if e.hosts != nil {
		resolver.OwnAnswer = e.hosts.answer
	}
	if datagrams != nil {
		s.closeAtShutdown(datagrams)
		s.loops.Go(func() { resolver.ServeUDP(datagrams) })
	}
	if stream != nil {
		s.closeAtShutdown(stream)
		s.loops.Go(func() { resolver.ServeTCP(filteredListener{stream, e}) })
	}
}

func (e *Entrance) accept(listener net.Listener, serve func(*clientConn)) {
	e.server.loops.Go(func() { e.acceptLoop(listener, serve) })
}

func (e *Entrance) acceptLoop(listener net.Listener, serve func(*clientConn)) {
	e.server.closeAtShutdown(listener)
	accept.Loop(filteredListener{listener, e}, e.server.Logger, func(conn net.Conn) { serve(conn.(*clientConn)) })
}

// serveProxy tells SOCKS from HTTP, in which no request starts with a control character.
func (e *Entrance) serveProxy(conn *clientConn) {
	conn.advertise, conn.dialInside = cmp.Or(conn.advertise, conn.LocalAddr().String()), e.DialInside
	switch first, err := conn.firstByte(); {
	case err != nil:
		_ = conn.Close()
	case first == socks.Version5, first == socks.Version4:
		(&socksClient{server: e.server, conn: conn, hosts: e.hosts}).serve(first)
	default:
		conn.Explicit = true
		conn.expectHead()
		e.server.http.servePlain(conn)
	}
}

// servePort takes a connection whose address alone tells its destination. It asks anew for each,
// since a replacement of the Mission can change a port's kind.
func (e *Entrance) servePort(conn *clientConn, to mission.Origin) {
	// A Mission that is not active still has its grants, and an HTTP client is owed the reason.
	session, _ := e.server.Pipeline.Session(lease.Claim{Sandbox: e.Sandbox})
	if session != nil && !grantsTCP(session, to) && session.Missions().Own().Spec.Reaches(to.Host, to.Port) {
		e.server.http.serveTransparent(conn)
	} else {
		// This also records the refusal of a port that is no longer granted.
		serveTCP(conn, to)
	}
}

func (e *Entrance) allows(source netip.Addr) bool { return e.Sandbox != "" || e.sources.allows(source) }

// filteredListener returns a *clientConn for each connection from an allowed source.
type filteredListener struct {
	net.Listener
	entrance *Entrance
}

func (l filteredListener) Accept() (net.Conn, error) {
	e, s := l.entrance, l.entrance.server
	for {
		raw, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		claim := lease.Claim{Source: accept.AddrPort(raw.RemoteAddr()).Addr(), Sandbox: e.Sandbox}
		if !e.allows(claim.Source) {
			socket.Reset(raw)
			continue
		}
		// Evicting here, in the accept loop, frees descriptors as fast as they are taken.
		slot, evicted, why := s.pending.Add(raw, claim, &s.Settings().Config.Limits.Limits)
		if evicted != nil {
			why.Detail += "; the oldest, from " + evicted.Claim.Source.String() + ", was closed"
			s.drop(evicted.Conn, evicted.Claim, why)
		}
		return &clientConn{Conn: raw, server: s, claim: claim, advertise: e.Advertise, binding: binding{slot: slot}}, nil
	}
}
