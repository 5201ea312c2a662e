package limit

import (
	"context"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/tokenbucket"
)

func perSecond(amount int64) tokenbucket.Limit {
	return tokenbucket.Limit{Amount: amount, Period: time.Second, Burst: 10 * time.Second}
}

func perMinute(amount int64) tokenbucket.Limit {
	return tokenbucket.Limit{Amount: amount, Period: time.Minute, Burst: time.Minute}
}

func perHour(amount int64) tokenbucket.Limit {
	return tokenbucket.Limit{Amount: amount, Period: time.Hour, Burst: time.Hour}
}

func sleep(ctx context.Context, wait time.Duration) error {
	if wait == 0 {
		return nil
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
