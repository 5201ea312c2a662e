// Package keyfile keeps key material in files that only their owner can read,
// and that several processes may race to create.
package keyfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const maxBytes = 1 << 20

// Load reads a key file. It refuses one that is empty or open to other users.
func Load(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Mode().Perm()&0o077 != 0 {
		return nil, fmt.Errorf("key file %s is open to other users; run chmod 600 on it", path)
	}
	if info.Size() == 0 || info.Size() > maxBytes {
		return nil, fmt.Errorf("key file %s is empty or larger than 1 MiB; restore it from a backup", path)
	}
	return io.ReadAll(file)
}

// LoadOrCreate reads a key file, making it first if need be. When processes
// race, one wins and all return its content.
func LoadOrCreate(path string, generate func() ([]byte, error)) ([]byte, error) {
	content, err := Load(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return content, err
	}
	if content, err = generate(); err != nil {
		return nil, err
	}
	// Unlike a rename, a link never replaces the winner's file.
	if err := publish(path, content, os.Link); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return Load(path)
}

// Replace swaps in new content: a crash leaves the old file or the new one.
func Replace(path string, content []byte) error {
	return publish(path, content, os.Rename)
}

// ReplacePublic is Replace for certificates, which a sandbox's user must be able to read.
func ReplacePublic(path string, content []byte) error {
	return publish(path, content, func(from, to string) error {
		return errors.Join(os.Chmod(from, 0o644), os.Rename(from, to))
	})
}

func publish(path string, content []byte, place func(from, to string) error) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".new-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := place(draft.Name(), path); err != nil {
		return err
	}
	return SyncDir(dir)
}

// SyncDir makes the names in a directory survive a power cut.
func SyncDir(dir string) error {
	handle, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(handle.Sync(), handle.Close())
}
