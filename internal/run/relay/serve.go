package relay

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strconv"
	"syscall"
	"time"

	"github.com/miekg/dns"
	"github.com/xtaci/smux"
	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/internal/base/socket"
)

const (
	// downloadWindow keeps a download fast over a long link.
	downloadWindow, maxBufferedBytes = 4 << 20, 256 << 20
	// maxQueries bounds the datagrams that await an answer.
	maxQueries = 64
)

// Options is for Serve.
type Options struct {
	// Command may be empty. The relay then serves whatever else runs in the sandbox.
	Command []string
	// Dir gets the CA bundle and a file of variables. It is "" for a new temporary one.
	Dir   string
	Notef func(format string, args ...any)
}

type server struct {
	session *smux.Session
	command *command
}

// Serve returns when the gateway has ended the stream. It then has killed what its command left.
func Serve(from io.Reader, to io.WriteCloser, options Options) error {
	if _, err := io.WriteString(to, greeting); err != nil {
		return err
	}
	session, err := smux.Client(duplex{bufio.NewReaderSize(from, 2*frameBytes), to}, multiplexing(downloadWindow, maxBufferedBytes))
	if err != nil {
		return err
	}
	s := server{session, &command{Options: options}}
	defer s.command.cleanUp()
	for {
		stream, err := session.AcceptStream()
		if err != nil {
			return nil
		}
		go s.answer(&conn{Conn: stream})
	}
}

func (s server) answer(c *conn) {
	r, err := receive[request](c, maxRequestBytes)
	switch {
	case err != nil:
	case r.Kind == listenRequest || r.Kind == listenDNSRequest:
		err = s.listen(c, r)
	case r.Kind == dialRequest:
		var server net.Conn
		// A server may listen on either of localhost's addresses.
		if server, err = dialLoopback(r.Addr.Port()); err == nil && send(c, reply{}) == nil {
			join(c, server)
		}
	case r.Kind == stdioRequest || r.Kind == stderrRequest:
		s.command.take(r.Kind, c)
		if send(c, reply{}) == nil {
			return
		}
	case r.Kind == startRequest:
		err = s.command.run(c, r.Setup)
	default:
		err = errors.New("the relay is older than the gateway; install the same version in the sandbox")
	}
	if err != nil {
		_ = send(c, reply{Error: err.Error(), InUse: errors.Is(err, syscall.EADDRINUSE)}) // the gateway may have gone
	}
	c.Close()
}

func dialLoopback(port uint16) (server net.Conn, err error) {
	for _, host := range []string{"::1", "127.0.0.1"} {
		if server, err = net.Dial("tcp", net.JoinHostPort(host, strconv.Itoa(int(port)))); err == nil {
			break
		}
	}
	return server, err
}

func (s server) listen(c *conn, r request) error {
	listener, err := net.Listen("tcp", r.Addr.String())
	if err != nil {
		return err
	}
	defer listener.Close()
	if r.Kind == listenDNSRequest {
		datagrams, err := net.ListenPacket("udp", r.Addr.String())
		if err != nil {
			return err
		}
		defer datagrams.Close()
		go s.passQueries(datagrams, r.Listener)
	}
	go accept.Loop(listener, zap.NewNop(), func(client net.Conn) {
		if stream, err := s.open(r.Listener); err == nil {
			join(stream, client)
		} else {
			socket.Reset(client)
		}
	})
	if err := send(c, reply{}); err == nil {
		_, _ = io.Copy(io.Discard, c) // either end of the stream closes the listener
	}
	return nil
}

func (s server) open(listener uint32) (*conn, error) {
	stream, err := s.session.OpenStream()
	if err != nil {
		return nil, err
	}
	c := &conn{Conn: stream}
	return c, binary.Write(c, binary.BigEndian, listener)
}

func (s server) passQueries(datagrams net.PacketConn, listener uint32) {
	for waiting := make(chan struct{}, maxQueries); ; {
		packet := make([]byte, dns.DefaultMsgSize)
		n, client, err := datagrams.ReadFrom(packet)
		if err != nil {
			return
		}
		waiting <- struct{}{}
		// A client that gets no answer asks again.
		go func() {
			defer func() { <-waiting }()
			stream, err := s.open(listener)
			if err != nil {
				return
			}
			defer stream.Close()
			framed := &dns.Conn{Conn: stream}
			if _, err := framed.Write(packet[:n]); err == nil && stream.SetDeadline(time.Now().Add(replyWait)) == nil {
				if n, err = framed.Read(packet); err == nil {
					_, _ = datagrams.WriteTo(packet[:n], client)
				}
			}
		}()
	}
}
