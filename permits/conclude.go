package permits

import (
	"context"
	"errors"
	"strings"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
)

// Result is what became of a request after its permit was spent.
type Result struct {
	// Left is set once any of the request may have reached the upstream.
	Left                     bool
	Status                   int
	BytesSent, BytesReceived int64
	// Tokens is what a metered response reported.
	Tokens int64
}

// Verdict sums up one request or DNS query. An agent may have chosen its text.
type Verdict struct {
	MissionID    string
	EvaluationID string
	// Method is "DNS" for a query, and Destination then the name; otherwise
	// Destination is the origin.
	Method, Destination string
	// Path is the request's, without its query.
	Path      string
	Permitted bool
	// Refusal is why the request was refused or, if it was permitted, failed.
	Refusal *mission.Refusal
}

// Conclude records how the request ended, acts on on_violation, and returns what
// to tell the client, which is nil when err is.
func (e *Evaluation) Conclude(ctx context.Context, result Result, err error) *mission.Refusal {
	ctx = context.WithoutCancel(ctx)
	refusal := e.point.asRefusal(err)
	permitted := e.permit != nil && !e.permit.spentAt.IsZero()
	switch {
	case permitted:
		if !result.Left {
			e.permit.refund(ctx)
		} else if e.permit.Metered {
			e.settleTokens(ctx, result, refusal == nil)
		}
		execution := e.executionEvent(result, refusal)
		e.logged(execution.Members)
		err = e.point.log.Append(execution)
	case refusal != nil:
		err = e.recordRefusal(ctx, refusal)
	default:
		// A tunnel opened, or the gateway answered by itself: nothing crossed.
		return nil
	}
	if err != nil {
		e.point.authority.logger.Error("cannot record how a request ended", zap.String("evaluation_id", e.id), zap.Error(err))
	}
	if refusal == nil && e.answer != nil {
		// No destination was reached, so there is none to report as permitted.
		return nil
	}
	if grant, _ := e.nearestGrant(); grant != nil && refusal != nil {
		refusal = grant.Details().Present(refusal)
	}
	verdict := Verdict{MissionID: e.missionID(), EvaluationID: e.id, Method: safetext.Clip(e.method), Destination: e.audience(), Path: safetext.Clip(e.url.Path()), Permitted: permitted, Refusal: refusal}
	e.point.report(verdict)
	return refusal
}

func (p *Point) report(verdict Verdict) {
	if hear := p.options.Load().OnVerdict; hear != nil {
		hear(verdict)
	}
}

// asRefusal keeps a fault's own text, which may name local files, from the agent.
func (p *Point) asRefusal(err error) *mission.Refusal {
	if refusal, ok := errors.AsType[*mission.Refusal](err); ok || err == nil {
		return refusal
	}
	if errors.Is(err, context.Canceled) {
		return mission.Refuse(mission.ChannelFailure, "the client hung up")
	}
	p.authority.logger.Error("refusing for a fault of the store, the audit log or the disk", zap.Error(err))
	return mission.Refuse(mission.StateUnavailable, "the gateway cannot use its store, its audit log or its disk")
}

func (e *Evaluation) recordRefusal(ctx context.Context, refusal *mission.Refusal) error {
	denial := e.refusalEvent(refusal)
	if refusal.Reason == mission.ParameterViolation {
		if reacted, err := e.react(ctx, denial); reacted {
			return err
		}
	}
	likeness := string(refusal.Reason) + " " + safetext.Short(e.method) + " " + e.audience()
	if strings.HasPrefix(refusal.Constraint, "limits.") {
		// A flood is counted under the key that stopped it.
		likeness = refusal.Constraint + " " + likeness
	}
	err := e.point.log.AppendRepeatable(likeness, denial)
	if e.emission != nil && !e.emission.Allowed {
		err = errors.Join(err, e.point.log.AppendRepeatable(evidence.TypeMatrixRefusal, e.emissionEvent()))
	}
	return err
}

var reactionStates = map[mission.Reaction]mission.State{mission.Suspend: mission.Suspended, mission.Revoke: mission.Revoked}

// react applies on_violation before the agent hears of its refusal, and writes
// the denial right before the change of state. It reports false if there is
// nothing to apply.
func (e *Evaluation) react(ctx context.Context, denial audit.Event) (reacted bool, err error) {
	var reacting []link
	for _, l := range e.violated {
		if reactionStates[l.spec.OnViolation] != "" {
			reacting = append(reacting, l)
		}
	}
	if reacting == nil {
		return false, nil
	}
	err = e.point.apply(ctx, func(c *change) error {
		c.settle = true
		c.record(denial)
		for _, l := range reacting {
			row, err := c.Mission(l.id)
			if err != nil {
				return err
			}
			if err := c.stop(&row, reactionStates[l.spec.OnViolation], cause{"on_violation, after a parameter_violation", e.id}); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil && !errors.Is(err, errUnrecorded) {
		// The store did not take the change, so at least this gateway stops.
		e.session.cut(mission.Refuse(mission.MissionInactive, "the Mission was stopped after a parameter_violation"))
		err = errors.Join(err, e.point.log.Append(denial))
	}
	return true, err
}

// Resolve decides whether a DNS query may be answered, and records that. A
// *mission.Refusal with the reason StaleState or StateUnavailable is a fault,
// QuotaExceeded means "not now", and any other is a "no". Under on_ungranted: explain,
// a name that is recorded as refused still gets the gateway's address.
func (p *Point) Resolve(claim Claim, name string) *mission.Refusal {
	session, err := p.identify(claim)
	if err == nil {
		err = session.Check()
	}
	if err == nil {
		err = session.meter.Query()
	}
	explained := false
	if err == nil {
		host, parseErr := mission.ParseHost(name)
		if _, isAddr := host.Addr(); parseErr != nil || isAddr || !session.reaches(host, 0) {
			explained = parseErr == nil && !isAddr && session.Explains()
			err = mission.Refuse(mission.OutOfAuthority, "no grant of this Mission covers the name")
		}
	}
	verdict := Verdict{Method: "DNS", Destination: safetext.Clip(name), Refusal: p.asRefusal(err)}
	if err := p.recordQuery(session, &verdict); err != nil && (verdict.Refusal == nil || explained) {
		verdict.Refusal, explained = p.asRefusal(err), false
	}
	verdict.Permitted = verdict.Refusal == nil
	if p.report(verdict); explained {
		return nil
	}
	return verdict.Refusal
}
