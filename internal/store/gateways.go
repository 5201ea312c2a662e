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

// Announce numbers a change, so that gateways notice it.
func (tx Tx) Announce() (revision int64, err error) {
	err = tx.scan("UPDATE revision SET n = n + 1 RETURNING n", nil, &revision)
	return revision, err
}

// Gateway is a process that may hold a lease.
type Gateway struct {
	ID    string
	Lease time.Duration
	// Beats counts its renewals, so that others need not trust its clock.
	Beats int64
}

// Beat notes a renewal, and the revision that the gateway has acted on.
func (s *Store) Beat(ctx context.Context, g Gateway, confirmed int64) error {
	return s.writeVolatile(ctx, func(tx Tx) error {
		return tx.exec(`INSERT INTO gateways VALUES ($1, $2, $3, $4)
			ON CONFLICT (id) DO UPDATE SET beats = $3, confirmed = $4`, g.ID, g.Lease.Milliseconds(), g.Beats, confirmed)
	})
}

// GatewaysBehind lists the gateways that have not confirmed a revision.
func (r Reader) GatewaysBehind(revision int64) ([]Gateway, error) {
	return collect(r, func(g *Gateway) []any { return []any{&g.ID, &g.Lease, &g.Beats} },
		"SELECT id, lease_ms * 1000000, beats FROM gateways WHERE confirmed < $1", revision)
}

// ForgetGateway removes a gateway, unless it has renewed since g was read.
func (s *Store) ForgetGateway(ctx context.Context, g Gateway) error {
	return s.writeVolatile(ctx, func(tx Tx) error {
		return tx.exec("DELETE FROM gateways WHERE id = $1 AND beats <= $2", g.ID, g.Beats)
	})
}
