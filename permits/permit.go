package permits

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const permitLifetime = 30 * time.Second

// terms are what a permit is bound to, whether it is inline or presented.
type terms struct {
	// presentedID is empty for an inline permit.
	presentedID string
	missionID   string
	version     int64
	grant       string
	digest      string
	validUntil  time.Time
}

// Permit allows one send of one request.
type Permit struct {
	// Action is the request to send. Its headers may be fewer than were asked for.
	Action Action
	// Credential names the credential to add, if any.
	Credential string
	// ExactHost is set when the approver named the host itself, and so it may
	// have an address in upstream.allow_private.
	ExactHost bool
	// Grant is the root Mission's, whose profile says how the credential is used.
	Grant *mission.Grant
	// KeepsTool, if set, says which tools may be listed in the response.
	KeepsTool func(name string) bool
	// Metered asks for the tokens that the response reports, in the Result.
	Metered bool
	// OutsideID is the outside decision point's id for its permit, if one was asked.
	OutsideID string
	// Answer, if set, is the response. The request is then not to be sent.
	Answer *mission.Answer

	evaluation *Evaluation
	terms      *terms
	tried      atomic.Bool
	// spentAt is set once the decision is on record, and the send may begin.
	spentAt time.Time
	charges []charge
	// choices is set when a redirect of this request may be followed.
	choices *mission.Choices
}

func (e *Evaluation) newPermit(t *terms) *Permit {
	p := &Permit{Action: e.action, Credential: e.rootGrant().Credential, ExactHost: e.rootGrant().URL.Host.Exact(), Grant: e.rootGrant(), evaluation: e, terms: t}
	p.OutsideID, p.choices = e.outside.EvaluationID, choicesOf(e)
	for _, grant := range e.grants {
		// A child that leaves the credential out goes without it.
		if grant.Credential == "" {
			p.Credential = ""
		}
		p.Metered = p.Metered || grant.Details().TokenBudget != mission.Unlimited
		if grant.Details().OnlyTools != nil {
			p.KeepsTool = e.keepsTool
		}
	}
	return p
}

func (e *Evaluation) keepsTool(name string) bool {
	return !slices.ContainsFunc(e.grants, func(g *mission.Grant) bool {
		return g.Details().OnlyTools != nil && !slices.Contains(g.Details().OnlyTools, name)
	})
}

// Write reports a request that is not a read.
func (p *Permit) Write() bool { return p.evaluation.write }

// hold checks the terms against a request's digest, as of now.
func (t *terms) hold(e *Evaluation, digest string) error {
	row := &e.session.row
	switch {
	case t.missionID != row.ID:
		return mission.Refuse(mission.TokenInvalid, "the permit was issued for another Mission").At("permit")
	case t.version != row.Version:
		return mission.Refuse(mission.StaleState, "the Mission changed state after the permit was issued, so it needs a new one").At("permit")
	case e.outside.Permit != nil && !time.Now().Before(e.outside.Permit.ValidUntil):
		return mission.Refuse(mission.PermitExpired, "the permit of the operator's decision point has expired").At(outsideConstraint).ForNow()
	case !time.Now().Before(t.validUntil):
		return mission.Refuse(mission.PermitExpired, "the permit has expired").At("permit")
	case t.digest != digest || t.grant != e.grants[0].Name:
		e.violated = e.session.lineage
		return mission.Refuse(mission.ParameterViolation, "the method, URL, content headers or body differ from those that the permit was issued for").At("permit")
	}
	return nil
}

var errConsumed = &mission.Refusal{Reason: mission.PermitConsumed, Detail: "the permit has been used", Constraint: "permit"}

// Spend is the last step before the send. It checks the permit against p.Action
// as it now is, charges the budgets, and records the decision; for a write it
// returns only once that record is on disk. A crash may waste a permit, but
// cannot reuse one.
func (p *Permit) Spend(ctx context.Context) error {
	e := p.evaluation
	if p.tried.Swap(true) {
		return errConsumed
	}
	digest := p.Action.digest()
	if err := e.session.Check(); err != nil {
		return err
	}
	if err := p.terms.hold(e, digest); err != nil {
		return err
	}
	if err := p.consume(ctx); errors.Is(err, errApprovalEnded) {
		return e.approvalEnded()
	} else if err != nil {
		return err
	}
	// The store may have kept the permit waiting past its end.
	err := p.terms.hold(e, digest)
	if err == nil {
		// A client that hangs up now must not leave the record in doubt.
		err = e.recordPermit(context.WithoutCancel(ctx), p.terms)
	}
	if err != nil {
		p.refund(ctx)
		return err
	}
	p.spentAt = time.Now()
	return nil
}

// consume uses up, in one transaction, all that this send takes from the store.
func (p *Permit) consume(ctx context.Context) error {
	e := p.evaluation
	if p.Answer != nil {
		return nil
	}
	if !e.owesForName() && p.terms.presentedID == "" && e.approval.ID == "" && e.outsideUseLimit() == 0 {
		if p.charges = e.charges(); len(p.charges) == 0 {
			return nil
		}
		return e.point.charge(e, p.charges)
	}
	err := e.point.apply(ctx, func(c *change) (err error) {
		if err := e.session.stillCurrent(c.Reader); err != nil {
			return err
		}
		if err := p.terms.spend(c.Tx); err != nil {
			return err
		}
		if err := e.useOutside(c.Tx, p.terms.validUntil); err != nil {
			return err
		}
		if e.approval.ID != "" {
			if err := e.useApproval(c); err != nil {
				return err
			}
		}
		if p.charges, err = e.affordable(c.Reader); err != nil {
			return err
		}
		return e.pay(c.Tx, p.charges)
	})
	if err == nil && e.owesForName() {
		e.session.paidNames.Store(e.url.Host, true)
	}
	return err
}

func (t *terms) unspent(r store.Reader) error {
	spent, err := r.PermitSpent(t.presentedID)
	if spent {
		return errConsumed
	}
	return err
}

func (t *terms) spend(tx store.Tx) error {
	if t.presentedID == "" {
		return nil
	}
	if err := t.unspent(tx.Reader); err != nil {
		return err
	}
	return tx.SpendPermit(t.presentedID, t.validUntil)
}
