//go:build linux

package bench

import (
	"bufio"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

const connections = 32

// request is HTTP/1.1 that is written once and sent many times, so that the client takes
// little of the CPU which it shares with the proxy.
type request struct {
	host, port string
	wire       []byte
	// size is that of the answer that it must get, or -1 for any.
	size int64
}

func newRequest(method, host, port, path string, body []byte, size int64) request {
	wire := fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: %s:%s\r\nUser-Agent: bench\r\nAccept: */*\r\nAuthorization: Bearer placeholder\r\n", method, path, host, port)
	if body != nil {
		wire = fmt.Appendf(wire, "Content-Type: application/json\r\nContent-Length: %d\r\n", len(body))
	}
	return request{host, port, append(append(wire, "\r\n"...), body...), size}
}

func (r *rig) read() request {
	return newRequest(http.MethodGet, apiHost, r.nginx, "/read/item", nil, 1024)
}

func (r *rig) writeTo(path string) request {
	return newRequest(http.MethodPost, apiHost, r.nginx, path, writeBody, int64(len(`{"ok":true}`)))
}

type connection struct {
	*tls.Conn
	answers *bufio.Reader
}

// connect makes a full handshake, and verifies the certificate.
func (r *rig) connect(via proxy, to request) (*connection, error) {
	address := via.address
	if address == "" {
		address = "127.0.0.1:" + to.port
	}
	raw, err := net.Dial("tcp", address)
	if err != nil {
		return nil, err
	}
	// Without it, closed connections would use up the ports.
	err = errors.Join(raw.(*net.TCPConn).SetLinger(0), raw.SetDeadline(time.Now().Add(5*patience)))
	if err == nil && via.address != "" {
		err = tunnel(raw, via, to)
	}
	secured := tls.Client(raw, &tls.Config{RootCAs: r.roots, ServerName: to.host})
	if err == nil {
		err = secured.Handshake()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", via.name, err), raw.Close())
	}
	return &connection{secured, bufio.NewReader(secured)}, nil
}

func tunnel(raw net.Conn, via proxy, to request) error {
	login := base64.StdEncoding.EncodeToString([]byte("agent:" + via.token))
	if _, err := fmt.Fprintf(raw, "CONNECT %s:%s HTTP/1.1\r\nHost: %[1]s:%[2]s\r\nProxy-Authorization: Basic %s\r\n\r\n", to.host, to.port, login); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReaderSize(raw, 512), &http.Request{Method: http.MethodConnect}) //nolint:bodyclose // the body is the tunnel
	if err == nil && response.StatusCode != http.StatusOK {
		err = errors.New("CONNECT: " + response.Status)
	}
	return err
}

// open sends a request, and returns the body of a 200.
func (c *connection) open(r request) (io.Reader, error) {
	if _, err := c.Write(r.wire); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(c.answers, nil) //nolint:bodyclose // it ends with the connection
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		said, _ := io.ReadAll(io.LimitReader(response.Body, 1024))
		return nil, fmt.Errorf("%s: %s", response.Status, said)
	}
	return response.Body, nil
}

func (c *connection) exchange(r request, buffer []byte) error {
	body, err := c.open(r)
	if err != nil {
		return err
	}
	// The wrapper keeps io.Discard from using a small buffer of its own.
	size, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, body, buffer)
	if err == nil && r.size >= 0 && size != r.size {
		err = fmt.Errorf("the answer has %d bytes, not %d", size, r.size)
	}
	return err
}

// together runs n workers, and fails the benchmark if any fails.
func (r *rig) together(n int, work func(worker int) error) {
	failures := make([]error, n)
	var workers sync.WaitGroup
	for i := range n {
		workers.Go(func() { failures[i] = work(i) })
	}
	workers.Wait()
	for _, err := range failures {
		must(r.b, err)
	}
}

// load is a closed loop: each client sends its next request when it has the last answer.
type load struct {
	request
	clients int
	// reconnects gives each request a connection of its own.
	reconnects bool
	// units is what one request counts for.
	units float64
}

func (r *rig) contender(via proxy, l load) contender {
	kept := make([]*connection, l.clients)
	r.b.Cleanup(func() { closeAll(kept) })
	return contender{via.name, via.process, func(d time.Duration) float64 {
		var done atomic.Int64
		deadline := time.Now().Add(d)
		r.together(l.clients, func(i int) (err error) {
			buffer := make([]byte, 64<<10)
			for ; err == nil && time.Now().Before(deadline); done.Add(1) {
				if kept[i] == nil {
					if kept[i], err = r.connect(via, l.request); err != nil {
						return err
					}
				}
				if err = kept[i].exchange(l.request, buffer); l.reconnects {
					closeAll(kept[i : i+1])
				}
			}
			return err
		})
		return float64(done.Load()) * max(l.units, 1)
	}}
}

func closeAll(open []*connection) {
	for i, c := range open {
		if open[i] = nil; c != nil {
			_ = c.Close() // its peer may have gone first
		}
	}
}
