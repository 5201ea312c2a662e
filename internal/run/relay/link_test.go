package relay

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/xtaci/smux"

	"github.com/egress-pep/egress-pep/internal/base/socket"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// linked returns the gateway's end of two pipes, whose other end serve gets.
func linked(tb testing.TB, serve func(from io.Reader, to io.WriteCloser)) *Link {
	input, to, inputErr := os.Pipe()
	from, output, err := os.Pipe()
	must(tb, errors.Join(inputErr, err))
	go serve(input, output)
	link, err := Connect(from, to)
	must(tb, err)
	tb.Cleanup(func() { _ = errors.Join(link.Close(), input.Close(), from.Close(), output.Close()) })
	return link
}

func honest(from io.Reader, to io.WriteCloser) { _ = Serve(from, to, Options{}) }

// connected returns a client in the sandbox, and the gateway's end of its connection.
func connected(tb testing.TB) (client *net.TCPConn, gateway net.Conn) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(tb, err)
	must(tb, free.Close())
	listener, err := linked(tb, honest).ListenAt(free.Addr().(*net.TCPAddr).AddrPort())
	must(tb, err)
	client, err = net.DialTCP("tcp", nil, free.Addr().(*net.TCPAddr))
	must(tb, err)
	gateway, err = listener.Accept()
	must(tb, err)
	tb.Cleanup(func() { _, _ = client.Close(), gateway.Close() })
	return client, gateway
}

func TestEachDirectionEndsByItself(t *testing.T) {
	client, gateway := connected(t)
	_, err := io.WriteString(client, "question")
	must(t, errors.Join(err, client.CloseWrite()))
	question, err := io.ReadAll(gateway)
	must(t, err)
	_, err = gateway.Write(append(question, "'s answer"...))
	must(t, errors.Join(err, gateway.Close()))
	if answer, err := io.ReadAll(client); err != nil || string(answer) != "question's answer" {
		t.Errorf("got %q, %v", answer, err)
	}
}

func TestAResetArrivesAsOne(t *testing.T) {
	for _, side := range []int{0, 1} {
		client, gateway := connected(t)
		ends := []net.Conn{client, gateway}
		socket.Reset(ends[side])
		if _, err := io.ReadAll(ends[1-side]); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("side %d: %v", side, err)
		}
	}
}

func TestAReadGoesOnAfterItsDeadline(t *testing.T) {
	client, gateway := connected(t)
	must(t, gateway.SetReadDeadline(time.Now()))
	if _, err := gateway.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal(err)
	}
	_, err := io.WriteString(client, "later")
	must(t, errors.Join(err, client.Close(), gateway.SetReadDeadline(time.Time{})))
	if got, err := io.ReadAll(gateway); err != nil || string(got) != "later" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCloseEndsAWriteThatNobodyReads(t *testing.T) {
	client, gateway := connected(t)
	written := make(chan error)
	go func() {
		_, err := gateway.Write(make([]byte, 64<<20))
		written <- err
	}()
	_, err := client.Read(make([]byte, 1))
	must(t, errors.Join(err, gateway.Close()))
	if err := <-written; err == nil {
		t.Error("all was written")
	}
	if _, err := io.Copy(io.Discard, client); err == nil {
		t.Error("the cut download passed for a whole one")
	}
}

func TestAHostileRelayGetsNowhere(t *testing.T) {
	sessions := make(chan *smux.Session, 1)
	link := linked(t, func(from io.Reader, to io.WriteCloser) {
		_, _ = io.WriteString(to, greeting)
		session, _ := smux.Client(duplex{from, to}, multiplexing(downloadWindow, maxBufferedBytes))
		sessions <- session
		for _, answer := range []func(net.Conn){
			func(c net.Conn) { _ = send(c, reply{Error: "\x1b[2J" + strings.Repeat("x", 5000)}) },
			func(c net.Conn) { _ = binary.Write(c, binary.BigEndian, ^uint32(0)) },
		} {
			stream, _ := session.AcceptStream()
			answer(&conn{Conn: stream})
		}
	})
	for range 2 {
		if _, err := link.ListenAt(netip.MustParseAddrPort("127.0.0.1:80")); err == nil || len(err.Error()) > 300 || strings.Contains(err.Error(), "\x1b") {
			t.Errorf("got %.400q", err)
		}
	}
	// It names a listener that was refused, and ones that were never asked for.
	s := server{session: <-sessions}
	for _, number := range []uint32{0, 2, 1 << 31} {
		c, err := s.open(number)
		must(t, err)
		if _, err := c.Read(make([]byte, 1)); !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("listener %d: %v", number, err)
		}
	}
}

func TestNoiseBreaksTheLink(t *testing.T) {
	link := linked(t, func(_ io.Reader, to io.WriteCloser) { _, _ = io.WriteString(to, "Welcome\n"+greeting+"not a frame") })
	<-link.broken
	if _, err := link.DialLoopback(80); !errors.Is(err, errBroken) {
		t.Error(err)
	}
}

func BenchmarkDownload(b *testing.B) {
	client, gateway := connected(b)
	go func() { _, _ = io.Copy(io.Discard, client) }()
	chunk := make([]byte, 32<<10)
	b.SetBytes(int64(len(chunk)))
	for b.Loop() {
		_, err := gateway.Write(chunk)
		must(b, err)
	}
}
