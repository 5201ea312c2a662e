package relay

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/xtaci/smux"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

const (
	// maxStreams bounds those that a relay has opened. It is above what the gateway's own limits allow one Mission.
	maxStreams = 8192
	// These bound what a relay has sent and the gateway has not read.
	uploadWindow, maxUnreadBytes = 256 << 10, 4 << 20
	// maxBannerBytes is what a login script may print before the relay starts.
	maxBannerBytes = 64 << 10
	replyWait      = 30 * time.Second
)

// Link is the gateway's end of the stream to a relay.
type Link struct {
	session *smux.Session
	// broken is closed when the stream has ended.
	broken chan struct{}

	mu sync.Mutex
	// listeners is indexed by the numbers that the relay is given.
	listeners []*listener
}

// Connect returns once the relay has greeted. Closing the link closes to.
func Connect(from io.Reader, to io.WriteCloser) (*Link, error) {
	reader := bufio.NewReaderSize(from, maxBannerBytes)
	for banner := ""; !strings.HasSuffix(banner, greeting); {
		line, err := reader.ReadSlice('\n')
		if banner += string(line); err != nil || len(banner) > maxBannerBytes {
			return nil, fmt.Errorf("no relay answered%s", map[bool]string{true: ", and the output was " + safetext.Quote(banner)}[banner != ""])
		}
	}
	session, err := smux.Server(duplex{reader, to}, multiplexing(uploadWindow, maxUnreadBytes))
	if err != nil {
		return nil, err
	}
	l := &Link{session: session, broken: make(chan struct{})}
	go l.acceptStreams()
	return l, nil
}

func (l *Link) acceptStreams() {
	defer close(l.broken)
	defer l.session.Close()
	for open := make(chan struct{}, maxStreams); ; {
		select {
		case open <- struct{}{}:
		case <-l.session.CloseChan():
			return
		}
		stream, err := l.session.AcceptStream()
		if err != nil {
			return
		}
		go l.route(&conn{Conn: stream, closed: func() { <-open }})
	}
}

func (l *Link) route(c *conn) {
	var number uint32
	var to *listener
	_ = c.SetReadDeadline(time.Now().Add(replyWait)) // it cannot fail
	if binary.Read(c, binary.BigEndian, &number) == nil {
		l.mu.Lock()
		if int64(number) < int64(len(l.listeners)) {
			to = l.listeners[number]
		}
		l.mu.Unlock()
	}
	if _ = c.SetReadDeadline(time.Time{}); to != nil {
		c.local = to.Addr()
		select {
		case to.accepted <- c:
			return
		case <-to.closed:
		case <-l.broken:
		}
	}
	c.resets.Store(true)
	c.Close()
}

// ask returns the request's stream, after its reply.
func (l *Link) ask(r request) (*conn, reply, error) {
	stream, err := l.session.OpenStream()
	if err != nil {
		return nil, reply{}, errBroken
	}
	c := &conn{Conn: stream, local: net.TCPAddrFromAddrPort(r.Addr)}
	_ = c.SetDeadline(time.Now().Add(replyWait)) // it cannot fail
	var answer reply
	if err = send(c, r); err == nil {
		answer, err = receive[reply](c, maxReplyBytes)
	}
	switch {
	case err != nil:
		err = errBroken
	case answer.InUse:
		err = syscall.EADDRINUSE
	case answer.Error != "":
		err = errors.New(safetext.Short(answer.Error))
	default:
		return c, answer, c.SetDeadline(time.Time{})
	}
	c.Close()
	return nil, answer, err
}

var errBroken = errors.New("the stream to the relay has broken")

// ListenAt has the relay listen in its sandbox.
func (l *Link) ListenAt(at netip.AddrPort) (net.Listener, error) { return l.listen(listenRequest, at) }

// ListenDNS is ListenAt for DNSAddr. The relay passes a datagram on as a query over TCP.
func (l *Link) ListenDNS() (net.Listener, error) { return l.listen(listenDNSRequest, DNSAddr) }

func (l *Link) listen(kind requestKind, at netip.AddrPort) (_ net.Listener, err error) {
	made := &listener{at: at, accepted: make(chan *conn), closed: make(chan struct{})}
	l.mu.Lock()
	number := uint32(len(l.listeners))
	l.listeners = append(l.listeners, made)
	l.mu.Unlock()
	if made.request, _, err = l.ask(request{Kind: kind, Addr: at, Listener: number}); err != nil {
		close(made.closed)
		return nil, err
	}
	return made, nil
}

// DialLoopback connects to a server in the sandbox.
func (l *Link) DialLoopback(port uint16) (net.Conn, error) {
	c, _, err := l.ask(request{Kind: dialRequest, Addr: netip.AddrPortFrom(ProxyAddr.Addr(), port)})
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Close ends the stream, at which the relay kills its command.
func (l *Link) Close() error {
	_ = l.session.Close() // it may have broken
	return nil
}

type listener struct {
	at       netip.AddrPort
	request  *conn
	accepted chan *conn
	closed   chan struct{}
	closing  sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.accepted:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return l.request.Close()
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.at) }
