package agent

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/egress-pep/egress-pep/internal/base/regularfile"
)

const maxFileBytes = 64 << 20

// home holds one agent's settings and history for one project. The agent writes there
// too, so nothing here follows a link out of it, or writes into a file that exists.
type home struct{ *os.Root }

// homesDir holds every kept home. It is not in the state directory, which is hidden whole.
func homesDir() (string, error) {
	base := os.Getenv("XDG_DATA_HOME")
	if !filepath.IsAbs(base) {
		user, err := os.UserHomeDir()
		if err != nil {
			return "", errors.New("there is no home directory to keep the agent's settings in; set HOME")
		}
		base = filepath.Join(user, ".local", "share")
	}
	return filepath.Join(base, "egress-pep", "homes"), nil
}

// projectKey is a folder name that belongs to one project.
func projectKey(root string) string {
	return fmt.Sprintf("%.40s-%.8x", filepath.Base(root), sha256.Sum256([]byte(root)))
}

func openHome(dir string) (*home, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	return &home{root}, err
}

// readDocument takes a missing file for an empty one.
func (h *home) readDocument(name string) (document, error) {
	content, err := regularfile.ReadIn(h.Root, name, maxFileBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return document{}, nil
	}
	if err != nil {
		return nil, err
	}
	return decodeDocument(name, content)
}

func (h *home) writeDocument(name string, d document) error {
	content, err := encodeDocument(name, d)
	if err != nil {
		return err
	}
	return h.write(name, content)
}

func (h *home) write(name string, content []byte) error {
	return h.replace(name, func(temporary string) error { return h.WriteFile(temporary, content, 0o600) })
}

// link leaves a folder alone that the agent has filled under that name.
func (h *home) link(name, target string) error {
	_ = h.Remove(name) // it stays if it is such a folder
	if info, err := h.Lstat(name); err == nil && info.IsDir() {
		return nil
	}
	return h.replace(name, func(temporary string) error { return h.Symlink(target, temporary) })
}

func (h *home) replace(name string, create func(temporary string) error) error {
	if err := h.MkdirAll(path.Dir(name), 0o700); err != nil {
		return err
	}
	temporary := name + "." + rand.Text()
	defer func() { _ = h.Remove(temporary) }() // it is gone unless a step failed
	if err := create(temporary); err != nil {
		return err
	}
	return h.Rename(temporary, name)
}
