package permits

import (
	"context"
	"fmt"
	"time"

	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// Revoke ends a Mission and its descendants. Once it returns, no gateway passes
// another byte for them. The id of a replaced Mission reaches its successor.
// Revoking a Mission that has ended changes nothing, and succeeds.
func (a *Authority) Revoke(ctx context.Context, id, actor string) (mission.Record, error) {
	return a.transition(ctx, id, func(c *change, row *store.Mission) error {
		return c.stop(row, mission.Revoked, cause{text: "revoked by " + actor})
	})
}

// Complete is Revoke for work that is done.
func (a *Authority) Complete(ctx context.Context, id, actor string) (mission.Record, error) {
	return a.transition(ctx, id, func(c *change, row *store.Mission) error {
		if row.State.Ended() && row.State != mission.Completed {
			return inactive(row, row.State)
		}
		return c.stop(row, mission.Completed, cause{text: "completed by " + actor})
	})
}

// Suspend is Revoke until Resume. Open permits and approvals do not come back.
func (a *Authority) Suspend(ctx context.Context, id, actor string) (mission.Record, error) {
	return a.transition(ctx, id, func(c *change, row *store.Mission) error {
		if row.State.Ended() {
			return inactive(row, row.State)
		}
		return c.stop(row, mission.Suspended, cause{text: "suspended by " + actor})
	})
}

// Resume admits a suspended Mission again, under today's capability matrix.
func (a *Authority) Resume(ctx context.Context, id, actor string) (mission.Record, error) {
	if _, err := a.openLog(); err != nil {
		return mission.Record{}, err
	}
	return a.transition(ctx, id, func(c *change, row *store.Mission) error {
		if row.State == mission.Active && row.Paused {
			return mission.Refuse(mission.ParentNotActive, "the Mission is suspended through an ancestor; resume that one")
		}
		if row.State != mission.Suspended {
			return mission.Refuse(mission.PolicyDenied, "the Mission is %s; only a suspended one can be resumed", row.State)
		}
		spec, err := loadSpec(c.Reader, row.ID)
		if err != nil {
			return err
		}
		warning, err := a.admit(c, row, spec, "resume", actor)
		if err != nil {
			return err
		}
		if warning != "" {
			a.logger.Warn(warning)
		}
		return c.move(row, mission.Active, cause{text: "resumed by " + actor})
	})
}

// RevokeAll revokes every root Mission that has not ended, and returns them.
func (a *Authority) RevokeAll(ctx context.Context, actor string) ([]mission.Record, error) {
	var roots []store.Mission
	err := a.apply(ctx, func(c *change) (err error) {
		c.settle = true
		if err := c.expireOverdue(); err != nil {
			return err
		}
		roots, err = c.LiveChildren("")
		for i := 0; err == nil && i < len(roots); i++ {
			err = c.stop(&roots[i], mission.Revoked, cause{text: "revoked by " + actor + ", with all others"})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return a.describeAll(roots)
}

func (a *Authority) transition(ctx context.Context, id string, edit func(*change, *store.Mission) error) (mission.Record, error) {
	var row store.Mission
	err := a.applyGated(ctx, func(c *change) (err error) {
		// A repeat waits too: the first call may not have finished.
		c.settle = true
		if err := c.expireOverdue(); err != nil {
			return err
		}
		if row, err = findCurrent(c.Reader, id); err != nil {
			return err
		}
		return edit(c, &row)
	})
	if err != nil {
		return mission.Record{}, err
	}
	return a.describe(row)
}

type cause struct {
	text string
	// evaluationID joins the change to the denial that brought it about.
	evaluationID string
}

const causeExpiry = "its time ran out"

// stop is move, unless the Mission is already there or has ended.
func (c *change) stop(row *store.Mission, to mission.State, why cause) error {
	if row.State == to || row.State.Ended() {
		return nil
	}
	return c.move(row, to, why)
}

// move changes a Mission's state, cancels its approvals, and carries the change
// down to its descendants. The new version voids its permits.
func (c *change) move(row *store.Mission, to mission.State, why cause) error {
	record := evidence.Lifecycle{PriorState: row.State, EvaluationID: why.evaluationID}
	row.State, row.Cause = to, why.text
	return c.commitState(row, record)
}

func (c *change) commitState(row *store.Mission, record evidence.Lifecycle) error {
	if err := c.UpdateMission(row); err != nil {
		return err
	}
	c.recordState(row, record)
	if err := c.cancelApprovals(row.ID); err != nil {
		return err
	}
	children, err := c.LiveChildren(row.ID)
	for i := 0; err == nil && i < len(children); i++ {
		err = c.follow(&children[i], row, record.EvaluationID)
	}
	return err
}

// follow brings a child into line with its parent.
func (c *change) follow(child, parent *store.Mission, evaluationID string) error {
	paused := parent.Paused || parent.State == mission.Suspended
	why := cause{fmt.Sprintf("its parent %s is %s", parent.ID, parent.StateAt(c.now)), evaluationID}
	switch {
	case child.StateAt(c.now) == mission.Expired:
		return c.move(child, mission.Expired, cause{text: causeExpiry})
	case parent.State.Ended():
		return c.move(child, mission.Cascaded, why)
	case paused == child.Paused:
		return nil
	}
	record := evidence.Lifecycle{PriorState: child.StateAt(c.now), EvaluationID: evaluationID}
	child.Paused, child.Cause = paused, why.text
	return c.commitState(child, record)
}

func (c *change) recordState(row *store.Mission, record evidence.Lifecycle) {
	record.State, record.Version, record.Cause = row.StateAt(c.now), row.Version, row.Cause
	record.AuthorityHash, record.ExpiresAt = row.AuthorityHash, row.ExpiresAt
	record.Parent, record.Successor = row.Parent, row.Successor
	c.record(event(evidence.TypeLifecycle, row.ID, record))
}

// expireOverdue writes down what time has already ended, so that setting the
// clock back revives nothing and ended approvals lose their content.
func (c *change) expireOverdue() error {
	overdue, err := c.OverdueMissions(c.now)
	for i := 0; err == nil && i < len(overdue); i++ {
		err = c.expire(overdue[i].ID)
	}
	if err != nil {
		return err
	}
	approvals, err := c.OverdueApprovals(c.now)
	for i := 0; err == nil && i < len(approvals); i++ {
		err = c.moveApproval(&approvals[i], store.ApprovalExpired, "")
	}
	return err
}

func (c *change) expire(id string) error {
	// Read afresh: an ancestor's expiry may have reached it.
	row, err := c.Mission(id)
	if err != nil {
		return err
	}
	return c.stop(&row, mission.Expired, cause{text: causeExpiry})
}

// sweep is expireOverdue for callers with no change of their own.
func (a *Authority) sweep(ctx context.Context) error {
	if err := a.store.FinishPurge(ctx); err != nil {
		return err
	}
	missions, err := a.store.OverdueMissions(time.Now())
	if err != nil {
		return err
	}
	approvals, err := a.store.OverdueApprovals(time.Now())
	if err != nil || len(missions)+len(approvals) == 0 {
		return err
	}
	return a.apply(ctx, (*change).expireOverdue)
}

func inactive(row *store.Mission, state mission.State) *mission.Refusal {
	if state == mission.Superseded {
		return mission.Refuse(mission.MissionInactive, "the Mission was replaced by %s", row.Successor).ForNow()
	}
	refusal := mission.Refuse(mission.MissionInactive, "the Mission is %s", state)
	refusal.Passing = state == mission.Suspended
	return refusal
}
