package store

import (
	"context"
	"errors"
)

// The names of settings.
const (
	// Issuer names this store in digests, permits and records.
	Issuer = "issuer"
	// ProxyAddress is where the last gateway to start said that it listens.
	ProxyAddress = "proxy_address"
	// PermitKey and AuditKey tell whether a node has its fleet's keys. Neither is secret.
	PermitKey = "permit_key"
	AuditKey  = "audit_key"
)

// Setting returns a setting, or "" if it was never set.
func (r Reader) Setting(name string) (value string, err error) {
	if err = r.scan("SELECT value FROM settings WHERE name = $1", []any{name}, &value); errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return value, err
}

// Set replaces a setting.
func (s *Store) Set(ctx context.Context, name, value string) error {
	return s.Write(ctx, func(tx Tx) error { return tx.Set(name, value) })
}

// Set replaces a setting.
func (tx Tx) Set(name, value string) error {
	return tx.exec("INSERT INTO settings VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET value = $2", name, value)
}

// SetOnce gives a setting its first value, and returns the one that is stored.
func (s *Store) SetOnce(ctx context.Context, name, value string) (string, error) {
	if current, err := s.Setting(name); current != "" || err != nil {
		return current, err
	}
	err := s.Write(ctx, func(tx Tx) error {
		return tx.exec("INSERT INTO settings VALUES ($1, $2) ON CONFLICT DO NOTHING", name, value)
	})
	if err != nil {
		return "", err
	}
	return s.Setting(name)
}

// SaveCheckpoint keeps an audit log's newest signed head.
func (s *Store) SaveCheckpoint(ctx context.Context, log string, seq uint64, signed string) error {
	return s.engine.writeUnordered(ctx, `INSERT INTO checkpoints VALUES ($1, $2, $3)
		ON CONFLICT (log) DO UPDATE SET seq = $2, signed = $3 WHERE checkpoints.seq < $2`, log, int64(seq), signed)
}

// LoadCheckpoint returns an audit log's newest signed head, or "".
func (s *Store) LoadCheckpoint(_ context.Context, log string) (signed string, err error) {
	if err = s.scan("SELECT signed FROM checkpoints WHERE log = $1", []any{log}, &signed); errors.Is(err, ErrNotFound) {
		return "", nil
	}
	return signed, err
}

// Checkpoints returns every audit log's newest signed head, by the log's name.
func (r Reader) Checkpoints() (map[string]string, error) {
	type checkpoint struct{ log, signed string }
	rows, err := collect(r, func(c *checkpoint) []any { return []any{&c.log, &c.signed} }, "SELECT log, signed FROM checkpoints")
	byLog := make(map[string]string, len(rows))
	for _, row := range rows {
		byLog[row.log] = row.signed
	}
	return byLog, err
}
