package dnsguard

import (
	"net"
	"net/netip"
	"testing"

	"github.com/miekg/dns"
	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/mission"
)

func TestAClientThatIsNotAcceptedGetsNoPacket(t *testing.T) {
	socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	packets := 0
	server := &Server{
		Admits: func(netip.Addr) bool { packets++; return packets > 1 },
		Decide: func(netip.Addr, string) *mission.Refusal { return nil }, Logger: zap.NewNop(),
	}
	go server.ServeUDP(socket)
	client, err := dns.Dial("udp", socket.LocalAddr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for _, name := range []string{"first.test.", "second.test."} {
		if err := client.WriteMsg(new(dns.Msg).SetQuestion(name, dns.TypeA)); err != nil {
			t.Fatal(err)
		}
	}
	// Packets are answered in order, so an answer to the first would come first.
	if reply, err := client.ReadMsg(); err != nil || reply.Question[0].Name != "second.test." {
		t.Errorf("got %v, %v", reply, err)
	}
}

func TestAClientThatIsNotAcceptedGetsNoAnswerOverTCP(t *testing.T) {
	server := newServer()
	server.Admits = func(netip.Addr) bool { return false }
	conn := serve(t, server, "tcp", "127.0.0.1", "127.0.0.1")
	_ = conn.WriteMsg(question("granted.test.", dns.TypeA)) // the server may have closed already
	if reply, err := conn.ReadMsg(); err == nil {
		t.Errorf("got %v", reply)
	}
}
