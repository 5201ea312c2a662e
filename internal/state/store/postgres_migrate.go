package store

import (
	"context"
	"errors"
	"regexp"
)

// ErrNoStore means that a database which should hold a store does not.
var ErrNoStore = errors.New("the database holds no store; check the URL, or start a gateway to create one")

// ownTables keep the format version and the receipts of commits. SQLite needs neither.
const ownTables = `
	CREATE TABLE store_format (version INTEGER NOT NULL);
	INSERT INTO store_format VALUES (0);
	CREATE TABLE store_receipts (writer TEXT PRIMARY KEY, serial BIGINT NOT NULL, written TIMESTAMPTZ NOT NULL)`

func (p *postgres) migrate(ctx context.Context) error {
	version, err := storedVersion(Reader{p})
	switch {
	case err != nil:
		return withoutStoreName(err)
	case version == formatVersion():
		return nil
	case version == 0 && p.Existing:
		return ErrNoStore
	}
	blob := regexp.MustCompile(`\bBLOB\b`)
	return withoutStoreName(p.exclusively(ctx, func(t *postgresTx) error {
		// Another process may have migrated in the meantime.
		version, err := storedVersion(Reader{t})
		if err == nil && version == 0 {
			err = t.script(ownTables)
		}
		if err == nil {
			err = migrateFrom(version, func(script string) error { return t.script(blob.ReplaceAllString(script, "BYTEA")) })
		}
		if err != nil {
			return err
		}
		t.batch.Queue("UPDATE store_format SET version = $1", formatVersion())
		return t.commit()
	}, new(false)))
}

// storedVersion is 0 for a database without a store.
func storedVersion(r Reader) (version int, err error) {
	found, err := r.exists("SELECT 1 FROM pg_tables WHERE tablename = 'store_format' AND schemaname = ANY (current_schemas(false))")
	if found {
		err = r.scan("SELECT version FROM store_format", nil, &version)
	}
	return version, err
}

// withoutStoreName takes the store's name off a storeError, for a caller that names it itself.
func withoutStoreName(err error) error {
	if named, ok := errors.AsType[explained](err); ok {
		return named.error
	}
	return err
}
