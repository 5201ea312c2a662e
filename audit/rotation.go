package audit

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
	"github.com/egress-pep/egress-pep/internal/base/keyfile"
)

// RotateKeys replaces the MAC key and the signing key, records that in the log,
// and returns the new signing key's id. Every process that shares the keys uses
// the new ones from its next record. What the old keys wrote still verifies, but
// the old private signing key is deleted.
func RotateKeys(ctx context.Context, o Options) (signingKeyID string, err error) {
	l, err := Open(o)
	if err != nil {
		return "", err
	}
	signingKeyID, err = l.writer.chain.rotateKeys(ctx)
	return signingKeyID, cmp.Or(err, l.Close())
}

// rotateKeys holds the log's lock from before the new keys exist until the log
// records them, so that each of several rotations gets its own record.
func (c *chain) rotateKeys(ctx context.Context) (signingKeyID string, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	err = c.locked(func() error {
		at, err := c.findTip(mark{})
		if err != nil {
			return err
		}
		at.keyID = cmp.Or(at.keyID, c.keys.set.CurrentMAC)
		// After a takeover, only the record is left to do.
		if signingKeyID == "" {
			if err := c.keys.rotate(ctx, c.tuning.lockWait); err != nil {
				return fmt.Errorf("rotate the audit keys: %w", err)
			}
			signingKeyID = c.keys.set.CurrentSigning
		}
		if _, err := c.writeOwn(at); err != nil {
			return fmt.Errorf("the audit keys are rotated, but the log did not take the record: %w; mend the cause, and the next writer records it", err)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return signingKeyID, nil
}

// rotate locks the keys' own directory, since other logs may share it.
func (k *keyring) rotate(ctx context.Context, wait time.Duration) error {
	dir, err := os.Open(filepath.Dir(k.path))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, wait, fmt.Errorf("another rotation has kept %s locked for %s; continue or end it", dir.Name(), wait))
	defer cancel()
	unlock, err := filelock.WaitNested(ctx, dir, filelock.Exclusive)
	if err != nil {
		return err
	}
	defer unlock()
	if err := k.reload(); err != nil {
		return err
	}
	content, err := k.set.successor()
	if err != nil {
		return err
	}
	if len(content) > maxKeyFileBytes {
		return fmt.Errorf("%s has no room for more keys; archive it with its log, and use a new state directory", k.path)
	}
	return k.adopt(content, keyfile.Replace(k.path, content))
}

func rotationBody(now time.Time, retiredMAC string, keys keySet) body {
	return newBody(now, typeRotation, "", fmt.Appendf(nil, `"retired_kid":%s,"signing_key":%s`, quote(retiredMAC), quote(keys.CurrentSigning)))
}
