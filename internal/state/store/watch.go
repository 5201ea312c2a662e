package store

import (
	"context"
	"sync"
	"time"
)

// Watch calls wake whenever the revision may have risen, until ctx ends: at once for
// the changes that it is told of, and by the clock for the rest, at
// least once in each interval. wake must not block.
func (s *Store) Watch(ctx context.Context, interval time.Duration, wake func()) {
	s.watchers.Store(&wake, nil)
	defer s.watchers.Delete(&wake)
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() { s.engine.listen(ctx, wake) })

	ticker := time.NewTicker(min(interval, s.engine.pollInterval()))
	defer ticker.Stop()
	for {
		wake()
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// watchers is a set of *func().
type watchers struct{ sync.Map }

func (w *watchers) wake() {
	for wake := range w.Range {
		(*wake.(*func()))()
	}
}
