package state

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"

	"github.com/egress-pep/egress-pep/internal/state/store"
)

// suppliedCipher has a key that is derived from the permit key, which every node has and the store does not.
func (db *DB) suppliedCipher() (cipher.AEAD, error) {
	key, err := db.Keys.Permit()
	if err == nil {
		key, err = hkdf.Key(sha256.New, key, nil, "egress-pep supplied secrets", 32)
	}
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Supply stores secrets for a family. Each is bound to its place, so that a row cannot be moved to another.
func (db *DB) Supply(tx store.Tx, family string, secrets map[string]string) error {
	for name, secret := range secrets {
		sealer, err := db.suppliedCipher()
		if err == nil {
			err = tx.SaveSupplied(family, name, sealer.Seal(nil, nil, []byte(secret), []byte(family+" "+name)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ErrNotSupplied means that the family has no secret of that name.
var ErrNotSupplied = errors.New("it was not supplied with this Mission")

// Supplied returns a secret that came with a family's Mission.
func (db *DB) Supplied(family, name string) (string, error) {
	sealed, err := db.Store.SuppliedSecret(family, name)
	if errors.Is(err, store.ErrNotFound) {
		return "", ErrNotSupplied
	}
	opener, keyErr := db.suppliedCipher()
	if err := cmp.Or(err, keyErr); err != nil {
		return "", err
	}
	secret, err := opener.Open(nil, nil, sealed, []byte(family+" "+name))
	return string(secret), err
}
