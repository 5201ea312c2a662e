package local

import (
	"os"
	"runtime"
)

// ballastBytes is never touched, so it takes no memory itself.
const ballastBytes = 16 << 20

// spaceCollections has the collector run after every 16 MB or more of garbage, until the
// returned function is called. A gateway's live heap is so small that it would otherwise
// run dozens of times a second. Go has no setting for a least size of the heap.
func spaceCollections() (end func()) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return func() {}
	}
	ballast := make([]byte, ballastBytes)
	return func() { runtime.KeepAlive(ballast) }
}
