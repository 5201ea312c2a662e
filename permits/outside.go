package permits

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/authzen"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	outsideConstraint = "decision_point"
	// maxOutsideUses bounds how often one outside permit is taken, whatever its use_limit.
	maxOutsideUses = 100
)

// consultOutside gets the outside decision point's permit, if there is such a point.
// It can only narrow: it is asked about nothing that the Mission refuses.
func (e *Evaluation) consultOutside(ctx context.Context) error {
	if e.options.AskOutside == nil {
		return nil
	}
	if err := e.askOutside(ctx); err != nil {
		return err
	}
	if answer := &e.outside; answer.Reason == mission.ApprovalRequired && !answer.OwnApprovals && !answer.Terminate && e.approval.ID == "" {
		if err := e.hold(ctx, "the operator's decision point asks for that"); err != nil {
			return err
		}
		if err := e.askOutside(ctx); err != nil {
			return err
		}
	}
	if e.outside.Terminate {
		root := e.session.lineage[len(e.session.lineage)-1]
		if _, err := e.point.authority.Revoke(context.WithoutCancel(ctx), root.id, "the outside decision point"); err != nil {
			return err
		}
	}
	return e.outsideRefusal()
}

func (e *Evaluation) askOutside(ctx context.Context) error {
	question, err := e.question()
	if err != nil {
		return err
	}
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	defer e.session.OnCut(cancel)()
	text, err := e.options.AskOutside(asking, e.id, question)
	if e.outside = (authzen.Answer{}); err == nil {
		e.outside, err = authzen.ParseAnswer(text, e.digest)
	}
	if err == nil {
		return nil
	}
	if err := e.session.Check(); err != nil {
		return err
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	e.point.authority.logger.Warn("the outside decision point gave no decision", zap.String("evaluation_id", e.id), zap.Error(err))
	return mission.Refuse(mission.PDPUnreachable, "the operator's decision point gave no decision").At(outsideConstraint).WithStatus(503)
}

func (e *Evaluation) outsideRefusal() error {
	answer := &e.outside
	refusal := mission.Refuse(answer.Reason, "the operator's decision point denied this request").At(outsideConstraint)
	switch {
	case answer.Terminate:
		refusal.Detail = "the operator's decision point ended the Mission"
	case answer.Void != "":
		e.point.authority.logger.Warn("a permit of the outside decision point is void", zap.String("evaluation_id", e.id), zap.String("cause", answer.Void))
		refusal.Detail = "the operator's decision point gave a permit that the gateway cannot honour"
	case answer.Permit != nil:
		return nil
	case answer.RetryAfter > 0:
		refusal.Detail += " for the next " + safetext.Duration(answer.RetryAfter)
	}
	refusal.Passing = answer.Retry && !answer.Terminate
	return refusal
}

// narrowTo ends the terms when the outside permit does, if that is sooner.
func (t *terms) narrowTo(outside *authzen.Permit) *terms {
	if outside != nil && outside.ValidUntil.Before(t.validUntil) {
		t.validUntil = outside.ValidUntil
	}
	return t
}

func (e *Evaluation) outsideUseLimit() int {
	if e.outside.Permit == nil {
		return 0
	}
	return min(e.outside.Permit.UseLimit, maxOutsideUses)
}

// useOutside counts a use of the outside permit, which a decision point may hand out
// again, also to another gateway.
func (e *Evaluation) useOutside(tx store.Tx, validUntil time.Time) error {
	for use := range e.outsideUseLimit() {
		id := fmt.Sprintf("outside %s %d", e.outside.EvaluationID, use)
		if spent, err := tx.PermitSpent(id); err != nil {
			return err
		} else if !spent {
			return tx.SpendPermit(id, validUntil)
		}
	}
	if e.outsideUseLimit() == 0 {
		return nil
	}
	return mission.Refuse(mission.PermitConsumed, "the operator's decision point gave a permit that has been used").At(outsideConstraint)
}
