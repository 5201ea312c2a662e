package state

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/internal/state/store"
)

const (
	// A healthy gateway acknowledges within a few polls, so later ones are slower.
	firstPoll, slowestPoll = time.Millisecond, 20 * time.Millisecond
	// listingWait is how long a change waits for a store that went away right after the commit.
	listingWait = 10 * time.Second
)

// AwaitAcks returns once each gateway has acknowledged a committed revision, or the lease
// that it held has run out.
//
// A change commits first and lists the gateways second; a gateway sends its heartbeat first and reads
// second. So a lease that rests on a read which missed the change is in the list, and
// began before it was made. No clock but this process's own is needed. A list from inside
// the transaction would not do, since a heartbeat may come between it and the commit.
func AwaitAcks(ctx context.Context, shared *store.Store, revision int64) error {
	waiting, err := listBehind(ctx, shared, revision)
	listed := time.Now()
	for pause := firstPoll; err == nil && len(waiting) > 0; pause = min(pause+pause/4, slowestPoll) {
		if err = sleep(ctx, pause); err == nil {
			waiting = stillBehind(ctx, shared, revision, waiting, listed)
		}
	}
	if err != nil {
		return fmt.Errorf("the change is stored, but a gateway has not confirmed it yet: %w", err)
	}
	return nil
}

func listBehind(ctx context.Context, shared *store.Store, revision int64) ([]store.Gateway, error) {
	for deadline := time.Now().Add(listingWait); ; {
		behind, err := shared.GatewaysBehind(revision)
		if err == nil || time.Now().After(deadline) || sleep(ctx, slowestPoll) != nil {
			return behind, err
		}
	}
}

func stillBehind(ctx context.Context, shared *store.Store, revision int64, waiting []store.Gateway, listed time.Time) []store.Gateway {
	// A failed read confirms nothing; the leases still run out.
	behind, err := shared.GatewaysBehind(revision)
	return slices.DeleteFunc(waiting, func(g store.Gateway) bool {
		if err == nil && !slices.ContainsFunc(behind, func(b store.Gateway) bool { return b.ID == g.ID }) {
			return true
		}
		lapsed := time.Since(listed) > g.Lease+g.Lease/50
		if lapsed && err == nil {
			_ = shared.ForgetGateway(ctx, g) // if it stays, it only delays the next change
		}
		return lapsed
	})
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
