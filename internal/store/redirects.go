package store

import "time"

// Redirect is a Location that a family may follow.
type Redirect struct {
	Family, Digest string
	// Method and Source are of the request that began the chain, and Grant is the root Mission's for it.
	Method, Source, Grant string
	Hops                  int64
	ExpiresAt             time.Time
}

// Redirect finds one by its Location's digest. It may have expired.
func (r Reader) Redirect(family, digest string) (Redirect, error) {
	found := Redirect{Family: family, Digest: digest}
	var expiresAt int64
	err := r.scan("SELECT method, source, grant_name, hops, expires_at FROM redirects WHERE family = $1 AND digest = $2",
		[]any{family, digest}, &found.Method, &found.Source, &found.Grant, &found.Hops, &expiresAt)
	found.ExpiresAt = time.UnixMilli(expiresAt)
	return found, err
}

// SaveRedirect adds or renews one. It forgets all that have expired, and the family's
// oldest, so that the family is left with no more than most.
func (tx Tx) SaveRedirect(r Redirect, now time.Time, most int64) error {
	if err := tx.exec("DELETE FROM redirects WHERE expires_at <= $1", now.UnixMilli()); err != nil {
		return err
	}
	if err := tx.exec(`DELETE FROM redirects WHERE family = $1 AND digest NOT IN
		(SELECT digest FROM redirects WHERE family = $1 AND digest <> $2 ORDER BY expires_at DESC LIMIT $3)`, r.Family, r.Digest, most-1); err != nil {
		return err
	}
	return tx.exec("INSERT INTO redirects VALUES ($1, $2, $3, $4, $5, $6, $7)", r.Family, r.Digest, r.Method, r.Source, r.Grant, r.Hops, r.ExpiresAt.UnixMilli())
}
