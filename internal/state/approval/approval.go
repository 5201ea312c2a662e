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
	// These bound, within one lifetime, the questions about ungranted requests that nobody has
	// said yes to, and the times that one is put again after a no.
	maxUnwanted, maxDenials = 30, 3
)

// Hold is one request's wait for a person.
type Hold struct {
	// Row is the approval as it was last read.
	Row store.Approval
	// New is set if this request opened the approval, and is no repeat of one that did.
	New bool
	// Shared is set if the approval shows another request, which is like this one. It cannot be used for this one.
	Shared bool

	db      *state.DB
	session *lease.Session
}

// Question is what a person is asked.
type Question struct {
	Plan *decide.Plan
	// Body is the request's.
	Body   []byte
	Facts  store.ApprovalFacts
	Offers store.Offers
	// Until is when the request stops waiting.
	Until time.Time
}

// Open finds the open approval of the very request, or else a question about a like one, or makes
// one. The request counts as waiting on it until Wait returns.
func Open(ctx context.Context, db *state.DB, session *lease.Session, q Question) (*Hold, error) {
	h := &Hold{db: db, session: session}
	err := db.Apply(ctx, func(c *state.Change) error {
		h.New, h.Shared = false, false // the store may run a transaction twice
		if err := errors.Join(c.ExpireOverdue(), session.CheckStore(c.Reader)); err != nil {
			return err
		}
		recent, err := c.ApprovalsSince(session.Row.ID, c.Now.Add(-lifetime))
		if err != nil {
			return err
		}
		found, err := h.find(c.Reader, recent, q)
		if err == nil && !found {
			err = h.insert(c, recent, q)
		}
		if err != nil {
			return err
		}
		return c.AddWaiter(h.Row.ID, 1, q.Until)
	})
	if err != nil {
		return nil, err
	}
	return h, nil
}

func (h *Hold) find(r store.Reader, recent []store.Approval, q Question) (bool, error) {
	for _, h.Row = range recent {
		if same, err := isFor(r, h.Row, q.Plan); same || err != nil {
			return same, err
		}
	}
	for _, h.Row = range recent {
		if h.Shared = h.Row.State == store.ApprovalPending && q.Facts.Like != "" && h.Row.Facts.Like == q.Facts.Like; h.Shared {
			return true, nil
		}
	}
	return false, nil
}

func (h *Hold) insert(c *state.Change, recent []store.Approval, q Question) error {
	var open, unwanted, denials int
	for _, row := range recent {
		if row.Open() {
			open++
		}
		if row.Facts.Ungranted != "" && row.State != store.ApprovalApproved && row.State != store.ApprovalUsed && row.Outcome.Granted == "" {
			unwanted++
		}
		if row.State == store.ApprovalDenied && (row.Digest == q.Plan.Digest || (q.Facts.Like != "" && row.Facts.Like == q.Facts.Like)) {
			q.Facts.DeniedBefore, denials = row.ID, denials+1
		}
	}
	switch {
	case q.Facts.Ungranted != "" && denials >= maxDenials:
		return &mission.Refusal{Reason: mission.PolicyDenied, Detail: "a person has denied such a request, and is not asked again", Constraint: "approval", ApprovalID: q.Facts.DeniedBefore}
	case open >= maxOpen:
		return mission.Refuse(mission.QuotaExceeded, "the Mission has %d approvals open, and a person must answer one first", open).At("approval").ForNow()
	case q.Facts.Ungranted != "" && unwanted >= maxUnwanted:
		return mission.Refuse(mission.QuotaExceeded, "no grant of this Mission covers this request, and a person has been asked about %d others in 10 minutes", unwanted).At("approval")
	}
	plan, request := q.Plan, &q.Plan.Request
	h.New, h.Row = true, store.Approval{
		ID: evidence.NewID("apr_"), Mission: h.session.Row.ID, State: store.ApprovalPending, Digest: plan.Digest,
		Grant: plan.Root().Name, Method: request.Method, Origin: request.URL.Origin.String(), Facts: q.Facts,
		Why: plan.Approval.Why, NamesHost: string(plan.Approval.NamesHost), CreatedAt: c.Now, ExpiresAt: c.Now.Add(lifetime),
	}
	c.RecordApproval(&h.Row)
	return c.InsertApproval(h.Row, store.ApprovalContent{URL: request.URL.String(), Header: request.Header, Body: q.Body}, q.Offers)
}

// isFor compares the headers too, since the digest covers only those about the content.
func isFor(r store.Reader, row store.Approval, plan *decide.Plan) (bool, error) {
	if row.Digest != plan.Digest || !row.Open() {
		return false, nil
	}
	header, err := r.ApprovalHeader(row.ID)
	return err == nil && decide.SameHeaders(header, plan.Request.Header), err
}

// Wait returns nil once the approval is no longer pending, or isOver reports true after a change of the store.
// It gives up at the deadline, when ctx ends, or when clientLeft closes; the approval then stays open for a repeat.
func (h *Hold) Wait(ctx context.Context, sessions *lease.Sessions, deadline time.Time, clientLeft <-chan struct{}, isOver func() bool) error {
	timer := time.NewTimer(time.Until(deadline))
	defer timer.Stop()
	defer h.leave(context.WithoutCancel(ctx))
	for {
		changed := sessions.Changed()
		if err := h.refresh(h.db.Store.Reader); err != nil || h.Row.StateAt(time.Now()) != store.ApprovalPending || isOver() {
			return err
		}
		select {
		case <-changed:
			continue
		case <-h.session.Context().Done():
			return h.session.Check()
		case <-timer.C:
		case <-ctx.Done():
		case <-clientLeft:
		}
		return h.required("a person must approve this request, because " + h.Row.Why)
	}
}

func (h *Hold) leave(ctx context.Context) {
	if h.Row.State == store.ApprovalPending && h.session.Context().Err() == nil {
		// After a failure, the request seems to wait until its deadline.
		_ = h.db.Store.Write(ctx, func(tx store.Tx) error { return tx.AddWaiter(h.Row.ID, -1, time.UnixMilli(0)) })
	}
}

// Shown returns the headers that the person was shown, if they have approved.
func (h *Hold) Shown() (map[string][]string, error) {
	shown, err := h.db.Store.ApprovalHeader(h.Row.ID)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, err
	}
	// An approval loses its content only when it ends, which this then finds.
	return shown, h.checkApproved(h.db.Store.Reader, time.Now())
}

// Withdraw cancels a question that another answer has settled, unless it has been answered meanwhile.
func (h *Hold) Withdraw(ctx context.Context) error {
	return h.db.Apply(ctx, func(c *state.Change) error {
		row, err := c.Approval(h.Row.ID)
		if err != nil || row.State != store.ApprovalPending {
			return err
		}
		row.Outcome.Granted, row.Outcome.Cause = row.Facts.Summary, "a grant that was added meanwhile covers it"
		return c.MoveApproval(&row, store.ApprovalCancelled, "")
	})
}

// Use spends the approval, unless another request or a revocation came first.
func (h *Hold) Use(c *state.Change, evaluationID string) error {
	if err := h.checkApproved(c.Reader, c.Now); err != nil {
		return err
	}
	used := h.Row
	used.Outcome.EvaluationID = evaluationID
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
