package frontend

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/egress-pep/egress-pep/mission"
)

// cannedClient has fixed bytes to read, keeps what it is sent, and touches no network.
type cannedClient struct {
	net.Conn
	from  io.Reader
	heard bytes.Buffer
}

func (c *cannedClient) Read(p []byte) (int, error)    { return c.from.Read(p) }
func (c *cannedClient) Write(p []byte) (int, error)   { return c.heard.Write(p) }
func (*cannedClient) SetReadDeadline(time.Time) error { return nil }

func FuzzPeekAtAHelloLosesNothing(f *testing.F) {
	server := &Server{Closing: context.Background()}
	for name, want := range map[string]mission.Host{"A.test": "a.test", "not a host": "", "": ""} {
		client := &cannedClient{from: strings.NewReader("")}
		_ = tls.Client(client, &tls.Config{ServerName: name, InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}).Handshake() // only its hello is wanted
		hello := client.heard.Bytes()
		if got := peekServerName(&clientConn{server: server, Conn: &cannedClient{from: bytes.NewReader(hello)}}, time.Minute); got != want {
			f.Fatalf("the hello for %q names %q", name, got)
		}
		f.Add(slices.Concat(hello, []byte("early")))
		f.Add(hello[:len(hello)/2])
	}
	f.Add([]byte("SSH-2.0\r\n"))
	f.Fuzz(func(t *testing.T, sent []byte) {
		var hosts []mission.Host
		for _, from := range []io.Reader{bytes.NewReader(sent), iotest.OneByteReader(bytes.NewReader(sent))} {
			client := &cannedClient{from: from}
			conn := &clientConn{server: server, Conn: client}
			hosts = append(hosts, peekServerName(conn, time.Minute))
			if again, err := io.ReadAll(conn); err != nil || !bytes.Equal(again, sent) || client.heard.Len() > 0 {
				t.Fatalf("left %q, %v, and answered %q", again, err, client.heard.Bytes())
			}
		}
		if hosts[0] != hosts[1] {
			t.Fatalf("whole and byte by byte, it names %q", hosts)
		}
	})
}
