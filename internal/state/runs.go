package state

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/filelock"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// runCheckEvery bounds the cost of looking for dead runs, which rises with the number of live ones.
const runCheckEvery = 2 * time.Second

// Runs ties Missions to the life of a process. Each has a file that its process keeps locked, so
// any other can tell that it has died, and never mistakes one that is frozen for that.
type Runs struct {
	db *DB

	mu sync.Mutex
	// own is nil unless this process is a run.
	own       map[string]*os.File
	checkedAt time.Time
}

func (r *Runs) path(id string) string { return filepath.Join(r.db.options.StateDir, "running", id) }

// Enable makes this process a run: the root Missions that it creates from now on end with it.
func (r *Runs) Enable() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.own = map[string]*os.File{}
}

// Enabled reports whether this process is a run.
func (r *Runs) Enabled() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.own != nil
}

// Add must come before the commit of a new Mission. It does nothing unless this process is a run.
func (r *Runs) Add(row *store.Mission) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.own == nil || row.Parent != "" || r.own[row.ID] != nil {
		return nil
	}
	file, err := filelock.Create(r.path(row.ID), nil)
	if err == nil {
		r.own[row.ID] = file
	}
	return err
}

// EndAbandoned revokes the Missions of the runs that have died. A later call makes up for a failure.
func (r *Runs) EndAbandoned(ctx context.Context) {
	if !r.isCheckDue() {
		return
	}
	entries, _ := os.ReadDir(r.path("")) // there may never have been a run
	for _, entry := range entries {
		if !filelock.Abandoned(r.path(entry.Name())) {
			continue
		}
		if err := r.end(ctx, entry.Name()); err != nil {
			r.db.Logger.Debug("cannot end the Mission of a run that has died", zap.String("mission", entry.Name()), zap.Error(err))
		}
	}
}

func (r *Runs) isCheckDue() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if time.Since(r.checkedAt) < runCheckEvery {
		return false
	}
	r.checkedAt = time.Now()
	return true
}

func (r *Runs) end(ctx context.Context, id string) error {
	if !r.hasEnded(id) {
		_, err := r.db.Transition(ctx, id, func(c *Change, row *store.Mission) error {
			return c.Stop(row, mission.Revoked, Cause{Text: "its run was killed"})
		})
		if err != nil {
			return err
		}
	}
	return os.Remove(r.path(id))
}

func (r *Runs) hasEnded(id string) bool {
	row, err := FindCurrent(r.db.Store.Reader, id)
	return errors.Is(err, store.ErrNotFound) || (err == nil && row.State.Ended())
}

// close leaves the file of a Mission that this run failed to end, so that another process does.
func (r *Runs) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, file := range r.own {
		if r.hasEnded(id) {
			_ = os.Remove(r.path(id)) // or else EndAbandoned does
		}
		filelock.Release(file)
	}
	clear(r.own)
}
