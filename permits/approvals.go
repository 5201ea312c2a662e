package permits

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// approvals is the part of an Authority that shows held requests to people, and takes their answers.
type approvals struct{ db *state.DB }

// Approval is a person's decision on one exact request.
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
func (a *approvals) Approvals(ctx context.Context, all bool) ([]Approval, error) {
	if err := a.db.Sweep(ctx); err != nil {
		return nil, err
	}
	rows, err := a.db.Store.Approvals(all)
	approvals := []Approval{}
	for _, row := range rows {
		if all || row.State == store.ApprovalPending {
			approvals = append(approvals, describeApproval(row))
		}
	}
	return approvals, err
}

// ApprovalQuery selects approvals. A zero field selects all.
type ApprovalQuery struct {
	Page
	States    []string
	MissionID string
}

// FindApprovals returns a page of approvals. next is "" on the last page.
func (a *approvals) FindApprovals(ctx context.Context, q ApprovalQuery) (_ []Approval, next string, err error) {
	if err := a.db.Sweep(ctx); err != nil {
		return nil, "", err
	}
	if q.After != "" {
		if _, err := findApproval(a.db.Store.Reader, q.After); err != nil {
			return nil, "", err
		}
	}
	rows, next, err := readPage(q.Page, func(row store.Approval) string { return row.ID },
		func(page store.Page) ([]store.Approval, error) {
			return a.db.Store.FindApprovals(q.States, q.MissionID, page)
		})
	approvals := make([]Approval, len(rows))
	for i, row := range rows {
		approvals[i] = describeApproval(row)
	}
	return approvals, next, err
}

// Approval returns an approval with its request, which is nil once it has ended.
func (a *approvals) Approval(ctx context.Context, id string) (Approval, *HeldRequest, error) {
	if err := a.db.Sweep(ctx); err != nil {
		return Approval{}, nil, err
	}
	row, err := findApproval(a.db.Store.Reader, id)
	if err != nil {
		return Approval{}, nil, err
	}
	content, err := a.db.Store.ApprovalContent(id)
	if errors.Is(err, ErrNotFound) {
		return describeApproval(row), nil, nil
	}
	return describeApproval(row), (*HeldRequest)(&content), err
}

// ApprovalState is Approval without the request, which may be large.
func (a *approvals) ApprovalState(_ context.Context, id string) (Approval, error) {
	row, err := findApproval(a.db.Store.Reader, id)
	return describeApproval(row), err
}

// Approve lets the held request, or its exact repeat, through once.
func (a *approvals) Approve(ctx context.Context, id, actor string) (Approval, error) {
	if _, err := a.db.Log(); err != nil {
		return Approval{}, err
	}
	return a.decideApproval(ctx, id, store.ApprovalApproved, actor)
}

// Deny refuses the held request. It also takes back an approval not yet used.
func (a *approvals) Deny(ctx context.Context, id, actor string) (Approval, error) {
	return a.decideApproval(ctx, id, store.ApprovalDenied, actor)
}

func (a *approvals) decideApproval(ctx context.Context, id, to, actor string) (Approval, error) {
	var row store.Approval
	err := a.db.Apply(ctx, func(c *state.Change) (err error) {
		if err := c.ExpireOverdue(); err != nil {
			return err
		}
		if row, err = findApproval(c.Reader, id); err != nil || row.State == to {
			return err
		}
		if !row.Open() {
			return mission.Refuse(mission.PolicyDenied, "the approval is already %s; the agent's next try opens a new one", row.State)
		}
		return c.MoveApproval(&row, to, actor)
	})
	return describeApproval(row), err
}
