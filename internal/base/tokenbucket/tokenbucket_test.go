package tokenbucket

import (
	"math"
	"testing"
	"time"
)

func TestABucketRefillsAtItsRate(t *testing.T) {
	const s = time.Second
	limit := Limit{Amount: 2, Period: s, Burst: 5 * s}
	var b Bucket
	for _, step := range []struct {
		name               string
		tokens             int64
		now, maxWait, wait time.Duration
		ok                 bool
	}{
		{"the whole burst", 10, 0, 0, 0, true},
		{"one more", 1, 0, 0, s / 2, false},
		{"one more, waiting", 1, 0, s, s / 2, true},
		{"what was earned since", 1, s, 0, 0, true},
		{"idle time earns one burst at most", 11, 100 * s, 0, s / 2, false},
		{"a debt beyond the burst", 30, 100 * s, MaxDebt, 10 * s, true},
		{"nothing, while in debt", 0, 104 * s, 0, 6 * s, false},
		{"a charge that would overflow", math.MaxInt64, 200 * s, 0, MaxDebt - 5*s, false},
	} {
		if has := b.Has(limit, step.tokens, step.now); has != (step.wait == 0) {
			t.Errorf("%s: Has is %t", step.name, has)
		}
		if wait, ok := b.Take(limit, step.tokens, step.now, step.maxWait); wait != step.wait || ok != step.ok {
			t.Errorf("%s: got %s, %t", step.name, wait, ok)
		}
	}
	if b.IsFull(114*s) || !b.IsFull(115*s) {
		t.Error("the bucket is not full exactly when its debt is paid")
	}
	limit.Amount = 4
	if _, ok := b.Take(limit, 20, 104*s, 0); !ok {
		t.Error("a changed limit did not start with a full bucket")
	}
}
