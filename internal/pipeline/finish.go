package pipeline

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/record/requestlog"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/mission"
)

// Finish records how the evaluation ended, and acts on on_violation. It returns what to tell the
// client, which is nil when err is.
func (e *Evaluation) Finish(ctx context.Context, result requestlog.Result, err error) *mission.Refusal {
	ctx = context.WithoutCancel(ctx)
	e.Release()
	p, record, refusal := e.pipeline, &e.record, e.pipeline.asRefusal(err)
	spent := e.permit != nil && !e.permit.spentAt.IsZero()
	if e.permit != nil {
		e.permit.settle(ctx, result, refusal == nil)
	}
	switch {
	case spent:
		err = record.Execution(e.permit.Plan, e.permit.spentAt, result, refusal)
	case refusal != nil:
		err = e.recordRefusal(ctx, err, refusal)
	default:
		// A tunnel opened, or the request was for the gateway itself: nothing crossed.
		return nil
	}
	if err != nil {
		p.db.Logger.Error("cannot record how a request ended", zap.String("evaluation_id", record.ID), zap.Error(err))
	}
	if refusal == nil && e.permit.Plan.Answer != nil {
		// No destination was reached, so there is none to report as permitted.
		return nil
	}
	if refusal != nil && record.Grant != nil {
		refusal = record.Grant.Details().Present(refusal)
	}
	p.report(Verdict{
		MissionID: record.Subject.ID(), EvaluationID: record.ID, Method: safetext.Clip(record.Method),
		Destination: record.Origin, Path: safetext.Clip(record.Target.Path()), Permitted: spent, Left: result.Left, Refusal: refusal,
	})
	return refusal
}

// updateRecord brings in what the steps after the decision have added.
func (e *Evaluation) updateRecord() {
	if e.decider != nil {
		e.record.Tainted = e.decider.session.Family().TaintedBy != ""
	}
	if permit := e.permit; permit != nil {
		if e.record.Digest, e.record.ExternalID = permit.Plan.Digest, permit.external.EvaluationID; permit.hold != nil {
			e.record.Approval = &evidence.ApprovalRef{ID: permit.hold.Row.ID, Approver: permit.hold.Row.DecidedBy}
		}
	}
}

var reactionStates = map[mission.Reaction]mission.State{mission.Suspend: mission.Suspended, mission.Revoke: mission.Revoked}

// recordRefusal applies on_violation before the agent hears of its refusal, and writes the denial
// right before the change of state.
func (e *Evaluation) recordRefusal(ctx context.Context, cause error, refusal *mission.Refusal) error {
	e.record.Findings = e.findings(cause)
	e.updateRecord()
	var reacting []decide.Mission
	if denial, denied := errors.AsType[*decide.Denial](cause); denied && refusal.Reason == mission.ParameterViolation {
		reacting = slices.DeleteFunc(slices.Clone(denial.Violated), func(m decide.Mission) bool { return reactionStates[m.Spec.OnViolation] == "" })
	}
	if len(reacting) == 0 {
		return e.record.Deny(refusal)
	}
	denial := e.record.Denial(refusal)
	err := e.pipeline.db.Apply(ctx, func(c *state.Change) error {
		c.AwaitAcks = true
		c.Record(denial)
		for _, m := range reacting {
			row, err := c.Mission(m.ID)
			if err == nil {
				err = c.Stop(&row, reactionStates[m.Spec.OnViolation], state.Cause{Text: "on_violation, after a parameter_violation", EvaluationID: e.record.ID})
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, state.ErrUnrecorded) {
		// The store did not take the change, so at least this gateway stops.
		e.decider.session.Cut(mission.Refuse(mission.MissionInactive, "the Mission was stopped after a parameter_violation"))
		err = errors.Join(err, e.pipeline.records.Log.Append(denial))
	}
	return err
}
