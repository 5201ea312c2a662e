package store

import "github.com/egress-pep/egress-pep/mission"

// Family is what a root Mission shares with its descendants and successors.
// All of it only ever grows.
type Family struct {
	ID    string
	Tools []string
	Legs  mission.Legs
	// TaintedBy is empty until untrusted content has come in.
	TaintedBy string
}

func (r Reader) families(where string, args ...any) ([]Family, error) {
	return collect(r, func(f *Family) []any {
		return []any{&f.ID, jsonColumn(&f.Tools), jsonColumn(&f.Legs), &f.TaintedBy}
	}, "SELECT id, tools, legs, tainted_by FROM families "+where, args...)
}

// Family finds a family by its id.
func (r Reader) Family(id string) (Family, error) { return first(r.families("WHERE id = $1", id)) }

// FamiliesSince lists the families that changed after a revision.
func (r Reader) FamiliesSince(revision int64) ([]Family, error) {
	return r.families("WHERE revision > $1", revision)
}

// SaveFamily adds or updates a family.
func (tx Tx) SaveFamily(f Family) error {
	revision, err := tx.Announce()
	if err != nil {
		return err
	}
	return tx.exec(`INSERT INTO families VALUES ($1, $2, $3, $4, $5)
		ON CONFLICT (id) DO UPDATE SET revision = $2, tools = $3, legs = $4, tainted_by = $5`,
		f.ID, revision, jsonColumn(&f.Tools), jsonColumn(&f.Legs), f.TaintedBy)
}

// Vouch notes the digest of a value or host that a person has named or approved.
func (tx Tx) Vouch(family, digest string) error {
	return tx.exec("INSERT INTO vouched VALUES ($1, $2) ON CONFLICT DO NOTHING", family, digest)
}

// Unvouch undoes Vouch.
func (tx Tx) Unvouch(family, digest string) error {
	return tx.exec("DELETE FROM vouched WHERE family = $1 AND digest = $2", family, digest)
}

// Vouched reports whether Vouch was called with the digest.
func (r Reader) Vouched(family, digest string) (bool, error) {
	return r.exists("SELECT 1 FROM vouched WHERE family = $1 AND digest = $2", family, digest)
}
