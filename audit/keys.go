package audit

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
)

const (
	keyFileName = "audit-keys.json"
	macKeyBytes = 32
	keyRemedy   = "point keys_dir at the keys that wrote this log, restore them from a backup, or begin a new log in a new state directory"
)

var errUnknownKey = errors.New("unknown key")

// keySet is the key file. Rotation adds a key and names it current, in one
// atomic replacement of the file; the old keys stay, to verify with.
type keySet struct {
	Version        int                   `json:"v"`
	CurrentMAC     string                `json:"current_mac"`
	CurrentSigning string                `json:"current_signing"`
	MAC            map[string][]byte     `json:"mac"`
	Signing        map[string]signingKey `json:"signing"`
}

// signingKey is a P-256 key in SEC 1 form. A retired one needs no private part.
type signingKey struct {
	Public  []byte `json:"public"`
	Private []byte `json:"private,omitempty"`
}

// keyring is the key file as last read. It is not safe for concurrent use.
type keyring struct {
	path string
	set  keySet
	macs map[string]hash.Hash
	read fs.FileInfo // the file as refresh last read it
}

// openKeyring makes keys only for a log that has no history: new keys would
// hide that the real ones are missing.
func openKeyring(dir string, hasHistory bool) (*keyring, error) {
	k := &keyring{path: filepath.Join(dir, keyFileName)}
	if hasHistory {
		return k, k.reload()
	}
	return k, k.adopt(keyfile.LoadOrCreate(k.path, generateKeys))
}

func (k *keyring) reload() error { return k.adopt(keyfile.Load(k.path)) }

// refresh picks up a rotation, and costs one stat if there was none. The loaded keys
// stay in use if the file cannot be read. Each rotation makes the file longer, so a
// reused inode and a coarse clock cannot hide one.
func (k *keyring) refresh() {
	info, err := os.Stat(k.path)
	if err != nil || (os.SameFile(info, k.read) && info.Size() == k.read.Size() && info.ModTime().Equal(k.read.ModTime())) {
		return
	}
	if k.reload() == nil {
		k.read = info
	}
}

func (k *keyring) adopt(content []byte, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("audit key file %s is missing; %s", k.path, keyRemedy)
	}
	if err != nil {
		return fmt.Errorf("load the audit keys: %w", err)
	}
	// The decoder's error is left out because it may quote key material.
	var set keySet
	if json.Unmarshal(content, &set) != nil || !set.valid() {
		return fmt.Errorf("audit key file %s is damaged or not in format version 1; restore it from a backup, or upgrade egress-pep", k.path)
	}
	k.set, k.macs = set, make(map[string]hash.Hash, len(set.MAC))
	for id, secret := range set.MAC {
		k.macs[id] = hmac.New(sha256.New, secret)
	}
	return nil
}

func (s keySet) valid() bool {
	for id, secret := range s.MAC {
		if !isHex(id, keyIDChars) || len(secret) != macKeyBytes {
			return false
		}
	}
	return s.Version == 1 && s.MAC[s.CurrentMAC] != nil && s.Signing[s.CurrentSigning].Public != nil
}

func generateKeys() ([]byte, error) { return keySet{}.successor() }

// successor returns a key file with new current keys. The signing keys of s lose their
// private parts. Its MAC keys are kept, because verifying needs them.
func (s keySet) successor() ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	private, privateErr := key.Bytes()
	public, publicErr := key.PublicKey.Bytes()
	if err := errors.Join(privateErr, publicErr); err != nil {
		return nil, err
	}
	macID, signingID := newKeyID(), newKeyID()
	next := keySet{
		Version:        1,
		CurrentMAC:     macID,
		CurrentSigning: signingID,
		MAC:            map[string][]byte{macID: randomBytes(macKeyBytes)},
		Signing:        map[string]signingKey{signingID: {Public: public, Private: private}},
	}
	maps.Copy(next.MAC, s.MAC)
	for id, retired := range s.Signing {
		next.Signing[id] = signingKey{Public: retired.Public}
	}
	return json.MarshalIndent(next, "", "  ")
}

func newKeyID() string { return hex.EncodeToString(randomBytes(keyIDChars / 2)) }

func randomBytes(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // documented never to fail
	return b
}

// authenticate parses a line and checks its MAC against the loaded keys.
func (k *keyring) authenticate(line []byte) (record, error) {
	r, err := parseLine(line)
	if err != nil {
		return record{}, err
	}
	key, known := k.macs[r.keyID]
	if !known {
		return record{}, fmt.Errorf("the record names the %w %s: it was edited, or %s is not this log's key file", errUnknownKey, r.keyID, k.path)
	}
	if !r.matches(key) {
		return record{}, errEdited
	}
	return r, nil
}

func (k *keyring) privateKey() (*ecdsa.PrivateKey, error) {
	key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), k.set.Signing[k.set.CurrentSigning].Private)
	if err != nil {
		return nil, fmt.Errorf("the signing key in %s is damaged; restore the file from a backup", k.path)
	}
	return key, nil
}

func (k *keyring) publicKey(id string) (*ecdsa.PublicKey, error) {
	key, known := k.set.Signing[id]
	if !known {
		return nil, errUnknownKey
	}
	return ecdsa.ParseUncompressedPublicKey(elliptic.P256(), key.Public)
}
