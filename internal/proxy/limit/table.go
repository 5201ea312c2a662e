package limit

import (
	"runtime"
	"sync"
	"time"
	"weak"
)

// Table holds the Shares of one gateway, and their sums.
type Table struct {
	limits  func() *Limits
	started time.Time

	spool, spoolMemory gauge
	memory             [memoryUses]queuedGauge

	// Unauthenticated is shared by all who have no active Mission.
	Unauthenticated *Share

	// mu guards shares. A Share lasts while any session or request refers to it.
	mu     sync.Mutex
	shares map[string]weak.Pointer[Share]
}

// NewTable takes a function that returns the limits in force.
func NewTable(limits func() *Limits) *Table {
	t := &Table{limits: limits, started: time.Now(), shares: map[string]weak.Pointer[Share]{}}
	t.Unauthenticated = &Share{table: t}
	return t
}

func (t *Table) now() time.Duration { return time.Since(t.started) }

// Of returns a family's Share. Call it once a session, not once a request.
func (t *Table) Of(family string) *Share {
	t.mu.Lock()
	defer t.mu.Unlock()
	share := t.shares[family].Value()
	if share == nil {
		share = &Share{table: t}
		t.shares[family] = weak.Make(share)
		runtime.AddCleanup(share, t.forget, family)
	}
	return share
}

func (t *Table) forget(family string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.shares[family].Value() == nil {
		delete(t.shares, family)
	}
}
