package store

import (
	"embed"
	"fmt"
	"io/fs"
)

// A store's format version is the number of these files applied to it. A released
// file never changes: add the next one. Each serves both databases, with BLOB for bytes.
//
//go:embed migrations/*.sql
var migrations embed.FS

func migrationSteps() []string {
	steps, _ := fs.Glob(migrations, "migrations/*.sql") // the pattern is well-formed
	return steps
}

func formatVersion() int { return len(migrationSteps()) }

// migrateFrom runs the scripts that a store of the given version lacks.
func migrateFrom(version int, run func(script string) error) error {
	steps := migrationSteps()
	if version < 0 || version > len(steps) {
		return fmt.Errorf("its format is version %d, and this program knows up to %d; upgrade egress-pep", version, len(steps))
	}
	for _, step := range steps[version:] {
		script, err := migrations.ReadFile(step)
		if err != nil {
			return err
		}
		if err := run(string(script)); err != nil {
			return fmt.Errorf("%s: %w", step, err)
		}
	}
	return nil
}
