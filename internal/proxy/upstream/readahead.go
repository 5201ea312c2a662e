package upstream

import (
	"io"
	"sync"
)

const (
	readAheadBytes = 128 << 10
	// recordBytes is the most that a TLS record holds.
	recordBytes = 16 << 10
)

var readAheadBuffers = sync.Pool{New: func() any { return new([readAheadBytes]byte) }}

// readAhead takes a download from the kernel several TLS records at a time, where crypto/tls
// would ask for each. It has a buffer only after reads that came back full. One goroutine
// reads at a time.
type readAhead struct {
	buffer *[readAheadBytes]byte
	unread []byte
	// full counts the bytes of the latest reads, as long as each got all that it asked for.
	full int
}

func (a *readAhead) read(from io.Reader, p []byte) (int, error) {
	if len(a.unread) == 0 && a.full < readAheadBytes {
		n, err := from.Read(p)
		if a.full += n; n < len(p) {
			a.full = 0
		}
		return n, err
	}
	if len(a.unread) == 0 {
		a.buffer = readAheadBuffers.Get().(*[readAheadBytes]byte)
		n, err := from.Read(a.buffer[:])
		if a.unread = a.buffer[:n]; n < recordBytes {
			a.full = 0
		}
		// A connection that gave bytes with an error gives the error again.
		if n == 0 {
			a.release()
			return 0, err
		}
	}
	n := copy(p, a.unread)
	if a.unread = a.unread[n:]; len(a.unread) == 0 {
		a.release()
	}
	return n, nil
}

func (a *readAhead) release() {
	readAheadBuffers.Put(a.buffer)
	a.buffer, a.unread = nil, nil
}
