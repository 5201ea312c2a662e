package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/egress-pep/egress-pep/internal/proxy/admission"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
	"github.com/egress-pep/egress-pep/internal/run/files/workcopy"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// slotLifetime is how long a slot is kept after its last use, unless it is its project's latest or has changes.
const slotLifetime = 30 * 24 * time.Hour

// admit checks the proposal and opens its workspace, which the caller closes. The Mission holds
// private data if the kept files do.
func (r *Runner) admit(proposal permits.Proposal) (admission.Checked, *workspace, error) {
	file, err := r.check(proposal)
	switch {
	case err != nil:
	case r.Image == "" && r.Engine != "":
		err = errors.New("--engine is for a container; add --image IMAGE")
	case r.Image != "" && mission.Workspace(r.Workspace) == mission.SharedFiles:
		err = errors.New("a container cannot share all files; use --workspace live, and --read or --write for other paths")
	case r.Image != "" && file.Spec.FilesUnderRun().Workspace == mission.SharedFiles:
		r.Workspace = string(mission.LiveWorkspace)
		file, err = r.check(proposal)
	}
	if err != nil {
		return file, nil, err
	}
	w, err := r.openWorkspace(file.Spec.FilesUnderRun())
	if err != nil {
		return file, nil, err
	}
	if w.slot != nil && w.slot.PrivateData && !file.Manifest.Legs.Has(mission.PrivateData) {
		r.Setup.Notef("the files that are kept for this project hold private data, so the Mission gets the tool fs.read; --fresh starts without them")
		r.addsPrivateData = true
		if file, err = r.check(proposal); err != nil {
			w.close()
		}
	}
	return file, w, err
}

// inherit passes the kept files' taint on to the Mission. Until bequeath, they count as
// tainted and private, so that a crash launders nothing.
func (w *workspace) inherit(ctx context.Context, authority *permits.Authority, missionID string) error {
	if w.slot == nil {
		return nil
	}
	if w.slot.Tainted {
		if _, err := authority.Taint(ctx, missionID, fmt.Sprintf("the files that were kept from %s; --fresh starts without them", w.slot.Mission)); err != nil {
			return err
		}
	}
	w.slot.Mission, w.slot.Tainted, w.slot.PrivateData, w.inherited = missionID, true, true, true
	return w.slot.Save()
}

// bequeath takes the Mission as it ended, or the zero value if that is not known.
func (w *workspace) bequeath(ended mission.Record) error {
	if !w.inherited || ended.ID == "" {
		return nil
	}
	w.slot.Tainted, w.slot.PrivateData = ended.Tainted, ended.Legs.Has(mission.PrivateData)
	return w.slot.Save()
}

// pruneSlots only frees room, so it reports no failure.
func pruneSlots(ctx context.Context, stateDir string) {
	hasLater := map[string]bool{}
	for _, slot := range kept.All(stateDir) {
		_, err := os.Stat(slot.Project)
		if (hasLater[slot.Project] || errors.Is(err, os.ErrNotExist)) && time.Since(slot.UsedAt) > slotLifetime && slot.Lock() == nil {
			_ = workcopy.Review(ctx, slot, func(_ *workcopy.Copy, changes *workcopy.Changes) error {
				if !changes.Empty() {
					return nil
				}
				return slot.Delete()
			})
			slot.Unlock()
		}
		hasLater[slot.Project] = true
	}
}
