package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/record/authzen"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/record/requestlog"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/approval"
	"github.com/egress-pep/egress-pep/internal/state/budget"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// locationRowBytes is more than an open Location takes in the store, beside its two URLs.
	locationRowBytes = 512
	maxOpenLocations = 1024
	vouchedRowBytes  = 128
)

// Permit allows one send of its plan's request.
type Permit struct {
	Plan *decide.Plan

	evaluation *Evaluation
	session    *lease.Session
	// hold is set if a person was asked, and external if an external PDP was.
	hold     *approval.Hold
	external authzen.Answer
	// once is set if the request is sent under a revision that the Mission does not have.
	once *mission.Spec

	charged bool
	tried   atomic.Bool
	// spentAt is set once the decision is on record, and the send may begin.
	spentAt time.Time
}

// ExternalID returns the external PDP's id for its permit, if one was asked.
func (p *Permit) ExternalID() string { return p.external.EvaluationID }

// MoveBody has the request's body read from a copy, so that the original can be freed.
func (p *Permit) MoveBody(data io.ReaderAt) {
	plan := *p.Plan
	plan.Request.Body.Data, p.Plan = data, &plan
}

// Charge takes the plan's charges, once. Evaluation.Finish gives them back if nothing is sent.
func (p *Permit) Charge() error {
	if p.charged {
		return nil
	}
	err := p.evaluation.pipeline.charges.Charge(p.session, p.Plan.Charges)
	p.charged = err == nil
	return err
}

// ChargeStream charges bytes that follow the opening, as on a WebSocket. Send them only if it succeeds.
func (p *Permit) ChargeStream(bytes int) error {
	return p.evaluation.pipeline.charges.Charge(p.session, p.Plan.StreamCharges(int64(bytes)))
}

// Spend is the last step before the send. It checks the permit against what is about to be sent,
// uses up all that may be used once, and records the decision. A crash may waste a permit, but
// cannot reuse one.
func (p *Permit) Spend(ctx context.Context, sending inspect.Message) error {
	if p.tried.Swap(true) {
		return consumed()
	}
	digest := sending.Digest()
	if err := p.check(digest); err != nil {
		return err
	}
	if err := p.Charge(); err != nil {
		return err
	}
	if err := p.noteSent(ctx); err != nil {
		return err
	}
	if p.hold != nil || p.Plan.Terms.PresentedID != "" || externalUseLimit(&p.external) > 0 {
		if err := p.evaluation.pipeline.db.Apply(ctx, p.consume); err != nil {
			return p.evaluation.pipeline.db.RecordIfRefused(err)
		}
	}
	// The store may have kept the permit waiting past its end.
	if err := p.check(digest); err != nil {
		return err
	}
	p.evaluation.updateRecord()
	// A client that hangs up now must not leave the record in doubt.
	if err := p.evaluation.record.Permit(context.WithoutCancel(ctx), p.Plan, p.validUntil()); err != nil {
		return err
	}
	p.spentAt = time.Now()
	return nil
}

func (p *Permit) check(digest string) error {
	if err := p.session.Check(); err != nil {
		return err
	}
	now := time.Now()
	if external := p.external.Permit; external != nil && !external.ValidUntil.IsZero() && !now.Before(external.ValidUntil) {
		return mission.Refuse(mission.PermitExpired, "the permit of the operator's decision point has expired").At(pdpConstraint).ForNow()
	}
	return p.Plan.CheckTerms(digest, now)
}

// validUntil is when the permit ends, or the external PDP's if that is sooner.
func (p *Permit) validUntil() time.Time {
	if external := p.external.Permit; external != nil && !external.ValidUntil.IsZero() && external.ValidUntil.Before(p.Plan.Terms.ValidUntil) {
		return external.ValidUntil
	}
	return p.Plan.Terms.ValidUntil
}

// consume uses up a presented permit, an external PDP's permit and an approval, all or none.
func (p *Permit) consume(c *state.Change) error {
	terms := &p.Plan.Terms
	if err := cmp.Or(p.session.CheckStore(c.Reader), checkUnspent(c.Reader, terms)); err != nil {
		return err
	}
	if terms.PresentedID != "" {
		if err := c.SpendPermit(terms.PresentedID, terms.ValidUntil); err != nil {
			return err
		}
	}
	if err := useExternal(c.Tx, &p.external, p.validUntil()); err != nil || p.hold == nil {
		return err
	}
	if p.once != nil {
		// What the request brings stays with the family.
		if _, err := c.Admit(&p.evaluation.options.Policy, &p.session.Row, p.once, "once", p.hold.Row.DecidedBy); err != nil {
			return err
		}
	}
	return p.hold.Use(c, p.evaluation.ID())
}

// CommitTaint must succeed before any part of the response is passed on.
func (p *Permit) CommitTaint(ctx context.Context) error {
	if !p.Plan.Taints || p.session.Family().TaintedBy != "" {
		return nil
	}
	cause := fmt.Sprintf("a response from %s, under the grant %s", p.Plan.Request.URL.Origin, safetext.Quote(p.Plan.Root().Name))
	err := p.evaluation.pipeline.db.Apply(ctx, func(c *state.Change) error {
		return c.TaintFamily(&p.session.Row, evidence.Taint{Cause: cause, EvaluationID: p.evaluation.ID()})
	})
	if err != nil {
		return err
	}
	return p.session.RefreshFamily()
}

// OpenLocations lets the family make the requests that the response names, on every gateway of the store.
func (p *Permit) OpenLocations(ctx context.Context, locations []inspect.Location, lifetime time.Duration) error {
	now := time.Now()
	for _, location := range locations {
		p.session.Meter.Logged(locationRowBytes + len(location.Source) + len(location.Sealed))
	}
	return p.evaluation.pipeline.db.Store.Write(ctx, func(tx store.Tx) error {
		for _, location := range locations {
			location.ExpiresAt = now.Add(lifetime)
			if err := tx.SaveRedirect(store.Redirect(location), now, maxOpenLocations); err != nil {
				return err
			}
		}
		return nil
	})
}

// Vouch gives the family the digests, on every gateway of the store.
func (p *Permit) Vouch(ctx context.Context, digests []string) error {
	if len(digests) == 0 {
		return nil
	}
	p.session.Meter.Logged(vouchedRowBytes * len(digests))
	return p.evaluation.pipeline.db.Store.Write(ctx, func(tx store.Tx) (err error) {
		for i := 0; err == nil && i < len(digests); i++ {
			err = tx.Vouch(p.session.Row.Family, digests[i])
		}
		return err
	})
}

// settle replaces what was charged with the real cost: nothing for a request that never left, and
// the reported tokens for one that did.
func (p *Permit) settle(ctx context.Context, result requestlog.Result, whole bool) {
	if !p.charged {
		return
	}
	p.charged = false
	var corrections []decide.Charge
	if result.Left {
		// A success that reports no tokens has hidden them, and so has a response that was cut.
		corrections = p.Plan.SettleTokens(result.Tokens, whole && (result.Tokens > 0 || result.Status >= 400), result.BytesReceived)
	}
	for _, c := range p.Plan.Charges {
		if c.Amount = -c.Amount; !result.Left && c.Host == "" {
			corrections = append(corrections, c)
		}
	}
	if db := p.evaluation.pipeline.db; len(corrections) > 0 {
		if err := budget.Adjust(ctx, db.Store, corrections); err != nil {
			db.Logger.Warn("cannot correct what a request was charged", zap.Error(err))
		}
	}
}
