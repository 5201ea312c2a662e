package upstream

import (
	"slices"
	"sync"
)

const (
	// A stream's window is what HTTP/2 buffers for a client that does not read, and also the most
	// that arrives in a round trip. So a few streams get a large one, and the rest a small one.
	// net/http gives a connection 1 GiB, which covers the windows of 4,000 streams.
	largeWindowBytes = 4 << 20
	smallWindowBytes = 256 << 10
	maxLargeWindows  = 8

	// sharedUploadBytes is the window that every HTTP/2 server gives a connection at first.
	sharedUploadBytes = 65_535
)

// flow spreads a session's requests over pools of connections, so that HTTP/2's flow control
// never has one of them wait for another. A server that stops reading one body may leave no
// window for other bodies, so those that share a pool must fit in the window together.
type flow struct {
	mu           sync.Mutex
	largeWindows int
	// uploads has the size of the bodies that are under way in each numbered pool.
	uploads [maxIdleConns]int64
}

// placement chooses among the pools of a Route.
type placement struct {
	// pool is -1 if all are taken, and the request needs a connection of its own.
	pool        int
	largeWindow bool
}

// place is owed a call of leave when the exchange ends, since a server may answer before it reads.
func (f *flow) place(bodyBytes int64) (p placement, leave func()) {
	if bodyBytes < 0 {
		// A request with trailers states no length.
		bodyBytes = sharedUploadBytes
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	p.largeWindow = f.largeWindows < maxLargeWindows
	p.pool = slices.IndexFunc(f.uploads[:], func(others int64) bool {
		return bodyBytes == 0 || others == 0 || others+bodyBytes <= sharedUploadBytes
	})
	f.count(p, bodyBytes, 1)
	return p, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.count(p, -bodyBytes, -1)
	}
}

// inUse reports a stream with a large window, which the session's next pools would not count.
func (f *flow) inUse() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.largeWindows > 0
}

func (f *flow) count(p placement, bodyBytes int64, requests int) {
	if p.largeWindow {
		f.largeWindows += requests
	}
	if p.pool >= 0 {
		f.uploads[p.pool] += bodyBytes
	}
}
