package permits

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// lifecycle is the part of an Authority that changes a Mission which exists.
type lifecycle struct {
	db        *state.DB
	admission *admission
}

// Revoke ends a Mission and its descendants. Once it returns, no gateway passes
// another byte for them. The id of a replaced Mission reaches its successor.
// Revoking a Mission that has ended changes nothing, and succeeds.
func (a *lifecycle) Revoke(ctx context.Context, id, actor string) (mission.Record, error) {
	return a.transition(ctx, id, func(c *state.Change, row *store.Mission) error {
		return c.Stop(row, mission.Revoked, state.Cause{Text: "revoked by " + actor})
	})
}

// Complete is Revoke for work that is done.
func (a *lifecycle) Complete(ctx context.Context, id, actor string) (mission.Record, error) {
	return a.transition(ctx, id, func(c *state.Change, row *store.Mission) error {
		if row.State.Ended() && row.State != mission.Completed {
			return state.Inactive(row, row.State)
		}
		return c.Stop(row, mission.Completed, state.Cause{Text: "completed by " + actor})
	})
}

// Suspend is Revoke until Resume. Open permits and approvals do not come back.
func (a *lifecycle) Suspend(ctx context.Context, id, actor string) (mission.Record, error) {
	return a.transition(ctx, id, func(c *state.Change, row *store.Mission) error {
		if row.State.Ended() {
			return state.Inactive(row, row.State)
		}
		return c.Stop(row, mission.Suspended, state.Cause{Text: "suspended by " + actor})
	})
}

// Resume admits a suspended Mission again, under today's capability matrix.
func (a *lifecycle) Resume(ctx context.Context, id, actor string) (mission.Record, error) {
	if _, err := a.db.Log(); err != nil {
		return mission.Record{}, err
	}
	return a.transition(ctx, id, func(c *state.Change, row *store.Mission) error {
		if row.State == mission.Active && row.Paused {
			return mission.Refuse(mission.ParentNotActive, "the Mission is suspended through an ancestor; resume that one")
		}
		if row.State != mission.Suspended {
			return mission.Refuse(mission.PolicyDenied, "the Mission is %s; only a suspended one can be resumed", row.State)
		}
		spec, err := state.LoadSpec(c.Reader, row.ID)
		if err != nil {
			return err
		}
		warning, err := c.Admit(a.admission.policy.Load(), row, spec, "resume", actor)
		if err != nil {
			return err
		}
		if warning != "" {
			a.db.Logger.Warn(warning)
		}
		return c.Move(row, mission.Active, state.Cause{Text: "resumed by " + actor})
	})
}

// RevokeAll revokes every root Mission that has not ended, and returns them.
func (a *lifecycle) RevokeAll(ctx context.Context, actor string) ([]mission.Record, error) {
	return a.RevokeSelected(ctx, Selection{}, actor)
}

// Selection picks root Missions. A zero field picks all.
type Selection struct {
	Subject string         `json:"subject,omitempty"`
	Labels  mission.Labels `json:"labels,omitempty"`
	// State is active or suspended.
	State mission.State `json:"state,omitempty"`
	Owner string        `json:"-"`
}

// RevokeSelected is RevokeAll for some.
func (a *lifecycle) RevokeSelected(ctx context.Context, s Selection, actor string) ([]mission.Record, error) {
	if s.State != "" && s.State != mission.Active && s.State != mission.Suspended {
		return nil, invalid(errors.New("only an active or a suspended Mission can be revoked; give one of those states"))
	}
	var roots []store.Mission
	cause := "revoked by " + actor + ", with others like it"
	if s == (Selection{}) {
		cause = "revoked by " + actor + ", with all others"
	}
	err := a.db.Apply(ctx, func(c *state.Change) (err error) {
		c.AwaitAcks = true
		if err := c.ExpireOverdue(); err != nil {
			return err
		}
		roots, err = c.LiveChildren("")
		roots = slices.DeleteFunc(roots, func(m store.Mission) bool {
			return m.Subject != cmp.Or(s.Subject, m.Subject) || m.Owner != cmp.Or(s.Owner, m.Owner) || m.State != cmp.Or(s.State, m.State) || !m.Labels.Include(s.Labels)
		})
		for i := 0; err == nil && i < len(roots); i++ {
			err = c.Stop(&roots[i], mission.Revoked, state.Cause{Text: cause})
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return describeAll(a.db, roots)
}

// Heartbeat says that a Mission's sandbox is still there. One that comes too late revives nothing.
func (a *lifecycle) Heartbeat(ctx context.Context, id string) (mission.Record, error) {
	var row store.Mission
	err := a.db.Apply(ctx, func(c *state.Change) (err error) {
		if err := c.ExpireOverdue(); err != nil {
			return err
		}
		if row, err = state.FindCurrent(c.Reader, id); err != nil {
			return err
		}
		return c.Beat(row.ID, c.Now)
	})
	switch {
	case err != nil:
		return mission.Record{}, err
	case row.State.Ended():
		return mission.Record{}, state.Inactive(&row, row.State)
	case row.HeartbeatMillis == 0:
		return mission.Record{}, invalid(errors.New("the Mission was made without a heartbeat, and would not end for want of one; give it one at its creation"))
	}
	return a.db.Describe(row)
}

// Taint tells the gateway that untrusted content has reached a Mission's family
// by a path of the harness's own. Taint is never cleared.
func (a *lifecycle) Taint(ctx context.Context, id, why string) (mission.Record, error) {
	return a.transition(ctx, id, func(c *state.Change, row *store.Mission) error {
		return c.TaintFamily(row, evidence.Taint{Cause: why})
	})
}

// ReportTaint is Taint, with who reported it on record. why may be empty.
func (a *lifecycle) ReportTaint(ctx context.Context, id, why, actor string) (mission.Record, error) {
	if why == "" {
		why = "the harness, as " + actor + " reported"
	}
	return a.transition(ctx, id, func(c *state.Change, row *store.Mission) error {
		return c.TaintFamily(row, evidence.Taint{Cause: safetext.Line(why), Actor: actor})
	})
}

// Trust vouches that a parameter's value is the user's own, so that it names a
// destination for the Mission's family. It widens no rule.
func (a *lifecycle) Trust(ctx context.Context, id, name, value, actor string) (mission.Record, error) {
	if _, err := a.db.Log(); err != nil {
		return mission.Record{}, err
	}
	return a.transition(ctx, id, func(c *state.Change, row *store.Mission) error {
		if row.State.Ended() {
			return state.Inactive(row, row.State)
		}
		digest := decide.ValueDigest(row.Family, name, value)
		c.Record(evidence.Event(evidence.TypeTrust, row.ID, evidence.Trust{Parameter: safetext.Clip(name), ValueDigest: digest, Actor: actor}))
		return c.Vouch(row.Family, digest)
	})
}

func (a *lifecycle) transition(ctx context.Context, id string, edit func(*state.Change, *store.Mission) error) (mission.Record, error) {
	row, err := a.db.Transition(ctx, id, edit)
	if err != nil {
		return mission.Record{}, a.db.RecordIfRefused(err)
	}
	return a.db.Describe(row)
}
