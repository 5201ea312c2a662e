package socket

import (
	"io"
	"net"
	"sync/atomic"
	"testing"
)

func TestAWriteThatWaitedForRoomAsksAgain(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	peer, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer peer.Close()
	var forbidden atomic.Bool
	received := make(chan int64)
	go func() {
		first, _ := io.CopyN(io.Discard, peer, 1)
		forbidden.Store(true)
		rest, _ := io.Copy(io.Discard, peer)
		received <- first + rest
	}()
	const size = 64 << 20
	written, err := WriteWhile(conn, make([]byte, size), func() bool { return !forbidden.Load() })
	_ = conn.Close()
	if got := <-received; err != nil || written == size || got != int64(written) {
		t.Errorf("wrote %d of %d bytes, and %d arrived: %v", written, size, got, err)
	}
}
