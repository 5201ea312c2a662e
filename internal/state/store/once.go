package store

import (
	"cmp"
	"errors"
)

// Once records that a Mission was created under an idempotency key or a declared name.
type Once struct {
	// Name and Request are digests of the name, and of what was asked for.
	Name, Request string
	Mission       string
}

// ErrPruned means that a name was used, by a Mission that has been pruned.
var ErrPruned = errors.New("its Mission has been pruned")

// Once finds a creation by the digest of its name.
func (r Reader) Once(name string) (Once, error) {
	found := Once{Name: name}
	err := r.scan("SELECT request, mission FROM once WHERE name = $1", []any{name}, &found.Request, &found.Mission)
	if errors.Is(err, ErrNotFound) {
		if pruned, err := r.exists("SELECT 1 FROM pruned_keys WHERE name = $1", name); pruned || err != nil {
			return found, cmp.Or(err, ErrPruned)
		}
	}
	return found, err
}

// InsertOnce notes a creation, after its Mission.
func (tx Tx) InsertOnce(o Once) error {
	return tx.exec("INSERT INTO once VALUES ($1, $2, $3)", o.Name, o.Request, o.Mission)
}
