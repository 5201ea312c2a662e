package serve

import (
	"net"
	"testing"
)

func TestDNSOnPortZeroSkipsAPortThatUDPHasInUse(t *testing.T) {
	var taken net.PacketConn
	b := binder{listen: func(address string) (net.Listener, error) {
		listener, err := net.Listen("tcp", address)
		if err == nil && taken == nil {
			// If this fails, another program has the port, which serves as well.
			if taken, _ = net.ListenPacket("udp", listener.Addr().String()); taken != nil {
				t.Cleanup(func() { _ = taken.Close() })
			}
		}
		return listener, err
	}}
	stream, datagrams := b.dns("127.0.0.1:0")
	if b.err != nil {
		t.Fatal(b.err)
	}
	defer stream.Close()
	defer datagrams.Close()
	if got := datagrams.LocalAddr().String(); got != stream.Addr().String() || got == taken.LocalAddr().String() {
		t.Errorf("UDP is on %s and TCP on %s, while %s is in use", got, stream.Addr(), taken.LocalAddr())
	}
}
