package audit

import (
	"crypto/ecdsa"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// SigningKey is a P-256 key that signs, or once signed, a log's checkpoints.
// Whatever else it signs needs a JWS typ of its own.
type SigningKey struct {
	ID     string
	Public *ecdsa.PublicKey
	// Private is nil for a retired key.
	Private *ecdsa.PrivateKey
}

type noKeysError string

func (dir noKeysError) Error() string {
	return string(dir) + " has no audit keys; they are made with the first Mission or gateway, so start one, or check keys_dir"
}

func (noKeysError) Unwrap() error { return fs.ErrNotExist }

// SigningKeys returns the current key, followed by the retired ones. It creates
// nothing: without keys, its error is [fs.ErrNotExist].
func SigningKeys(keysDir string) ([]SigningKey, error) {
	if _, err := os.Stat(filepath.Join(keysDir, keyFileName)); errors.Is(err, fs.ErrNotExist) {
		return nil, noKeysError(keysDir)
	}
	ring, err := openKeyring(keysDir, true)
	if err != nil {
		return nil, err
	}
	private, err := ring.privateKey()
	if err != nil {
		return nil, err
	}
	keys := []SigningKey{{ID: ring.set.CurrentSigning, Public: &private.PublicKey, Private: private}}
	for _, id := range slices.Sorted(maps.Keys(ring.set.Signing)) {
		if id == ring.set.CurrentSigning {
			continue
		}
		public, err := ring.publicKey(id)
		if err != nil {
			return nil, fmt.Errorf("a retired signing key in %s is damaged; restore the file from a backup", ring.path)
		}
		keys = append(keys, SigningKey{ID: id, Public: public})
	}
	return keys, nil
}
