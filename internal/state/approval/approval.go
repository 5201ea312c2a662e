// Package approval holds a request until a person has answered, and spends the answer.
package approval

import (
	"context"
	"errors"
	"time"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	lifetime = 10 * time.Minute
	maxOpen  = 16
)

// Hold is one request's wait for a person.
type Hold struct {
	// Row is the approval as it was last read.
	Row store.Approval
	// New is set if this request opened the approval, and is no repeat of one that did.
	New bool

	db      *state.DB
	session *lease.Session
}

// Open finds the open approval of the plan's very request, or makes one. body is the request's.
func Open(ctx context.Context, db *state.DB, session *lease.Session, plan *decide.Plan, body []byte) (*Hold, error) {
	h := &Hold{db: db, session: session}
	request := &plan.Request
	err := db.Apply(ctx, func(c *state.Change) error {
		h.New = false // the store may run a transaction twice
		if err := errors.Join(c.ExpireOverdue(), session.CheckStore(c.Reader)); err != nil {
			return err
		}
		open, err := c.OpenApprovals(session.Row.ID)
		if err != nil {
			return err
		}
		for _, h.Row = range open {
			if same, err := isFor(c.Reader, h.Row, plan); same || err != nil {
				return err
			}
		}
		if len(open) >= maxOpen {
			return mission.Refuse(mission.QuotaExceeded, "the Mission has %d approvals open, and a person must answer one first", len(open)).At("approval").ForNow()
		}
		h.New, h.Row = true, store.Approval{
			ID: evidence.NewID("apr_"), Mission: session.Row.ID, State: store.ApprovalPending, Digest: plan.Digest,
			Grant: plan.Root().Name, Method: request.Method, Origin: request.URL.Origin.String(),
			Why: plan.Approval.Why, NamesHost: string(plan.Approval.NamesHost), CreatedAt: c.Now, ExpiresAt: c.Now.Add(lifetime),
		}
		c.RecordApproval(&h.Row)
		return c.InsertApproval(h.Row, store.ApprovalContent{URL: request.URL.String(), Header: request.Header, Body: body})
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

// isFor compares the headers too, since the digest covers only those about the content.
func isFor(r store.Reader, row store.Approval, plan *decide.Plan) (bool, error) {
	if row.Digest != plan.Digest {
		return false, nil
	}
	header, err := r.ApprovalHeader(row.ID)
	return err == nil && decide.SameHeaders(header, plan.Request.Header), err
}

// Wait returns the headers that the person was shown, once they have approved. It gives up after
// the timeout, when ctx ends, or when clientLeft closes; the approval then stays open for a repeat.
func (h *Hold) Wait(ctx context.Context, sessions *lease.Sessions, timeout time.Duration, clientLeft <-chan struct{}) (map[string][]string, error) {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for {
		changed := sessions.Changed()
		if err := h.refresh(h.db.Store.Reader); err != nil {
			return nil, err
		}
		if h.Row.StateAt(time.Now()) != store.ApprovalPending {
			break
		}
		select {
		case <-changed:
			continue
		case <-h.session.Context().Done():
			return nil, h.session.Check()
		case <-timer.C:
		case <-ctx.Done():
		case <-clientLeft:
		}
		return nil, h.required("a person must approve this request, because " + h.Row.Why)
	}
	shown, err := h.db.Store.ApprovalHeader(h.Row.ID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	// An approval loses its content only when it ends, which this then finds.
	return shown, h.checkApproved(h.db.Store.Reader, time.Now())
}

// Use spends the approval, unless another request or a revocation came first.
func (h *Hold) Use(c *state.Change) error {
	if err := h.checkApproved(c.Reader, c.Now); err != nil {
		return err
	}
	used := h.Row
	return c.MoveApproval(&used, store.ApprovalUsed, "")
}

func (h *Hold) refresh(r store.Reader) error {
	row, err := r.Approval(h.Row.ID)
	if err == nil {
		h.Row = row
	}
	return err
}

func (h *Hold) checkApproved(r store.Reader, now time.Time) error {
	if err := h.refresh(r); err != nil || h.Row.StateAt(now) == store.ApprovalApproved {
		return err
	}
	// A Mission that has stopped cancels its approvals, and is the better reason.
	if err := h.session.CheckStore(r); err != nil {
		return err
	}
	if h.Row.State == store.ApprovalDenied {
		return &mission.Refusal{Reason: mission.PolicyDenied, Detail: "a person denied this request", Constraint: "approval", ApprovalID: h.Row.ID}
	}
	return h.required("the approval of this request is " + h.Row.StateAt(now) + ", and sending it again asks for a new one")
}

func (h *Hold) required(detail string) error {
	return &mission.Refusal{Reason: mission.ApprovalRequired, Detail: detail, Constraint: "approval", ApprovalID: h.Row.ID}
}
