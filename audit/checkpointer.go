package audit

import (
	"context"
	"time"

	"go.uber.org/zap"
)

// checkpointer gives the chain's head to the Anchor. One goroutine uses it at a time,
// and holds no lock while it calls the Anchor.
type checkpointer struct {
	options Options
	chain   *chain
	keys    *keyring // its own copy, so that it need not share the chain's lock

	saved   uint64 // the highest seq that this process has saved
	failing bool
}

// run saves a checkpoint one interval after a record, and sleeps while there are none.
func (s *checkpointer) run(ctx context.Context, interval time.Duration) {
	for {
		if !s.failing {
			select {
			case <-s.chain.grown:
			case <-ctx.Done():
				return
			}
		}
		select {
		case <-time.After(interval):
			s.tick(ctx)
		case <-ctx.Done():
			return
		}
	}
}

// tick reports a run of failures once. The next tick tries again.
func (s *checkpointer) tick(ctx context.Context) {
	err := s.save(ctx)
	if err != nil && !s.failing && ctx.Err() == nil {
		s.options.Logger.Warn("audit checkpoint is not saved; a cut of the newest records would not show", zap.Error(err))
	}
	s.failing = err != nil
}

func (s *checkpointer) save(ctx context.Context) error {
	if s.chain.durableSeq() <= s.saved {
		return nil
	}
	// The checkpoint may be another process's, and the only evidence of records
	// that were cut while this one was idle. Check it before replacing it.
	stored, err := loadCheckpoint(ctx, s.options)
	if err != nil {
		return err
	}
	s.keys.refresh()
	checkpointed, err := parseCheckpoint(s.keys, s.options.Name, stored)
	if err != nil {
		return err
	}
	head, err := s.chain.reconcile(checkpointed)
	if err != nil {
		return err
	}
	// Again, so that no retired key signs for a record that follows its retirement.
	s.keys.refresh()
	signed, err := signCheckpoint(s.keys, s.options.Name, head, time.Now())
	if err != nil {
		return err
	}
	if err := saveCheckpoint(ctx, s.options, head.Seq, signed); err != nil {
		return err
	}
	s.saved = head.Seq
	return nil
}
