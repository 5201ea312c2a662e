// Package dnsguard keeps DNS from carrying data out. Its Server answers an
// agent's queries without forwarding any, and its Dialer makes the gateway's own
// lookups and connects only to addresses that it has checked.
package dnsguard

import (
	"cmp"
	"errors"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/zap"
	"golang.org/x/net/ipv4"
	"golang.org/x/net/ipv6"

	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// A short life lets a revocation show through a client's cache.
	answerTTL     = 1
	maxQueryBytes = 4096
	streamIdle    = 10 * time.Second
	// ednsBytes is the UDP size that avoids fragmentation on any usual path.
	ednsBytes = 1232
)

// Server answers from policy alone. It has no resolver or dialer, so it cannot forward a query.
type Server struct {
	// Decide returns nil if the client may resolve the name, which has no final dot.
	Decide func(client netip.Addr, name string) *mission.Refusal
	// Answer is what granted names resolve to. When zero, it is the address that
	// the query was sent to.
	Answer netip.Addr
	// OwnAnswer, if set, may give a granted name another address than Answer. It
	// returns zero for a name that has none.
	OwnAnswer func(name string) (netip.Addr, error)
	// Admits, if set, says which clients are served. Any other gets no reply at all.
	Admits func(client netip.Addr) bool
	Logger *zap.Logger
}

func (s *Server) accepts(client netip.Addr) bool { return s.Admits == nil || s.Admits(client) }

// ServeUDP answers queries until conn is closed.
func (s *Server) ServeUDP(conn *net.UDPConn) {
	// On a wildcard address, only the packet tells which address was asked. One of
	// the two calls fails on a socket that has a single family.
	bound := accept.AddrPort(conn.LocalAddr()).Addr()
	if bound.IsUnspecified() {
		_ = ipv4.NewPacketConn(conn).SetControlMessage(ipv4.FlagDst, true)
		_ = ipv6.NewPacketConn(conn).SetControlMessage(ipv6.FlagDst, true)
	}
	packet, control := make([]byte, maxQueryBytes), make([]byte, 256)
	for {
		n, controlBytes, _, client, err := conn.ReadMsgUDPAddrPort(packet, control)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.Logger.Warn("cannot read a DNS query", zap.Error(err))
			time.Sleep(10 * time.Millisecond)
			continue
		}
		if !s.accepts(client.Addr().Unmap()) {
			continue
		}
		asked, from := bound, []byte(nil)
		if bound.IsUnspecified() {
			asked, from = destination(control[:controlBytes])
		}
		if reply := s.respond(packet[:n], client.Addr().Unmap(), asked); reply != nil {
			_, _, _ = conn.WriteMsgUDPAddrPort(reply, from, client) // a client that misses it asks again
		}
	}
}

// destination returns where a packet was sent, and the control message that makes
// the reply come from there.
func destination(control []byte) (asked netip.Addr, from []byte) {
	var v4 ipv4.ControlMessage
	var v6 ipv6.ControlMessage
	if v6.Parse(control) == nil && v6.Dst != nil {
		asked, _ = netip.AddrFromSlice(v6.Dst)
	} else if v4.Parse(control) == nil {
		asked, _ = netip.AddrFromSlice(v4.Dst)
	}
	if asked = asked.Unmap(); asked.Is4() {
		return asked, (&ipv4.ControlMessage{Src: asked.AsSlice()}).Marshal()
	}
	return asked, (&ipv6.ControlMessage{Src: asked.AsSlice()}).Marshal()
}

// ServeTCP answers queries until the listener is closed.
func (s *Server) ServeTCP(listener net.Listener) {
	accept.Loop(listener, s.Logger, func(conn net.Conn) {
		defer conn.Close()
		client, asked := accept.AddrPort(conn.RemoteAddr()).Addr(), accept.AddrPort(conn.LocalAddr()).Addr()
		if !s.accepts(client) {
			return
		}
		framed, packet := &dns.Conn{Conn: conn}, make([]byte, maxQueryBytes)
		for conn.SetDeadline(time.Now().Add(streamIdle)) == nil {
			n, err := framed.Read(packet)
			if err != nil {
				return
			}
			reply := s.respond(packet[:n], client, asked)
			if reply == nil {
				return
			}
			if _, err := framed.Write(reply); err != nil {
				return
			}
		}
	})
}

// respond returns nil for a packet that must get no reply.
func (s *Server) respond(packet []byte, client, asked netip.Addr) []byte {
	const headerBytes = 12
	var query dns.Msg
	err := query.Unpack(packet)
	if len(packet) < headerBytes || query.Response {
		return nil
	}
	reply := new(dns.Msg).SetReply(&query)
	reply.Authoritative, reply.RecursionAvailable, reply.Compress = true, true, true
	switch {
	case err != nil || len(query.Question) != 1:
		reply.Rcode, reply.Question = dns.RcodeFormatError, nil
	case query.Opcode != dns.OpcodeQuery:
		reply.Rcode = dns.RcodeNotImplemented
	default:
		s.answer(reply, query.Question[0], client, asked)
	}
	if query.IsEdns0() != nil {
		reply.SetEdns0(ednsBytes, false)
	}
	packed, _ := reply.Pack() // nil if it fails
	return packed
}

func (s *Server) resolve(client, asked netip.Addr, name string) (own netip.Addr, refusal *mission.Refusal) {
	if refusal = s.Decide(client, name); refusal == nil && s.OwnAnswer != nil {
		var err error
		if own, err = s.OwnAnswer(name); err != nil {
			s.Logger.Warn("cannot give a granted name its address", zap.Error(err))
			refusal = mission.Refuse(mission.StateUnavailable, "the name has no address")
		}
	}
	return cmp.Or(own, s.Answer.Unmap(), asked), refusal
}

func (s *Server) answer(reply *dns.Msg, question dns.Question, client, asked netip.Addr) {
	address, refusal := s.resolve(client, asked, strings.TrimSuffix(question.Name, "."))
	header := dns.RR_Header{Name: question.Name, Rrtype: question.Qtype, Class: dns.ClassINET, Ttl: answerTTL}
	switch {
	case refusal != nil && (refusal.Reason == mission.StaleState || refusal.Reason == mission.StateUnavailable || refusal.Reason == mission.QuotaExceeded):
		reply.Rcode = dns.RcodeServerFailure
		return
	case refusal != nil:
		// REFUSED would end musl's walk through the search domains.
		reply.Rcode = dns.RcodeNameError
	case question.Qclass != dns.ClassINET:
	case question.Qtype == dns.TypeA && address.Is4():
		reply.Answer = []dns.RR{&dns.A{Hdr: header, A: address.AsSlice()}}
	case question.Qtype == dns.TypeAAAA && address.Is6():
		reply.Answer = []dns.RR{&dns.AAAA{Hdr: header, AAAA: address.AsSlice()}}
	}
	if reply.Answer == nil {
		// The SOA makes this a negative answer rather than a referral (RFC 2308).
		header.Name, header.Rrtype = ".", dns.TypeSOA
		self := dns.Fqdn(string(mission.InternalHost))
		reply.Ns = []dns.RR{&dns.SOA{Hdr: header, Ns: self, Mbox: self, Serial: 1, Minttl: answerTTL}}
	}
}
