package upstream

import "testing"

func TestOnlyBodiesThatFitTogetherShareAPool(t *testing.T) {
	var f flow
	var leaves []func()
	for i, c := range []struct {
		bodyBytes int64
		pool      int
	}{{30_000, 0}, {30_000, 0}, {30_000, 1}, {1 << 20, 2}, {0, 0}, {100, 0}, {-1, 3}, {40_000, 4}, {0, 0}} {
		got, leave := f.place(c.bodyBytes)
		if leaves = append(leaves, leave); got != (placement{c.pool, i < maxLargeWindows}) {
			t.Errorf("request %d has %v", i, got)
		}
	}
	for _, leave := range leaves {
		leave()
	}
	for i := range maxIdleConns {
		if got, _ := f.place(1 << 20); got != (placement{i, i < maxLargeWindows}) {
			t.Fatalf("once all had left, upload %d has %v", i, got)
		}
	}
	if got, _ := f.place(1); got.pool != -1 {
		t.Errorf("with every pool taken: %v", got)
	}
}
