package store

import (
	"context"
	"embed"
	"fmt"
	"io/fs"
)

// A store's format version is the number of these files applied to it. A
// released file never changes: add the next one.
//
//go:embed migrations/*.sql
var migrations embed.FS

func (s *Store) migrate(ctx context.Context) error {
	steps, err := fs.Glob(migrations, "migrations/*.sql")
	if err != nil {
		return err
	}
	var version int
	err = s.exclusively(ctx, func(tx Tx) error {
		if err := tx.exec("PRAGMA journal_mode = WAL"); err != nil {
			return err
		}
		return tx.scan("PRAGMA user_version", nil, &version)
	})
	if err != nil || version == len(steps) {
		return err
	}
	return s.Write(ctx, func(tx Tx) error {
		// Another process may have migrated in the meantime.
		if err := tx.scan("PRAGMA user_version", nil, &version); err != nil {
			return err
		}
		if version > len(steps) {
			return fmt.Errorf("its format is version %d, and this program knows up to %d; upgrade egress-pep", version, len(steps))
		}
		for _, step := range steps[version:] {
			script, err := migrations.ReadFile(step)
			if err != nil {
				return err
			}
			if err := tx.exec(string(script)); err != nil {
				return fmt.Errorf("%s: %w", step, err)
			}
		}
		return tx.exec(fmt.Sprintf("PRAGMA user_version = %d", len(steps)))
	})
}
