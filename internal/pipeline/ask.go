package pipeline

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/addition"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/state/approval"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// ask holds the request until a person has answered, and then gives the permit its plan. Where
// nobody is to be asked it returns refused, which is the request's denial.
func (u *ungranted) ask(ctx context.Context, permit *Permit, input Input, lookUp LookUpFunc, refused error) (err error) {
	session, until := u.decider.session, time.Now().Add(u.options.ApprovalWait)
	for {
		if err := u.decider.memory.reserveToParse(ctx, &input.Message, inspect.RequestBody, u.options.ParsedBodyBytes); err != nil {
			return err
		}
		base, p := u.decider.missions, u.propose()
		if p == nil || !base.Asks() || input.Permit != "" || (u.options.Quiet != nil && u.options.Quiet(u.record.Origin, input.URL.Path())) {
			return refused
		}
		if permit.Plan, err = u.planUnder(ctx, p, input, lookUp); u.findings(err).Ungranted && isDenial(err) {
			u.record.Allow, u.ruledOut = nil, append(u.ruledOut, p.Target)
			continue
		} else if err != nil {
			return err
		}
		if err := permit.wait(ctx, u.question(p, base, permit.Plan, until), input.ClientLeft, func() bool { return session.Missions() != base }); err != nil {
			return err
		}
		hold := permit.hold
		approved := hold.Row.State == store.ApprovalApproved && !hold.Shared
		switch {
		case approved && hold.Row.Outcome.For == "":
			permit.once, u.record.Once = p.missions.Own().Spec, true
			return permit.takeApproval()
		case hold.Row.State == store.ApprovalDenied, !approved && !hold.Shared && hold.Row.State != store.ApprovalPending:
			return permit.takeApproval()
		}
		// Something has been added, or the question was about another request, which has had its answer.
		if err := cmp.Or(session.Check(), session.Revise()); err != nil {
			return err
		}
		u.decider.under(session.Missions())
		plan, err := u.decide(ctx, input, false, lookUp)
		if refused = err; u.explains(err) && !approved {
			continue
		} else if err != nil {
			return err
		}
		if permit.Plan = plan; approved {
			return permit.takeApproval()
		}
		if permit.hold = nil; hold.Shared {
			return nil
		}
		return hold.Withdraw(ctx)
	}
}

// planUnder returns the plan that the request would have with the addition, if the capability matrix allows that.
func (u *ungranted) planUnder(ctx context.Context, p *proposal, input Input, lookUp LookUpFunc) (*decide.Plan, error) {
	policy, base := &u.options.Policy, u.decider.missions
	if err := u.decider.session.RefreshFamily(); err != nil {
		return nil, err
	}
	verdict, err := decide.Admit(policy.Matrix, policy.Enforcement, p.missions.Own().Spec, nil, *u.decider.session.Family())
	if err == nil && !verdict.Manifest.Allowed {
		err = mission.Refuse(mission.CapabilityMatrixRefusal, "no grant of this Mission covers this request, and none can be added: %s", policy.Matrix.Advice(verdict.Manifest))
	}
	if err != nil {
		return nil, err
	}
	u.decider.under(p.missions)
	defer u.decider.under(base)
	plan, err := u.decide(ctx, input, false, lookUp)
	if u.record.Revision = base.Own().Spec.Revision(); err != nil {
		if denial, denied := errors.AsType[*decide.Denial](err); denied {
			denial.Revision, denial.Grant = u.record.Revision, nil
		}
		return nil, err
	}
	why := "no grant covers it: the agent chose this destination, and has read nothing untrusted through the gateway"
	if cause := u.decider.session.Family().TaintedBy; cause != "" {
		why = "no grant covers it: the agent chose this destination, after it had read untrusted content (" + cause + ")"
	}
	return plan.WithApproval(why, u.options.ParsedBodyBytes)
}

func (u *ungranted) question(p *proposal, base *decide.Missions, plan *decide.Plan, until time.Time) approval.Question {
	q := approval.Question{Facts: factsOf(plan, u.decider.session), Until: until}
	q.Facts.Ungranted, q.Facts.Summary, q.Facts.ForMission = p.kind, strings.TrimSuffix(p.Summary, addition.AnyParameters), !p.onceOnly
	if !p.onceOnly {
		q.Offers.Narrowest = &p.Addition
	}
	switch {
	case plan.Write:
	case p.kind == "package" && plan.Root().Details().Package.Kind == "gomod":
		like, delay := addition.LikeModules(p.Target.Package.Name)
		q.Facts.Like = p.Target.Package.Entry + ":" + like
		time.Sleep(delay)
	case p.kind == "package":
		q.Facts.Like = p.Target.Package.Entry + ":" + p.Target.Package.Name
	case p.kind == "operation":
		q.Facts.Like = strings.Join(p.Target.Words(), " ")
	default:
		q.Facts.Like = u.record.Origin
		if host := addition.ForHost(base.Own().Spec, &plan.Request); host != nil {
			a, err := addition.Compiler{}.Compile(*host, base.Own().Spec)
			if q.Facts.ForHost = err == nil; q.Facts.ForHost {
				q.Offers.Host = &a
			}
		}
	}
	q.Facts.ForProject = (q.Facts.ForMission || q.Facts.ForHost) && u.decider.session.Row.Project != ""
	return q
}
