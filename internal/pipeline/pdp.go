package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/authzen"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	pdpConstraint = "decision_point"
	// maxExternalUses bounds how often one permit of an external PDP is taken, whatever its use_limit.
	maxExternalUses = 100
)

// consultPDP gets the external PDP's permit. That can only narrow: it is asked about nothing
// that the Mission refuses.
func consultPDP(ctx context.Context, p *Permit, clientLeft <-chan struct{}) error {
	e, answer := p.evaluation, &p.external
	if err := askPDP(ctx, p); err != nil {
		return err
	}
	if answer.Reason == mission.ApprovalRequired && !answer.OwnApprovals && !answer.Terminate && p.hold == nil {
		plan, err := p.Plan.WithApproval("the operator's decision point asks for that", e.options.ParsedBodyBytes)
		if err != nil {
			return err
		}
		p.Plan = plan
		if err := p.awaitApproval(ctx, clientLeft); err != nil {
			return err
		}
		if err := askPDP(ctx, p); err != nil {
			return err
		}
	}
	refusal := mission.Refuse(answer.Reason, "the operator's decision point denied this request").At(pdpConstraint)
	switch {
	case answer.Terminate:
		refusal.Detail = "the operator's decision point ended the Mission"
		_, err := e.pipeline.db.Transition(context.WithoutCancel(ctx), p.session.Missions().Root().ID, func(c *state.Change, root *store.Mission) error {
			return c.Stop(root, mission.Revoked, state.Cause{Text: "revoked by the outside decision point"})
		})
		return cmp.Or[error](err, refusal)
	case answer.Void != "":
		e.pipeline.db.Logger.Warn("a permit of the outside decision point is void", zap.String("evaluation_id", e.ID()), zap.String("cause", answer.Void))
		refusal.Detail = "the operator's decision point gave a permit that the gateway cannot honour"
	case answer.Permit != nil:
		return nil
	case answer.RetryAfter > 0:
		refusal.Detail += " for the next " + safetext.Duration(answer.RetryAfter)
	}
	refusal.Passing = answer.Retry
	return refusal
}

// askPDP leaves the answer in p.external.
func askPDP(ctx context.Context, p *Permit) error {
	e, session := p.evaluation, p.session
	// The question states the Mission's state and taint as fresh.
	readAt := time.Now()
	if err := cmp.Or(session.CheckStore(e.pipeline.db.Store.Reader), session.RefreshFamily()); err != nil {
		return err
	}
	about := authzen.About{
		Plan: p.Plan, Missions: session.Missions(), Ref: session.Subject.Mission, User: session.Row.Subject,
		GatewayID: e.pipeline.Lease.GatewayID(), Tainted: session.Family().TaintedBy != "", ReadAt: readAt, ParsedBodyBytes: e.options.ParsedBodyBytes,
	}
	if p.hold != nil {
		about.Approval = &authzen.Approval{ID: p.hold.Row.ID, ApprovedUntil: p.hold.Row.ExpiresAt}
	}
	question, err := about.Question()
	if err != nil {
		return err
	}
	asking, cancel := context.WithCancel(ctx)
	defer cancel()
	defer session.OnCut(cancel)()
	text, err := e.options.AskPDP(asking, e.ID(), question)
	if p.external = (authzen.Answer{}); err == nil {
		p.external, err = authzen.ParseAnswer(text, p.Plan.Digest)
	}
	if err == nil {
		return nil
	}
	if err := cmp.Or(session.Check(), context.Cause(ctx)); err != nil {
		return err
	}
	e.pipeline.db.Logger.Warn("the outside decision point gave no decision", zap.String("evaluation_id", e.ID()), zap.Error(err))
	return mission.Refuse(mission.PDPUnreachable, "the operator's decision point gave no decision").At(pdpConstraint).WithStatus(503)
}

func externalUseLimit(answer *authzen.Answer) int {
	if answer.Permit == nil {
		return 0
	}
	return min(answer.Permit.UseLimit, maxExternalUses)
}

// useExternal counts a use of an external PDP's permit, which it may hand out again, also to
// another gateway.
func useExternal(tx store.Tx, answer *authzen.Answer, validUntil time.Time) error {
	if externalUseLimit(answer) == 0 {
		return nil
	}
	for use := range externalUseLimit(answer) {
		id := fmt.Sprintf("outside %s %d", answer.EvaluationID, use)
		if spent, err := tx.PermitSpent(id); err != nil {
			return err
		} else if !spent {
			return tx.SpendPermit(id, validUntil)
		}
	}
	return mission.Refuse(mission.PermitConsumed, "the operator's decision point gave a permit that has been used").At(pdpConstraint)
}
