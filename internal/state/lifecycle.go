package state

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// Cause says why a Mission's state changes.
type Cause struct {
	Text string
	// EvaluationID joins the change to the denial that brought it about.
	EvaluationID string
}

// CauseExpiry is the Text for a Mission that has expired.
const CauseExpiry = "its time ran out"

// Transition edits a Mission, or its newest successor, and waits for the gateways.
func (db *DB) Transition(ctx context.Context, id string, edit func(*Change, *store.Mission) error) (row store.Mission, err error) {
	err = db.Apply(ctx, func(c *Change) (err error) {
		// A repeat waits too: the first call may not have finished.
		c.AwaitAcks = true
		if err := c.ExpireOverdue(); err != nil {
			return err
		}
		if row, err = FindCurrent(c.Reader, id); err != nil {
			return err
		}
		return edit(c, &row)
	})
	return row, err
}

// Stop is Move, unless the Mission is already there or has ended.
func (c *Change) Stop(row *store.Mission, to mission.State, why Cause) error {
	if row.State == to || row.State.Ended() {
		return nil
	}
	return c.Move(row, to, why)
}

// Move changes a Mission's state, cancels its approvals, and carries the change
// down to its descendants. The new version voids its permits.
func (c *Change) Move(row *store.Mission, to mission.State, why Cause) error {
	record := evidence.Lifecycle{PriorState: row.State, EvaluationID: why.EvaluationID}
	row.State, row.Cause = to, why.Text
	return c.commitState(row, record)
}

func (c *Change) commitState(row *store.Mission, record evidence.Lifecycle) error {
	row.ChangedAt = c.Now.UnixMilli()
	if err := c.UpdateMission(row); err != nil {
		return err
	}
	c.RecordState(row, record)
	if err := c.cancelApprovals(row); err != nil {
		return err
	}
	if row.State.Ended() && row.Parent == "" && row.Successor == "" {
		had, err := c.DeleteSupplied(row.Family)
		if c.purge = c.purge || had; err != nil {
			return err
		}
	}
	children, err := c.LiveChildren(row.ID)
	for i := 0; err == nil && i < len(children); i++ {
		err = c.cascade(&children[i], row, record.EvaluationID)
	}
	return err
}

// cascade brings a child into line with its parent.
func (c *Change) cascade(child, parent *store.Mission, evaluationID string) error {
	paused := parent.Paused || parent.State == mission.Suspended
	why := Cause{fmt.Sprintf("its parent %s is %s", parent.ID, parent.StateAt(c.Now)), evaluationID}
	switch {
	case child.StateAt(c.Now) == mission.Expired:
		return c.Move(child, mission.Expired, Cause{Text: CauseExpiry})
	case parent.State.Ended():
		return c.Move(child, mission.Cascaded, why)
	case paused == child.Paused:
		return nil
	}
	record := evidence.Lifecycle{PriorState: child.StateAt(c.Now), EvaluationID: evaluationID}
	// A child that was suspended by itself stays so, for the same cause.
	if child.Paused = paused; child.State != mission.Suspended {
		child.Cause = why.Text
	}
	return c.commitState(child, record)
}

// RecordState records a Mission's state as the row has it.
func (c *Change) RecordState(row *store.Mission, record evidence.Lifecycle) {
	record.State, record.Version, record.Cause = row.StateAt(c.Now), row.Version, row.Cause
	record.AuthorityHash, record.ExpiresAt = row.AuthorityHash, row.ExpiresAt
	record.Parent, record.Successor = row.Parent, row.Successor
	c.Record(evidence.Event(evidence.TypeLifecycle, row.ID, record))
}

// ExpireOverdue writes down what time has already ended, so that setting the
// clock back revives nothing and ended approvals lose their content.
func (c *Change) ExpireOverdue() error {
	overdue, err := c.OverdueMissions(c.Now)
	for i := 0; err == nil && i < len(overdue); i++ {
		err = c.Expire(overdue[i].ID)
	}
	if err != nil {
		return err
	}
	if err := c.revokeSilent(); err != nil {
		return err
	}
	approvals, err := c.OverdueApprovals(c.Now)
	for i := 0; err == nil && i < len(approvals); i++ {
		err = c.MoveApproval(&approvals[i], store.ApprovalExpired, "")
	}
	return err
}

func (c *Change) revokeSilent() error {
	silent, err := c.SilentMissions(c.Now)
	for i := 0; err == nil && i < len(silent); i++ {
		// Read afresh: an ancestor's end may have reached it.
		if silent[i], err = c.Mission(silent[i].ID); err == nil {
			err = c.Stop(&silent[i], mission.Revoked, Cause{Text: "its heartbeat stopped"})
		}
	}
	return err
}

// Expire ends a Mission whose time has run out.
func (c *Change) Expire(id string) error {
	// Read afresh: an ancestor's expiry may have reached it.
	row, err := c.Mission(id)
	if err != nil {
		return err
	}
	return c.Stop(&row, mission.Expired, Cause{Text: CauseExpiry})
}

// Sweep is ExpireOverdue for callers with no change of their own.
func (db *DB) Sweep(ctx context.Context) error {
	if err := db.Store.FinishPurge(ctx); err != nil {
		return err
	}
	missions, err := db.Store.OverdueMissions(time.Now())
	silent, silentErr := db.Store.SilentMissions(time.Now())
	if err := cmp.Or(err, silentErr); err != nil {
		return err
	}
	approvals, err := db.Store.OverdueApprovals(time.Now())
	if err != nil || len(missions)+len(silent)+len(approvals) == 0 {
		return err
	}
	return db.Apply(ctx, (*Change).ExpireOverdue)
}

// Inactive is the refusal for a Mission in any state but Active.
func Inactive(row *store.Mission, state mission.State) *mission.Refusal {
	if state == mission.Superseded {
		return mission.Refuse(mission.MissionInactive, "the Mission was replaced by %s", row.Successor).ForNow()
	}
	refusal := mission.Refuse(mission.MissionInactive, "the Mission is %s", state)
	refusal.Passing = state == mission.Suspended
	return refusal
}
