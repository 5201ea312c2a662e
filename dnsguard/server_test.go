package dnsguard

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/mission"
)

var loopback = netip.MustParseAddr("127.0.0.1")

func newServer() *Server {
	return &Server{Logger: zap.NewNop(), Decide: func(client netip.Addr, name string) *mission.Refusal {
		switch {
		case name == "stale.test":
			return mission.Refuse(mission.StaleState, "no lease")
		case strings.EqualFold(name, "granted.test") && client.IsLoopback() && !client.Is4In6():
			return nil
		}
		return mission.Refuse(mission.OutOfAuthority, "no grant")
	}}
}

// serve starts s on a free port of bind, and connects to that port of the loopback address to.
func serve(t *testing.T, s *Server, network, bind, to string) *dns.Conn {
	t.Helper()
	var listener io.Closer
	var local net.Addr
	var run func()
	if strings.HasPrefix(network, "udp") {
		conn, err := net.ListenUDP(network, &net.UDPAddr{IP: net.ParseIP(bind)})
		if err != nil {
			t.Skipf("cannot listen on %s: %v", bind, err)
		}
		listener, local, run = conn, conn.LocalAddr(), func() { s.ServeUDP(conn) }
	} else {
		tcp, err := net.ListenTCP(network, &net.TCPAddr{IP: net.ParseIP(bind)})
		if err != nil {
			t.Skipf("cannot listen on %s: %v", bind, err)
		}
		listener, local, run = tcp, tcp.Addr(), func() { s.ServeTCP(tcp) }
	}
	stopped := make(chan struct{})
	go func() { run(); close(stopped) }()
	t.Cleanup(func() { _ = listener.Close(); <-stopped })
	conn, err := net.Dial(network, netip.AddrPortFrom(netip.MustParseAddr(to), accept.AddrPort(local).Port()).String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	return &dns.Conn{Conn: conn}
}

func ask(t *testing.T, conn *dns.Conn, query *dns.Msg) *dns.Msg {
	t.Helper()
	if err := conn.WriteMsg(query); err != nil {
		t.Fatal(err)
	}
	reply, err := conn.ReadMsg()
	if err != nil || reply.Id != query.Id {
		t.Fatalf("got %v, %v", reply, err)
	}
	return reply
}

func question(name string, kind uint16) *dns.Msg { return new(dns.Msg).SetQuestion(name, kind) }

// gist is the code of a reply, then its answers and whether it has an SOA.
func gist(reply *dns.Msg) string {
	text := dns.RcodeToString[reply.Rcode]
	for _, record := range reply.Answer {
		text += " " + dns.Field(record, 1)
	}
	for _, record := range reply.Ns {
		text += " " + dns.TypeToString[record.Header().Rrtype]
	}
	return text
}

func TestEveryQueryTypeOverBothTransports(t *testing.T) {
	for _, network := range []string{"udp", "tcp"} {
		conn := serve(t, newServer(), network, "127.0.0.1", "127.0.0.1")
		for kind := range dns.TypeToString {
			want := map[string]string{
				"GRANTED.test.": "NOERROR SOA", "stale.test.": "SERVFAIL",
				"secret.granted.test.": "NXDOMAIN SOA", `granted\.test.`: "NXDOMAIN SOA", ".": "NXDOMAIN SOA",
			}
			if kind == dns.TypeA {
				want["GRANTED.test."] = "NOERROR 127.0.0.1"
			}
			for name, want := range want {
				if reply := ask(t, conn, question(name, kind)); gist(reply) != want || reply.Question[0].Name != name {
					t.Errorf("%s %s over %s: got %s, want %s", dns.TypeToString[kind], name, network, gist(reply), want)
				}
			}
		}
	}
}

func TestWildcardSocketAnswersWithTheAddressAsked(t *testing.T) {
	for _, c := range []struct {
		network, bind, to string
		kind              uint16
	}{
		{"udp4", "0.0.0.0", "127.0.0.1", dns.TypeA}, {"udp4", "0.0.0.0", "127.0.0.2", dns.TypeA}, {"udp", "::", "127.0.0.2", dns.TypeA},
		{"udp", "::", "::1", dns.TypeAAAA}, {"tcp", "::", "127.0.0.2", dns.TypeA}, {"tcp", "::", "::1", dns.TypeAAAA},
	} {
		t.Run(c.network+" "+c.to, func(t *testing.T) {
			probe, err := net.ListenPacket("udp", net.JoinHostPort(c.to, "0"))
			if err != nil {
				t.Skipf("this machine lacks %s", c.to)
			}
			_ = probe.Close()
			conn := serve(t, newServer(), c.network, c.bind, c.to)
			if got := gist(ask(t, conn, question("granted.test.", c.kind))); got != "NOERROR "+c.to {
				t.Errorf("got %s", got)
			}
		})
	}
}

func TestOddQueries(t *testing.T) {
	server := newServer()
	server.Answer = netip.MustParseAddr("::ffff:192.0.2.7")
	conn := serve(t, server, "udp", "127.0.0.1", "127.0.0.1")
	for _, c := range []struct {
		change func(*dns.Msg)
		want   string
	}{
		{func(*dns.Msg) {}, "NOERROR 192.0.2.7"},
		{func(m *dns.Msg) { m.SetEdns0(4096, true) }, "NOERROR 192.0.2.7"},
		{func(m *dns.Msg) { m.Question[0].Qclass = dns.ClassCHAOS }, "NOERROR SOA"},
		{func(m *dns.Msg) { m.Question = nil }, "FORMERR"},
		{func(m *dns.Msg) { m.Question = append(m.Question, m.Question[0]) }, "FORMERR"},
		{func(m *dns.Msg) { m.Opcode = dns.OpcodeUpdate }, "NOTIMP"},
	} {
		query := question("granted.test.", dns.TypeA)
		c.change(query)
		if reply := ask(t, conn, query); gist(reply) != c.want || (reply.IsEdns0() == nil) != (query.IsEdns0() == nil) {
			t.Errorf("want %s, got %v", c.want, reply)
		}
	}
}

const queryHeader = "\x00\x07\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00"

var (
	unanswered = []string{"\x00", queryHeader[:11], "\x00\x07\x81" + queryHeader[3:] + "\x00\x00\x01\x00\x01"}
	malformed  = []string{queryHeader, queryHeader + "\x3fcut", queryHeader + "\xc0\x0c\x00\x01\x00\x01"}
)

func TestMalformedPacketsLeaveTheServerRunning(t *testing.T) {
	udp := serve(t, newServer(), "udp", "127.0.0.1", "127.0.0.1")
	for _, packet := range malformed {
		_, _ = udp.Write([]byte(packet))
		if reply, err := udp.ReadMsg(); err != nil || gist(reply) != "FORMERR" || reply.Id != 7 {
			t.Errorf("%q: got %v, %v", packet, reply, err)
		}
	}
	for _, packet := range unanswered {
		tcp := serve(t, newServer(), "tcp", "127.0.0.1", "127.0.0.1")
		_, _ = tcp.Write([]byte(packet))
		if reply, err := io.ReadAll(tcp.Conn); len(reply) > 0 || err != nil {
			t.Errorf("%q over TCP: got %q, %v", packet, reply, err)
		}
		_, _ = udp.Write([]byte(packet))
	}
	if got := gist(ask(t, udp, question("granted.test.", dns.TypeA))); got != "NOERROR 127.0.0.1" {
		t.Errorf("got %s", got)
	}
}

func FuzzRespond(f *testing.F) {
	valid, _ := question("granted.test.", dns.TypeA).SetEdns0(1232, false).Pack()
	for _, seed := range append(append([]string{string(valid)}, unanswered...), malformed...) {
		f.Add([]byte(seed))
	}
	server := newServer()
	f.Fuzz(func(t *testing.T, packet []byte) {
		packed := server.respond(packet, loopback, loopback)
		if packed == nil {
			return
		}
		var reply dns.Msg
		if err := reply.Unpack(packed); err != nil || len(packed) > dns.MinMsgSize || !bytes.Equal(packed[:2], packet[:2]) {
			t.Fatalf("reply %q: %v", packed, err)
		}
		if len(reply.Answer) > 0 && !strings.EqualFold(reply.Question[0].Name, "granted.test.") {
			t.Fatalf("answered %v", reply)
		}
		if server.respond(packed, loopback, loopback) != nil {
			t.Fatal("two servers could answer each other for ever")
		}
	})
}

func TestOnlyAGrantedNameIsGivenAnAddressOfItsOwn(t *testing.T) {
	for _, c := range []struct {
		name    string
		failure error
		want    string
		asked   bool
	}{
		{"granted.test.", nil, "NOERROR 192.0.2.9", true},
		{"granted.test.", io.ErrUnexpectedEOF, "SERVFAIL", true},
		{"other.test.", nil, "NXDOMAIN SOA", false},
	} {
		server, asked, reply := newServer(), false, new(dns.Msg)
		server.OwnAnswer = func(string) (netip.Addr, error) {
			asked = true
			return netip.MustParseAddr("192.0.2.9"), c.failure
		}
		server.answer(reply, question(c.name, dns.TypeA).Question[0], loopback, loopback)
		if gist(reply) != c.want || asked != c.asked {
			t.Errorf("%+v: got %s, and asked is %t", c, gist(reply), asked)
		}
	}
}
