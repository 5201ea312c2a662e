package store

import "time"

// Redirect is a Location that a family may follow.
type Redirect struct {
	Family, Digest string
	// Method and Source are of the request that began the chain, and Grant is the root Mission's for it.
	Method, Source, Grant string
	// Hops is zero for a request that a Git LFS batch answer named.
	Hops      int64
	ExpiresAt time.Time
	// Sealed is the Location as the service spelled it, encrypted.
	Sealed string
}

// Redirect finds one by its Location's digest. It may have expired.
func (r Reader) Redirect(family, digest string) (Redirect, error) {
	found := Redirect{Family: family, Digest: digest}
	var expiresAt int64
	err := r.scan("SELECT method, source, grant_name, hops, expires_at, sealed FROM redirects WHERE family = $1 AND digest = $2",
		[]any{family, digest}, &found.Method, &found.Source, &found.Grant, &found.Hops, &expiresAt, &found.Sealed)
	found.ExpiresAt = time.UnixMilli(expiresAt)
	return found, err
}

// SaveRedirect adds or renews one. It forgets all that have expired, and the family's
// oldest, so that the family is left with no more than most. LFS requests are counted
// apart, since they last longer and would push out every redirect.
func (tx Tx) SaveRedirect(r Redirect, now time.Time, most int64) error {
	if err := tx.exec("DELETE FROM redirects WHERE expires_at <= $1", now.UnixMilli()); err != nil {
		return err
	}
	if err := tx.exec(`DELETE FROM redirects WHERE family = $1 AND (hops = 0) = $4 AND digest NOT IN
		(SELECT digest FROM redirects WHERE family = $1 AND (hops = 0) = $4 AND digest <> $2 ORDER BY expires_at DESC LIMIT $3)`,
		r.Family, r.Digest, most-1, r.Hops == 0); err != nil {
		return err
	}
	return tx.exec("INSERT INTO redirects VALUES ($1, $2, $3, $4, $5, $6, $7, $8)", r.Family, r.Digest, r.Method, r.Source, r.Grant, r.Hops, r.ExpiresAt.UnixMilli(), r.Sealed)
}
