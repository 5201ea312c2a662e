package custody

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
	"github.com/egress-pep/egress-pep/internal/base/keyfile"
)

// refreshTokens follows a refresh token through its rotations. A server may revoke
// the whole grant when it sees an old one again, so every process takes the newest
// from one file, under a lock.
type refreshTokens struct {
	*entry
	// seed is the token that the config gives. It is never written to.
	seed *secretSource
	// unsaved is a rotation that could not be written.
	unsaved atomic.Pointer[savedRefreshToken]
}

type savedRefreshToken struct {
	Version      int    `json:"v"`
	RefreshToken string `json:"refresh_token"`
	// path is named after the seed, so a new seed starts afresh.
	path string
}

func newRefreshTokens(e *entry) *refreshTokens {
	return &refreshTokens{entry: e, seed: e.source("refresh token seed", e.RefreshToken)}
}

// keyFilePath returns a path in the keys directory, named by a digest of the subject.
func (e *entry) keyFilePath(dir, extension string, subject ...string) string {
	digest := sha256.Sum256(fmt.Appendf(nil, "%q", subject))
	return filepath.Join(e.vault.options.KeysDir, dir, hex.EncodeToString(digest[:16])+extension)
}

// exchange passes the newest token to use, and saves the one that it returns.
func (r *refreshTokens) exchange(ctx context.Context, use func(current string) (next string, err error)) error {
	seed, err := r.seed.read(ctx)
	if err != nil {
		return err
	}
	path := r.keyFilePath("refresh-tokens", ".json", seed)
	unlock, err := lockFile(ctx, path+".lock")
	if err != nil {
		return fmt.Errorf("cannot lock the saved refresh token: %w", err)
	}
	defer unlock()

	current, err := r.load(path, seed)
	if err != nil {
		return err
	}
	// A rotated token cannot be fetched twice, so check first that the file can be written.
	if err := r.save(current); err != nil {
		return fmt.Errorf("cannot save a refresh token, so none is spent: %w", err)
	}
	next, err := use(current.RefreshToken)
	if err != nil || next == current.RefreshToken {
		return err
	}
	rotated := &savedRefreshToken{Version: 1, RefreshToken: next, path: path}
	if err := r.save(rotated); err != nil {
		r.unsaved.Store(rotated)
		r.warn("cannot save a rotated refresh token; it is lost if this process ends before the next renewal", err)
	}
	return nil
}

func (r *refreshTokens) load(path, seed string) (*savedRefreshToken, error) {
	if unsaved := r.unsaved.Load(); unsaved != nil && unsaved.path == path {
		return unsaved, nil
	}
	saved := &savedRefreshToken{path: path}
	content, err := keyfile.Load(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		saved.Version, saved.RefreshToken = 1, seed
	case err != nil:
		return nil, err
	case json.Unmarshal(content, saved) != nil || saved.Version != 1 || saved.RefreshToken == "":
		return nil, fmt.Errorf("%s is damaged or from a later version; give the credential a new refresh token", path)
	}
	return saved, nil
}

func (r *refreshTokens) save(token *savedRefreshToken) error {
	r.known.learn("refresh token", token.RefreshToken)
	content, err := json.Marshal(token)
	if err == nil {
		err = keyfile.Replace(token.path, content)
	}
	if err == nil {
		r.unsaved.Store(nil)
	}
	return err
}

func lockFile(ctx context.Context, path string) (unlock func(), err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	return filelock.Wait(ctx, file, filelock.Exclusive)
}
