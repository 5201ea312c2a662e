package limit

import (
	"context"
	"errors"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

func tableWith(limits Limits) *Table { return NewTable(func() *Limits { return &limits }) }

func keyOf(err error) string {
	if refusal, ok := errors.AsType[*mission.Refusal](err); ok {
		return refusal.Constraint
	}
	return ""
}

var ample = Limits{Requests: 1 << 40, RequestsPerSecond: 1 << 40, QueriesPerSecond: 1 << 40, LogBytesPerHour: 1 << 50}

func TestAClientIsSlowedToTheRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := ample
		limits.RequestsPerSecond = 100
		share, start := tableWith(limits).Of("a"), time.Now()
		for range 1000 + 500 {
			if err := share.TakeRequest(t.Context()); err != nil {
				t.Fatal(err)
			}
			share.GiveRequest()
		}
		if took := time.Since(start); took != 5*time.Second {
			t.Errorf("a burst and 500 more took %s", took)
		}
		left, leave := context.WithCancel(t.Context())
		leave()
		if share.TakeRequest(left) == nil || share.requests.used.Load() != 0 {
			t.Error("a client that left while it waited has a place")
		}
	})
}

func TestRetryAfterIsLongEnough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := ample
		limits.LogBytesPerHour = 3600
		share := tableWith(limits).Of("a")
		share.Logged(3600 + 90)
		refusal, _ := errors.AsType[*mission.Refusal](share.TakeRequest(t.Context()))
		if refusal == nil || refusal.RetryAfter != 90*time.Second {
			t.Fatalf("got %+v", refusal)
		}
		time.Sleep(refusal.RetryAfter)
		if err := share.TakeRequest(t.Context()); err != nil {
			t.Error(err)
		}
	})
}

func TestParsersTakeTurnsAndLeakNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		table := tableWith(Limits{ParseMemoryBytes: 100, TotalParseMemoryBytes: 150})
		shares := []*Share{table.Of("a"), table.Of("b"), table.Of("c")}
		var inUse atomic.Int64
		var parsers sync.WaitGroup
		for i := range 300 {
			parsers.Go(func() {
				share := shares[i%3]
				held, err := share.TakeParseMemory(t.Context(), int64(1+i), 0)
				if total := inUse.Add(held); err != nil || total > 150 {
					t.Errorf("%d in use: %v", total, err)
				}
				time.Sleep(time.Millisecond)
				inUse.Add(-held)
				share.GiveParseMemory(held)
			})
		}
		parsers.Wait()

		if held, err := shares[0].TakeParseMemory(t.Context(), 1000, 0); held != 100 || err != nil {
			t.Fatalf("holding %d: %v", held, err)
		}
		for share, key := range map[*Share]string{shares[0]: "limits.parse_memory_bytes", shares[1]: "limits.total_parse_memory_bytes"} {
			if held, err := share.TakeParseMemory(t.Context(), 60, 0); held != 0 || keyOf(err) != key {
				t.Errorf("holding %d: %v, want %s", held, err, key)
			}
		}
		if a, b := shares[0].memory[parsing].used.Load(), shares[1].memory[parsing].used.Load(); a != 100 || b != 0 {
			t.Errorf("the refusals left %d and %d in use", a, b)
		}
	})
}

func TestAShareLastsAsLongAsItsHolders(t *testing.T) {
	table := tableWith(ample)
	kept := table.Of("kept")
	table.Of("dropped")
	for size, deadline := 2, time.Now().Add(time.Minute); size != 1; {
		if runtime.GC(); time.Now().After(deadline) {
			t.Fatalf("the table has %d shares", size)
		}
		table.mu.Lock()
		size = len(table.shares)
		table.mu.Unlock()
	}
	if table.Of("kept") != kept {
		t.Error("a family got a second share")
	}
}

func TestThePendingConnsCountsBySource(t *testing.T) {
	var pending PendingConns
	var slots []*Slot
	enter := func(source string) (*Slot, string) {
		slot, evicted, why := pending.Add(nil, lease.Claim{Source: netip.MustParseAddr(source)}, &Limits{PendingConnections: 1, TotalPendingConnections: 2})
		if slots = append(slots, slot); why == nil {
			return evicted, ""
		}
		return evicted, why.Constraint
	}
	enter("192.0.2.1")
	enter("2001:db8::1")
	if evicted, key := enter("2001:db8::2"); evicted != slots[1] || key != "limits.pending_connections" {
		t.Errorf("within one /64: %v, %s", evicted, key)
	}
	if evicted, key := enter("192.0.2.2"); evicted != slots[0] || key != "limits.total_pending_connections" {
		t.Errorf("from a new address: %v, %s", evicted, key)
	}
	for _, slot := range slots {
		slot.Release()
	}
	if pending.all.Len()+len(pending.bySource) != 0 {
		t.Error("the pending is not empty")
	}
}

func request(share *Share) {
	if share.TakeRequest(context.Background()) != nil || share.Query() != nil {
		panic("refused")
	}
	share.Logged(1500)
	share.Logged(1000)
	share.GiveRequest()
}

func TestTheChecksAllocateNothing(t *testing.T) {
	share := tableWith(ample).Of("a")
	if allocations := testing.AllocsPerRun(100, func() { request(share) }); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkRequest(b *testing.B) {
	share := tableWith(ample).Of("a")
	for b.Loop() {
		request(share)
	}
}
