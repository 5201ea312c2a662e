package store

import (
	"context"
	"time"
)

// Revision returns the number of the latest change.
func (r Reader) Revision() (revision int64, err error) {
	err = r.scan("SELECT n FROM revision", nil, &revision)
	return revision, err
}

// Announce numbers the transaction, so that gateways notice it. Writes run one at a
// time, so whoever reads a revision can also read all changes up to it.
func (tx Tx) Announce() (revision int64, err error) {
	if *tx.announced == 0 {
		err = tx.scan("UPDATE revision SET n = n + 1 RETURNING n", nil, tx.announced)
	}
	return *tx.announced, err
}

// Gateway is a process that may hold a lease.
type Gateway struct {
	ID    string
	Lease time.Duration
	// Beats counts its renewals, so that others need not trust its clock.
	Beats int64
}

// Beat notes a renewal, and the revision that the gateway has acted on. It may commit
// in the middle of another process's Write. A delayed renewal never overwrites a later one.
func (s *Store) Beat(ctx context.Context, g Gateway, confirmed int64) error {
	if s.IsLocal() {
		return s.gateways.beat(g, confirmed)
	}
	return s.engine.writeUnordered(ctx, `INSERT INTO gateways VALUES ($1, $2, $3, $4)
		ON CONFLICT (id) DO UPDATE SET beats = $3, confirmed = $4 WHERE gateways.beats < $3`, g.ID, g.Lease.Milliseconds(), g.Beats, confirmed)
}

// GatewaysBehind lists the gateways that have not confirmed a revision.
func (s *Store) GatewaysBehind(revision int64) ([]Gateway, error) {
	// On SQLite, the table has only gateways of an earlier version that are still running.
	behind, err := collect(s.Reader, func(g *Gateway) []any { return []any{&g.ID, (*int64)(&g.Lease), &g.Beats} },
		"SELECT id, lease_ms * 1000000, beats FROM gateways WHERE confirmed < $1", revision)
	if err != nil || !s.IsLocal() {
		return behind, err
	}
	local, err := s.gateways.behind(revision)
	return append(behind, local...), err
}

// ForgetGateway removes a gateway, unless it has renewed since g was read.
func (s *Store) ForgetGateway(ctx context.Context, g Gateway) error {
	if s.IsLocal() && s.gateways.forget(g) == nil {
		return nil
	}
	return s.engine.writeUnordered(ctx, "DELETE FROM gateways WHERE id = $1 AND beats <= $2", g.ID, g.Beats)
}

// Leave is for a gateway that has stopped.
func (s *Store) Leave(ctx context.Context, g Gateway) error {
	if !s.IsLocal() {
		return s.ForgetGateway(ctx, g)
	}
	s.gateways.leave(g.ID)
	return nil
}
