package store

// AdminToken is a row of admin_tokens.
type AdminToken struct {
	ID, Name, Role, Digest, CreatedBy string
	// The times are Unix milliseconds, and 0 for never.
	CreatedAt, ExpiresAt, RevokedAt int64
	// Templates has names, with commas between.
	Templates      string
	NoSelfApproval bool
}

const adminTokenColumns = "id, name, role, digest, created_by, created_at, expires_at, revoked_at, templates, no_self_approval"

func (r Reader) adminTokens(where string, args ...any) ([]AdminToken, error) {
	return collect(r, func(t *AdminToken) []any {
		return []any{&t.ID, &t.Name, &t.Role, &t.Digest, &t.CreatedBy, &t.CreatedAt, &t.ExpiresAt, &t.RevokedAt, &t.Templates, &t.NoSelfApproval}
	}, "SELECT "+adminTokenColumns+" FROM admin_tokens "+where+" ORDER BY created_at, id", args...)
}

// AdminTokens lists every admin token, oldest first.
func (r Reader) AdminTokens() ([]AdminToken, error) { return r.adminTokens("") }

// AdminTokensNamed lists the tokens that have had a name, oldest first.
func (r Reader) AdminTokensNamed(name string) ([]AdminToken, error) {
	return r.adminTokens("WHERE name = $1", name)
}

// AdminTokenByDigest finds a token, unless a Mission was given the same one, in which
// case an agent knows it.
func (r Reader) AdminTokenByDigest(digest string) (AdminToken, error) {
	return first(r.adminTokens("WHERE digest = $1 AND NOT EXISTS (SELECT 1 FROM missions WHERE token_digest = $1)", digest))
}

// InsertAdminToken adds a token.
func (tx Tx) InsertAdminToken(t AdminToken) error {
	return tx.exec("INSERT INTO admin_tokens ("+adminTokenColumns+") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
		t.ID, t.Name, t.Role, t.Digest, t.CreatedBy, t.CreatedAt, t.ExpiresAt, t.RevokedAt, t.Templates, t.NoSelfApproval)
}

// RevokeAdminToken saves a token's RevokedAt.
func (tx Tx) RevokeAdminToken(t AdminToken) error {
	return tx.exec("UPDATE admin_tokens SET revoked_at = $1 WHERE id = $2", t.RevokedAt, t.ID)
}
