package store

import (
	"context"
	"time"
)

const (
	purgeTries = 50
	purgePause = time.Millisecond
	// purgeDue is the setting that leaves an unfinished purge to any later process.
	purgeDue = "purge_due"
)

// Purge empties the journal, where deleted content would otherwise linger. A
// long-lived reader, such as a backup, prevents that. Purge then leaves it to FinishPurge,
// since waiting would delay every lease. PostgreSQL gives a client no way to do this.
func (s *Store) Purge(ctx context.Context) error {
	file, isLocal := s.engine.(*sqliteFile)
	if !isLocal {
		return nil
	}
	for range purgeTries {
		var busy, pages, moved int
		err := file.exclusively(ctx, func(tx Tx, _ *sqlitePools) error {
			return tx.scan("PRAGMA wal_checkpoint(TRUNCATE)", nil, &busy, &pages, &moved)
		})
		if err != nil || busy == 0 {
			return err
		}
		time.Sleep(purgePause)
	}
	return s.Set(ctx, purgeDue, "yes")
}

// FinishPurge tries again a Purge that could not finish.
func (s *Store) FinishPurge(ctx context.Context) error {
	if _, isLocal := s.engine.(*sqliteFile); !isLocal {
		return nil
	}
	if due, err := s.Setting(purgeDue); due == "" || err != nil {
		return err
	}
	if err := s.Set(ctx, purgeDue, ""); err != nil {
		return err
	}
	return s.Purge(ctx)
}
