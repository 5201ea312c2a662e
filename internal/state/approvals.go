package state

import (
	"fmt"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// MoveApproval changes an approval's state. Approving a read that names its host vouches for
// that host, and taking the approval back undoes that.
func (c *Change) MoveApproval(row *store.Approval, to, actor string) error {
	takenBack := row.State == store.ApprovalApproved && to == store.ApprovalDenied
	if row.State = to; actor != "" {
		row.DecidedBy = actor
	}
	row.Outcome.At = c.Now
	// No approver wrote rules for these, so they may be anything that the agent has read.
	if !row.Open() && row.Facts.Ungranted == "url" {
		row.Facts.Bound = nil
	}
	c.purge = c.purge || !row.Open()
	c.RecordApproval(row)
	if err := c.UpdateApproval(*row); err != nil || row.NamesHost == "" || (to != store.ApprovalApproved && !takenBack) {
		return err
	}
	owner, err := c.Mission(row.Mission)
	if err != nil {
		return err
	}
	digest := decide.HostDigest(owner.Family, mission.Host(row.NamesHost))
	if takenBack {
		return c.Unvouch(owner.Family, digest)
	}
	return c.Vouch(owner.Family, digest)
}

// RecordApproval records an approval as the row has it.
func (c *Change) RecordApproval(row *store.Approval) {
	c.Record(evidence.Event(evidence.TypeApproval, row.Mission, evidence.Approval{
		ApprovalID: row.ID, State: row.State, Actor: row.DecidedBy,
		Audience: row.Origin, Action: evidence.Action{Name: row.Method}, Grant: row.Grant, ParameterDigest: row.Digest,
	}))
}

func (c *Change) cancelApprovals(of *store.Mission) error {
	open, err := c.OpenApprovals(of.ID)
	for i := 0; err == nil && i < len(open); i++ {
		open[i].Outcome.Cause = fmt.Sprintf("its Mission became %s (%s)", of.StateAt(c.Now), of.Cause)
		err = c.MoveApproval(&open[i], store.ApprovalCancelled, "")
	}
	return err
}
