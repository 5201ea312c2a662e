package permits

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
)

// Database is the PostgreSQL database that a fleet shares. The zero value stands for
// SQLite in the state directory.
type Database struct {
	// URL is postgres://USER@HOST/DATABASE, and may hold a password.
	URL string
	// Password, if set, gives the password for each new connection.
	Password func() (string, error)
}

// localLog names the only log of a SQLite store.
const localLog = "local"

func (o Options) isFleet() bool    { return o.Database.URL != "" }
func (o Options) auditDir() string { return filepath.Join(o.StateDir, "audit") }

func (o Options) hasLocalStore() bool {
	info, err := os.Stat(filepath.Join(o.StateDir, store.FileName))
	return err == nil && info.Mode().IsRegular()
}

func (o Options) openStore(ctx context.Context) (*store.Store, error) {
	if o.isFleet() {
		address, err := store.ParseAddress(o.Database.URL)
		if err != nil {
			return nil, err
		}
		return store.OpenPostgres(ctx, store.Postgres{Address: address, Password: o.Database.Password, Existing: o.Existing})
	}
	if !o.hasLocalStore() {
		// A new store here would pass for the fleet's, with nothing in it to revoke.
		if name, _ := audit.Name(o.auditDir()); name != "" {
			return nil, fmt.Errorf("%s belongs to a node of a fleet, and no store is configured; name the fleet's config with --config, or choose another --state-dir", o.StateDir)
		}
		if o.Existing {
			return nil, fmt.Errorf("%s has no store; check --state-dir and EGRESS_PEP_STATE_DIR", o.StateDir)
		}
	}
	return store.Open(ctx, o.StateDir)
}

func (o Options) nameLog() (string, error) {
	if !o.isFleet() {
		return localLog, nil
	}
	if o.hasLocalStore() {
		return "", fmt.Errorf("%s has a SQLite store, and its log cannot also be a fleet's; choose another --state-dir", o.StateDir)
	}
	name, err := audit.EnsureName(o.auditDir())
	if err != nil {
		return "", fmt.Errorf("cannot use the state directory: %w", err)
	}
	return name, nil
}

// Checkpoints returns the signed head of each audit log that the store knows, by name. It
// is "" for a log that has none yet.
func (a *Authority) Checkpoints(context.Context) (map[string]string, error) {
	return a.store.Checkpoints()
}

// CheckKeys fails if a fleet has keys, and those in KeysDir are others. It makes none.
func (a *Authority) CheckKeys(context.Context) error {
	if !a.options.isFleet() {
		return nil
	}
	// The store comes first: a rotation reaches the file before it.
	permitKey, permitErr := a.store.Setting(store.PermitKey)
	auditKey, auditErr := a.store.Setting(store.AuditKey)
	if permitErr != nil {
		return permitErr
	} else if auditErr != nil {
		return auditErr
	}
	if permitKey != "" {
		if _, err := os.Stat(filepath.Join(a.options.KeysDir, "permit.pem")); errors.Is(err, fs.ErrNotExist) {
			return a.notTheFleetsKeys("permit key")
		}
		if digest, err := a.permitKeyDigest(); err != nil {
			return err
		} else if digest != permitKey {
			return a.notTheFleetsKeys("permit key")
		}
	}
	if auditKey == "" {
		return nil
	}
	keys, err := audit.SigningKeys(a.options.KeysDir)
	if errors.Is(err, fs.ErrNotExist) || (err == nil && !slices.ContainsFunc(keys, func(k audit.SigningKey) bool { return k.ID == auditKey })) {
		return a.notTheFleetsKeys("newest audit key")
	}
	return err
}

func (a *Authority) notTheFleetsKeys(which string) error {
	return fmt.Errorf("%s does not have the fleet's %s; set keys_dir to the directory that the other nodes use, or to a fresh copy of it", a.options.KeysDir, which)
}

func (a *Authority) permitKeyDigest() (string, error) {
	key, err := a.loadPermitKey()
	return evidence.DigestBytes(append([]byte("fleet permit key "), key...)), err
}

// shareKeys makes this node's keys the fleet's if it has none, and notes a rotation.
// Of several first nodes with different keys, one passes.
func (a *Authority) shareKeys(ctx context.Context) error {
	if !a.options.isFleet() {
		return nil
	}
	digest, err := a.permitKeyDigest()
	if err == nil {
		_, err = a.store.SetOnce(ctx, store.PermitKey, digest)
	}
	if err == nil {
		err = a.CheckKeys(ctx)
	}
	if err != nil {
		return err
	}
	noted, err := a.store.Setting(store.AuditKey)
	if err != nil {
		return err
	}
	keys, err := audit.SigningKeys(a.options.KeysDir)
	if err != nil || keys[0].ID == noted {
		return err
	}
	return a.store.Write(ctx, func(tx store.Tx) error {
		noted, err := tx.Setting(store.AuditKey)
		if err != nil {
			return err
		}
		// Read again, since another node may have rotated in the meantime.
		if keys, err = audit.SigningKeys(a.options.KeysDir); err != nil {
			return err
		}
		if noted != "" && !slices.ContainsFunc(keys, func(k audit.SigningKey) bool { return k.ID == noted }) {
			return a.notTheFleetsKeys("newest audit key")
		}
		return tx.Set(store.AuditKey, keys[0].ID)
	})
}

// joinFleet lists this node's log before it has a record, so that it is missed even if
// it never gets to save a checkpoint.
func (a *Authority) joinFleet(ctx context.Context) error {
	if !a.options.isFleet() {
		return nil
	}
	if err := a.shareKeys(ctx); err != nil {
		return err
	}
	return a.store.SaveCheckpoint(ctx, a.logName, 0, "")
}

// RotateAuditKeys is audit.RotateKeys. From then on, a fleet refuses a node that starts
// with an older copy of the keys.
func (a *Authority) RotateAuditKeys(ctx context.Context) (signingKeyID string, err error) {
	if _, err := a.openLog(); err != nil {
		return "", err
	}
	if signingKeyID, err = audit.RotateKeys(ctx, a.AuditOptions()); err != nil {
		return "", err
	}
	return signingKeyID, a.shareKeys(ctx)
}
