package permits

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	approvalLifetime = 10 * time.Minute
	maxOpenApprovals = 16
)

// approvalConcern says why a person must see the request, or "" if none need.
func (e *Evaluation) approvalConcern() (string, error) {
	if e.probe {
		return "", nil
	}
	why, err := e.taintConcern()
	if err != nil {
		return "", err
	}
	if why != "" && slices.ContainsFunc(e.session.lineage, func(l link) bool { return l.spec.OnTaint != mission.Ask }) {
		return "", mission.Refuse(mission.PolicyDenied, "%s", why).At("on_taint")
	}
	if slices.ContainsFunc(e.grants, func(g *mission.Grant) bool { return g.AlwaysApproved }) {
		// A person reads this, so it quotes nothing that an agent may have written.
		always := "a child Mission's grant has approval: always"
		if root := e.rootGrant(); root.AlwaysApproved {
			always = "the grant " + safetext.Quote(root.Name) + " has approval: always"
		}
		if why == "" {
			return always, nil
		}
		return always + "; also, " + why, nil
	}
	return why, nil
}

// hold waits for a person to approve the request, and narrows it to the headers
// that they were shown.
func (e *Evaluation) hold(ctx context.Context, why string) (err error) {
	if e.rootGrant().Details().Login == mission.LoginRefresh {
		return mission.Refuse(mission.PolicyDenied, "the refresh of a login cannot wait for a person, since its token would be stored").At("approval")
	}
	// Nobody is asked about a request that could not be sent anyway.
	if _, err := e.affordable(e.point.store.Reader); err != nil {
		return err
	}
	if len(e.action.Trailer) > 0 {
		e.action.Trailer = nil
		e.digest = e.action.digest()
	}
	if e.approval, err = e.openApproval(ctx, why); err != nil {
		return err
	}
	if err := e.awaitApproval(ctx); err != nil {
		return err
	}
	shown, err := e.point.store.ApprovalContent(e.approval.ID)
	if errors.Is(err, ErrNotFound) {
		return e.approvalEnded()
	}
	e.action.Header = shown.Header
	return err
}

// openApproval returns the open approval of this very request, making one if
// need be.
func (e *Evaluation) openApproval(ctx context.Context, why string) (row store.Approval, err error) {
	body, err := e.read(e.action.Body)
	if err != nil {
		return row, err
	}
	isNew := false
	err = e.point.apply(ctx, func(c *change) error {
		if err := errors.Join(c.expireOverdue(), e.session.stillCurrent(c.Reader)); err != nil {
			return err
		}
		open, err := c.OpenApprovals(e.session.row.ID)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(open, func(a store.Approval) bool { return a.Digest == e.digest })
		if isNew = at < 0; !isNew {
			row = open[at]
			return nil
		}
		if len(open) >= maxOpenApprovals {
			return mission.Refuse(mission.QuotaExceeded, "the Mission has %d approvals open, and a person must answer one first", len(open)).At("approval").ForNow()
		}
		row = store.Approval{
			ID: evidence.NewID("apr_"), Mission: e.session.row.ID, State: store.ApprovalPending, Digest: e.digest,
			Grant: e.rootGrant().Name, Method: e.method, Origin: e.url.Origin.String(), Why: why,
			CreatedAt: c.now, ExpiresAt: c.now.Add(approvalLifetime),
		}
		if e.namesHost {
			row.NamesHost = string(e.url.Host)
		}
		c.recordApproval(&row)
		return c.InsertApproval(row, store.ApprovalContent{URL: e.url.String(), Header: e.action.Header, Body: body})
	})
	if err != nil {
		return store.Approval{}, err
	}
	if isNew {
		e.session.meter.Logged(len(body))
	}
	if notify := e.options.OnApproval; isNew && notify != nil {
		notify(describeApproval(row))
	}
	return row, nil
}

func (e *Evaluation) awaitApproval(ctx context.Context) error {
	patience := time.NewTimer(e.options.ApprovalWait)
	defer patience.Stop()
	for {
		changed := e.point.changed.next()
		row, err := e.point.store.Approval(e.approval.ID)
		if err != nil {
			return err
		}
		e.approval = row
		switch row.StateAt(time.Now()) {
		case store.ApprovalApproved:
			return nil
		case store.ApprovalPending:
		default:
			return e.approvalEnded()
		}
		select {
		case <-changed:
			continue
		case <-e.session.ctx.Done():
			return e.session.Check()
		case <-patience.C:
		case <-ctx.Done():
		}
		return e.stillWaiting("a person must approve this request, because " + row.Why)
	}
}

// approvalEnded is the refusal for a request whose approval can no longer
// release it.
func (e *Evaluation) approvalEnded() error {
	if err := e.session.stillCurrent(e.point.store.Reader); err != nil {
		return err
	}
	row, err := e.point.store.Approval(e.approval.ID)
	if err != nil {
		return err
	}
	if e.approval = row; row.State == store.ApprovalDenied {
		refusal := mission.Refuse(mission.PolicyDenied, "a person denied this request").At("approval")
		refusal.ApprovalID = row.ID
		return refusal
	}
	return e.stillWaiting("the approval of this request is " + row.StateAt(time.Now()) + ", and sending it again asks for a new one")
}

func (e *Evaluation) stillWaiting(detail string) error {
	return &mission.Refusal{Reason: mission.ApprovalRequired, Detail: detail, Constraint: "approval", ApprovalID: e.approval.ID}
}

var errApprovalEnded = errors.New("the approval has ended")

// useApproval spends the approval, unless another request or a revocation came first.
func (e *Evaluation) useApproval(c *change) error {
	row, err := c.Approval(e.approval.ID)
	if err != nil {
		return err
	}
	if row.StateAt(c.now) != store.ApprovalApproved {
		return errApprovalEnded
	}
	return c.moveApproval(&row, store.ApprovalUsed, "")
}
