package state

import (
	"context"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/internal/state/store"
)

const (
	// The label carries the key file's format version.
	permitKeyLabel = "EGRESS-PEP PERMIT KEY V1"
	permitKeyBytes = 32
)

// Keys are the keys of a state directory. All nodes of a fleet must have the same.
type Keys struct {
	dir     string
	store   *store.Store
	isFleet bool
}

// Permit returns the key for presented permits and derived tokens, and makes it on first use.
func (k Keys) Permit() ([]byte, error) {
	path := filepath.Join(k.dir, "permit.pem")
	content, err := keyfile.LoadOrCreate(path, func() ([]byte, error) {
		key := make([]byte, permitKeyBytes)
		_, err := rand.Read(key)
		return pem.EncodeToMemory(&pem.Block{Type: permitKeyLabel, Bytes: key}), err
	})
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(content)
	if block == nil || block.Type != permitKeyLabel || len(block.Bytes) != permitKeyBytes {
		return nil, fmt.Errorf("%s is not a permit key; delete it, and a new one is made", path)
	}
	return block.Bytes, nil
}

// Check fails if a fleet has keys, and these are others. It makes none.
func (k Keys) Check() error {
	if !k.isFleet {
		return nil
	}
	// The store comes first: a rotation reaches the file before it.
	permitKey, permitErr := k.store.Setting(store.PermitKey)
	auditKey, auditErr := k.store.Setting(store.AuditKey)
	if permitErr != nil {
		return permitErr
	} else if auditErr != nil {
		return auditErr
	}
	if permitKey != "" {
		if _, err := os.Stat(filepath.Join(k.dir, "permit.pem")); errors.Is(err, fs.ErrNotExist) {
			return k.notTheFleetsKeys("permit key")
		}
		if digest, err := k.permitKeyDigest(); err != nil {
			return err
		} else if digest != permitKey {
			return k.notTheFleetsKeys("permit key")
		}
	}
	if auditKey == "" {
		return nil
	}
	keys, err := audit.SigningKeys(k.dir)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && !slices.ContainsFunc(keys, func(key audit.SigningKey) bool { return key.ID == auditKey })) {
		return k.notTheFleetsKeys("newest audit key")
	}
	return err
}

func (k Keys) notTheFleetsKeys(which string) error {
	return fmt.Errorf("%s does not have the fleet's %s; set keys_dir to the directory that the other nodes use, or to a fresh copy of it", k.dir, which)
}

func (k Keys) permitKeyDigest() (string, error) {
	key, err := k.Permit()
	return digest.Of(append([]byte("fleet permit key "), key...)), err
}

// Share makes this node's keys the fleet's if it has none, and notes a rotation.
// Of several first nodes with different keys, one passes.
func (k Keys) Share(ctx context.Context) error {
	if !k.isFleet {
		return nil
	}
	digest, err := k.permitKeyDigest()
	if err == nil {
		_, err = k.store.SetOnce(ctx, store.PermitKey, digest)
	}
	if err == nil {
		err = k.Check()
	}
	if err != nil {
		return err
	}
	noted, err := k.store.Setting(store.AuditKey)
	if err != nil {
		return err
	}
	keys, err := audit.SigningKeys(k.dir)
	if err != nil || keys[0].ID == noted {
		return err
	}
	return k.store.Write(ctx, func(tx store.Tx) error {
		noted, err := tx.Setting(store.AuditKey)
		if err != nil {
			return err
		}
		// Read again, since another node may have rotated in the meantime.
		if keys, err = audit.SigningKeys(k.dir); err != nil {
			return err
		}
		if noted != "" && !slices.ContainsFunc(keys, func(key audit.SigningKey) bool { return key.ID == noted }) {
			return k.notTheFleetsKeys("newest audit key")
		}
		return tx.Set(store.AuditKey, keys[0].ID)
	})
}
