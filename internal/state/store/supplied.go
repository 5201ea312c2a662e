package store

// SuppliedSecret returns one that is still encrypted.
func (r Reader) SuppliedSecret(family, name string) (sealed []byte, err error) {
	err = r.scan("SELECT sealed FROM supplied_secrets WHERE family = $1 AND name = $2", []any{family, name}, &sealed)
	return sealed, err
}

// SaveSupplied replaces any of that name.
func (tx Tx) SaveSupplied(family, name string, sealed []byte) error {
	return tx.exec("INSERT INTO supplied_secrets VALUES ($1, $2, $3) ON CONFLICT (family, name) DO UPDATE SET sealed = $3", family, name, sealed)
}

// DeleteSupplied reports whether the family had any.
func (tx Tx) DeleteSupplied(family string) (had bool, err error) {
	if had, err = tx.exists("SELECT 1 FROM supplied_secrets WHERE family = $1", family); had {
		err = tx.exec("DELETE FROM supplied_secrets WHERE family = $1", family)
	}
	return had, err
}
