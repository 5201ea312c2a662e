package permits

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// Approval is a person's say over one exact request.
type Approval struct {
	ID        string `json:"id"`
	MissionID string `json:"mission_id"`
	// State is pending, approved, denied, used, expired or cancelled.
	State  string `json:"state"`
	Grant  string `json:"grant"`
	Method string `json:"method"`
	Origin string `json:"origin"`
	Why    string `json:"why"`
	// NamesHost is the host that approving this read opens to the Mission.
	NamesHost       string    `json:"names_host,omitempty"`
	ParameterDigest string    `json:"parameter_digest"`
	DecidedBy       string    `json:"decided_by,omitempty"`
	CreatedAt       time.Time `json:"created_at"`
	ExpiresAt       time.Time `json:"expires_at"`
}

// HeldRequest is exactly what an approval lets out. An agent wrote all of it.
type HeldRequest struct {
	URL    string
	Header map[string][]string
	Body   []byte
}

func describeApproval(row store.Approval) Approval {
	return Approval{
		ID: row.ID, MissionID: row.Mission, State: row.StateAt(time.Now()),
		Grant: row.Grant, Method: row.Method, Origin: row.Origin, Why: row.Why, NamesHost: row.NamesHost,
		ParameterDigest: row.Digest, DecidedBy: row.DecidedBy, CreatedAt: row.CreatedAt, ExpiresAt: row.ExpiresAt,
	}
}

func findApproval(r store.Reader, id string) (store.Approval, error) {
	row, err := r.Approval(id)
	if errors.Is(err, ErrNotFound) {
		return row, fmt.Errorf("the approval %s was %w; check the id and the state directory with `egress-pep approvals list`", safetext.Quote(id), err)
	}
	return row, err
}

// Approvals returns the approvals that wait for a person, or all that ever did.
func (a *Authority) Approvals(ctx context.Context, all bool) ([]Approval, error) {
	if err := a.sweep(ctx); err != nil {
		return nil, err
	}
	rows, err := a.store.Approvals(all)
	approvals := []Approval{}
	for _, row := range rows {
		if all || row.State == store.ApprovalPending {
			approvals = append(approvals, describeApproval(row))
		}
	}
	return approvals, err
}

// Approval returns an approval with its request, which is nil once it has ended.
func (a *Authority) Approval(ctx context.Context, id string) (Approval, *HeldRequest, error) {
	if err := a.sweep(ctx); err != nil {
		return Approval{}, nil, err
	}
	row, err := findApproval(a.store.Reader, id)
	if err != nil {
		return Approval{}, nil, err
	}
	content, err := a.store.ApprovalContent(id)
	if errors.Is(err, ErrNotFound) {
		return describeApproval(row), nil, nil
	}
	return describeApproval(row), (*HeldRequest)(&content), err
}

// Approve lets the held request, or its exact repeat, through once.
func (a *Authority) Approve(ctx context.Context, id, actor string) (Approval, error) {
	if _, err := a.openLog(); err != nil {
		return Approval{}, err
	}
	return a.decideApproval(ctx, id, store.ApprovalApproved, actor)
}

// Deny refuses the held request. It also takes back an approval not yet used.
func (a *Authority) Deny(ctx context.Context, id, actor string) (Approval, error) {
	return a.decideApproval(ctx, id, store.ApprovalDenied, actor)
}

func (a *Authority) decideApproval(ctx context.Context, id, to, actor string) (Approval, error) {
	var row store.Approval
	err := a.apply(ctx, func(c *change) (err error) {
		if err := c.expireOverdue(); err != nil {
			return err
		}
		if row, err = findApproval(c.Reader, id); err != nil || row.State == to {
			return err
		}
		if !row.Open() {
			return mission.Refuse(mission.PolicyDenied, "the approval is already %s; the agent's next try opens a new one", row.State)
		}
		return c.moveApproval(&row, to, actor)
	})
	return describeApproval(row), err
}

func (c *change) moveApproval(row *store.Approval, to, actor string) error {
	takenBack := row.State == store.ApprovalApproved && to == store.ApprovalDenied
	if row.State = to; actor != "" {
		row.DecidedBy = actor
	}
	c.purge = c.purge || !row.Open()
	c.recordApproval(row)
	if err := c.UpdateApproval(*row); err != nil || row.NamesHost == "" || (to != store.ApprovalApproved && !takenBack) {
		return err
	}
	owner, err := c.Mission(row.Mission)
	if err != nil {
		return err
	}
	digest := hostDigest(owner.Family, mission.Host(row.NamesHost))
	if takenBack {
		return c.Unvouch(owner.Family, digest)
	}
	return c.Vouch(owner.Family, digest)
}

func (c *change) recordApproval(row *store.Approval) {
	c.record(event(evidence.TypeApproval, row.Mission, evidence.Approval{
		ApprovalID: row.ID, State: row.State, Actor: row.DecidedBy,
		Audience: row.Origin, Action: evidence.Action{Name: row.Method}, Grant: row.Grant, ParameterDigest: row.Digest,
	}))
}

func (c *change) cancelApprovals(missionID string) error {
	open, err := c.OpenApprovals(missionID)
	for i := 0; err == nil && i < len(open); i++ {
		err = c.moveApproval(&open[i], store.ApprovalCancelled, "")
	}
	return err
}
