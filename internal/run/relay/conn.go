package relay

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/socket"
)

const (
	headerBytes = 2
	// maxChunkBytes lets a chunk and its header fill one frame of the multiplexer.
	maxChunkBytes = frameBytes - headerBytes
	// closeWait bounds the wait for room to say that a stream has ended in order.
	closeWait = 2 * time.Minute
)

var chunks = sync.Pool{New: func() any { return new([frameBytes]byte) }}

// conn makes a multiplexed stream end as a TCP connection does. Its data goes in chunks, and an empty one is
// the orderly end. A stream that closes without it was reset, so a cut download cannot pass for a whole one.
type conn struct {
	net.Conn
	local net.Addr
	// closed, if set, is called once the stream is gone.
	closed func()

	// header has the part of a chunk's header that has come, and left counts the chunk's unread bytes.
	header []byte
	left   int
	ended  atomic.Bool

	// writing guards wroteEnd.
	writing  sync.Mutex
	wroteEnd bool
	resets   atomic.Bool
	closing  atomic.Bool
}

func (c *conn) Read(p []byte) (n int, err error) {
	for c.left == 0 && err == nil && !c.ended.Load() {
		err = c.readHeader()
	}
	switch {
	case c.closing.Load():
		return 0, net.ErrClosed
	case c.ended.Load():
		return 0, io.EOF
	case err == nil:
		n, err = c.Conn.Read(p[:min(len(p), c.left)])
		c.left -= n
	}
	return n, c.failure("read", err)
}

// readHeader can go on after a deadline has passed, which net/http relies on.
func (c *conn) readHeader() error {
	var part [headerBytes]byte
	n, err := c.Conn.Read(part[len(c.header):])
	if c.header = append(c.header, part[:n]...); len(c.header) < headerBytes {
		return err
	}
	if c.left, c.header = int(binary.BigEndian.Uint16(c.header)), c.header[:0]; c.left == 0 {
		c.ended.Store(true)
		// Only a reader learns that the other side has gone, and a write would wait for room for ever.
		go func() {
			for isTimeout := true; isTimeout; {
				_ = c.SetReadDeadline(time.Time{}) // it cannot fail
				_, err := c.Conn.Read(make([]byte, 1))
				isTimeout = os.IsTimeout(err)
			}
			_ = c.Conn.Close() // it may be closed already
		}()
	}
	return nil
}

func (c *conn) failure(op string, err error) error {
	switch {
	case err == nil:
		return nil
	case os.IsTimeout(err):
		return &net.OpError{Op: op, Net: "tcp", Err: os.ErrDeadlineExceeded}
	case c.closing.Load():
		return net.ErrClosed
	case op == "read":
		c.resets.Store(true)
		go c.Conn.Close()
	}
	return &net.OpError{Op: op, Net: "tcp", Err: syscall.ECONNRESET}
}

func (c *conn) Write(p []byte) (written int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	chunk := chunks.Get().(*[frameBytes]byte)
	for written < len(p) {
		if c.wroteEnd || c.closing.Load() {
			return written, net.ErrClosed
		}
		n := copy(chunk[headerBytes:], p[written:])
		binary.BigEndian.PutUint16(chunk[:], uint16(n))
		if _, err := c.Conn.Write(chunk[:headerBytes+n]); err != nil {
			// Part of the chunk may have gone, and the multiplexer may still hold the rest.
			c.wroteEnd = true
			return written, c.failure("write", err)
		}
		written += n
	}
	chunks.Put(chunk)
	return written, nil
}

// CloseWrite ends this direction in order.
func (c *conn) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	return c.writeEnd()
}

func (c *conn) writeEnd() (err error) {
	if !c.wroteEnd && !c.resets.Load() {
		c.wroteEnd = true
		_, err = c.Conn.Write(make([]byte, headerBytes))
	}
	return err
}

// SetLinger with 0 makes Close a reset. It fails after Close, as a socket's does, since the stream's end may still be on its way.
func (c *conn) SetLinger(seconds int) error {
	if c.closing.Load() {
		return net.ErrClosed
	}
	c.resets.Store(seconds == 0)
	return nil
}

// Close never waits for the other side, which could otherwise hold up a revocation. During a write it is a reset.
func (c *conn) Close() error {
	if c.closing.Swap(true) {
		return net.ErrClosed
	}
	_ = c.SetReadDeadline(time.Now()) // it cannot fail
	isIdle := c.writing.TryLock()
	go func() {
		if isIdle {
			_ = c.SetWriteDeadline(time.Now().Add(closeWait)) // likewise
			_ = c.writeEnd()                                  // the other side then sees a reset
			c.writing.Unlock()
		}
		if _ = c.Conn.Close(); c.closed != nil {
			c.closed()
		}
	}()
	return nil
}

// LocalAddr is where the gateway asked the relay to listen. The relay is not believed about addresses.
func (c *conn) LocalAddr() net.Addr { return c.local }

func (c *conn) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }

// join passes on data, orderly ends and resets in both directions, and closes both connections.
func join(a, b net.Conn) {
	var both sync.WaitGroup
	for _, pair := range [][2]net.Conn{{a, b}, {b, a}} {
		both.Go(func() {
			to, from := pair[0], pair[1]
			buffer := make([]byte, maxChunkBytes)
			for {
				n, err := from.Read(buffer)
				if _, failed := to.Write(buffer[:n]); failed != nil {
					// What the other direction still has to pass on, such as a refusal, is not to be lost.
					return
				} else if errors.Is(err, io.EOF) {
					_ = socket.CloseWrite(to) // a failure shows in the other direction
					return
				} else if err != nil {
					socket.Reset(to)
					return
				}
			}
		})
	}
	both.Wait()
	a.Close()
	b.Close()
}
