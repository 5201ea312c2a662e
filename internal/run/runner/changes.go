package runner

import (
	"context"
	"errors"
	"fmt"

	"github.com/egress-pep/egress-pep/internal/run/agent"
	"github.com/egress-pep/egress-pep/internal/run/files/kept"
	"github.com/egress-pep/egress-pep/internal/run/files/workcopy"
)

// Pending is what a copy holds that the host does not.
type Pending struct {
	kept.Info
	// Dir is where the host has the copy's files.
	Dir string `json:"dir"`
	*workcopy.Changes
}

// PendingIn returns nil if the slot has no changes.
func PendingIn(ctx context.Context, slot *kept.Slot) (pending *Pending, err error) {
	err = workcopy.Review(ctx, slot, func(c *workcopy.Copy, changes *workcopy.Changes) error {
		if !changes.Empty() {
			pending = &Pending{slot.Info, c.Dir(), changes}
		}
		return nil
	})
	return pending, err
}

// Applied is the outcome of Apply.
type Applied struct {
	ID      string            `json:"id"`
	Applied *workcopy.Changes `json:"applied"`
	Kept    *workcopy.Changes `json:"kept"`
}

// Apply brings a copy's changes over. slot has the Info that it had when they were shown.
func Apply(ctx context.Context, stateDir string, slot *kept.Slot, choice workcopy.Choice) (result Applied, err error) {
	shown := slot.Mission
	if err := slot.Lock(); err != nil {
		return result, fmt.Errorf("cannot apply %s: %w", slot.ID, err)
	}
	defer slot.Unlock()
	if result.ID = slot.ID; slot.Mission != shown {
		return result, fmt.Errorf("another run has used %s meanwhile; look at `egress-pep changes list` again", slot.ID)
	}
	err = workcopy.Review(ctx, slot, func(c *workcopy.Copy, changes *workcopy.Changes) (err error) {
		if result.Applied, result.Kept, err = changes.Split(choice); err != nil {
			return err
		}
		// What this adds to a lockfile is an agent's choice, for later drafts to ask about.
		endWatch, err := agent.OpenRuns(stateDir, slot.Project).Watch(ctx)
		if err != nil {
			return err
		}
		return errors.Join(c.Apply(ctx, result.Applied, result.Kept), endWatch())
	})
	return result, err
}
