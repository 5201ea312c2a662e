// Package kept holds what a project's confined runs keep from one to the next: a home directory,
// what they wrote to caches, and the copy of the workspace. Each set of these is a Slot, which
// one run at a time may use. Slots are in the state directory, so no sandbox sees another's.
package kept

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/view"
)

const infoName = "slot.json"

// ErrInUse is for a slot that another process has.
var ErrInUse = errors.New("a run or another command is using it; wait for that to end")

// Slot is one set of kept directories.
type Slot struct {
	Info
	Dir  string
	lock *os.File
}

// Info is what is known of a slot's last use.
type Info struct {
	ID      string    `json:"id"`
	Project string    `json:"project"`
	Mission string    `json:"mission,omitempty"`
	UsedAt  time.Time `json:"used_at"`
	// Tainted and PrivateData are what the slot's files pass on to the next Mission.
	Tainted     bool `json:"tainted"`
	PrivateData bool `json:"private_data"`
}

func slotsDir(stateDir string) string { return filepath.Join(stateDir, "workspaces") }

// All returns the slots of every project, the last used first.
func All(stateDir string) (slots []*Slot) {
	entries, _ := os.ReadDir(slotsDir(stateDir)) // there may never have been one
	for _, entry := range entries {
		if s := (&Slot{Dir: filepath.Join(slotsDir(stateDir), entry.Name())}); s.load() == nil {
			slots = append(slots, s)
		}
	}
	slices.SortFunc(slots, func(a, b *Slot) int { return b.UsedAt.Compare(a.UsedAt) })
	return slots
}

// Find takes the start of a slot's id, or of the id of the Mission that last used it.
func Find(stateDir, id string) (*Slot, error) {
	found := slices.DeleteFunc(All(stateDir), func(s *Slot) bool { return !strings.HasPrefix(s.ID, id) && !strings.HasPrefix(s.Mission, id) })
	if len(found) != 1 {
		return nil, fmt.Errorf("%s match %s; `egress-pep changes list --all` has their ids", safetext.Count(int64(len(found)), "kept workspace"), safetext.Quote(id))
	}
	return found[0], nil
}

// Acquire locks the project's last used slot that is free. If there is none, or with fresh, it makes one.
func Acquire(stateDir, project string, fresh bool) (*Slot, error) {
	for _, s := range All(stateDir) {
		if !fresh && s.Project == project && s.Lock() == nil {
			return s, nil
		}
	}
	id := "chg_" + strings.ToLower(rand.Text()[:10])
	s := &Slot{Info: Info{ID: id, Project: project}, Dir: filepath.Join(slotsDir(stateDir), id)}
	var err error
	if s.lock, err = filelock.Create(filepath.Join(s.Dir, "lock"), nil); err != nil {
		return nil, err
	}
	return s, s.Save()
}

// Lock does not wait. It reads Info again, which the last holder may have changed.
func (s *Slot) Lock() error {
	file, err := os.Open(filepath.Join(s.Dir, "lock"))
	if err != nil {
		return err
	}
	if err = filelock.Try(file, filelock.Exclusive); errors.Is(err, filelock.ErrBusy) {
		err = ErrInUse
	}
	if err = cmp.Or(err, s.load()); err != nil {
		filelock.Release(file)
		return err
	}
	s.lock = file
	return nil
}

// Unlock undoes Lock or Acquire.
func (s *Slot) Unlock() { filelock.Release(s.lock) }

func (s *Slot) load() error {
	content, err := os.ReadFile(filepath.Join(s.Dir, infoName))
	if err != nil {
		return err
	}
	return json.Unmarshal(content, &s.Info)
}

// Save stores Info, with this moment as the last use.
func (s *Slot) Save() error {
	s.UsedAt = time.Now()
	content, err := json.Marshal(s.Info)
	if err != nil {
		return err
	}
	return keyfile.Replace(filepath.Join(s.Dir, infoName), content)
}

// Delete removes a slot that is locked.
func (s *Slot) Delete() error {
	// Without its Info, what is left after a failure is never used again.
	return errors.Join(os.Remove(filepath.Join(s.Dir, infoName)), RemoveAll(s.Dir))
}

// Folder returns a directory of the slot's, which it makes if need be.
func (s *Slot) Folder(name string) (string, error) {
	path := filepath.Join(s.Dir, name)
	if err := os.MkdirAll(path, 0o700); err != nil {
		return "", err
	}
	// The command may have taken the permissions from a folder that was its own.
	return path, os.Chmod(path, 0o700)
}

func changesName(path string) string { return fmt.Sprintf("layers/%.8x", sha256.Sum256([]byte(path))) }

// Overlay returns a layer that shows the host's directory, and keeps what is written there in the slot.
func (s *Slot) Overlay(path string, kind view.Kind) (view.Layer, error) {
	layer := view.Layer{Path: path, Source: path, Kind: kind, Changes: filepath.Join(s.Dir, changesName(path))}
	// The kernel does not take a working folder twice that was mounted as volatile.
	work := filepath.Join(layer.Changes, view.WorkName)
	return layer, errors.Join(RemoveAll(work), os.MkdirAll(work, 0o700), os.MkdirAll(s.WrittenOver(path), 0o755))
}

// WrittenOver returns the folder that has what was written over the host's directory.
func (s *Slot) WrittenOver(path string) string {
	return filepath.Join(s.Dir, changesName(path), view.UpperName)
}

// ForgetOverlay drops what was written over the host's directory.
func (s *Slot) ForgetOverlay(path string) error {
	return RemoveAll(filepath.Join(s.Dir, changesName(path)))
}

// RemoveAll also removes folders that have no permissions, as Go's module cache and an overlay leave.
func RemoveAll(path string) error {
	if os.RemoveAll(path) == nil {
		return nil
	}
	_ = filepath.WalkDir(path, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // the removal reports a failure
		}
		return nil
	})
	return os.RemoveAll(path)
}
