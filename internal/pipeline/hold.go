package pipeline

import (
	"context"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/state/approval"
	"github.com/egress-pep/egress-pep/internal/state/budget"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// These bound the values by which a list tells held requests apart.
	maxBoundValues, maxBoundValueBytes = 4, 60
)

// awaitApproval holds the request for a person, and narrows it to the headers that they were shown.
func (p *Permit) awaitApproval(ctx context.Context, clientLeft <-chan struct{}) error {
	question := approval.Question{Facts: factsOf(p.Plan, p.session), Until: time.Now().Add(p.evaluation.options.ApprovalWait)}
	if err := p.wait(ctx, question, clientLeft, func() bool { return false }); err != nil {
		return err
	}
	return p.takeApproval()
}

// wait completes the question with the plan's request, and returns what Hold.Wait does.
func (p *Permit) wait(ctx context.Context, question approval.Question, clientLeft <-chan struct{}, isOver func() bool) (err error) {
	e, body := p.evaluation, p.Plan.Request.Body
	// Nobody is asked about a request that could not be sent anyway.
	if err := budget.Check(e.pipeline.db.Store.Reader, p.Plan.Charges); err != nil {
		return err
	}
	// The second copy is the store's.
	if err := e.decider.memory.reserve(ctx, 2*body.Size); err != nil {
		return err
	}
	if question.Body, err = body.Bytes(e.options.ParsedBodyBytes); err != nil {
		return err
	}
	question.Plan, e.permit = p.Plan, p
	if p.hold, err = approval.Open(ctx, e.pipeline.db, p.session, question); err != nil {
		return err
	}
	if p.hold.New {
		if p.session.Meter.Logged(len(question.Body)); e.options.OnApproval != nil {
			e.options.OnApproval(p.hold.Row.ID)
		}
	}
	if !e.decider.memory.setAside() {
		// The approval stays open for a repeat.
		question.Until = time.Now()
	}
	return p.hold.Wait(ctx, e.pipeline.Lease.Sessions, question.Until, clientLeft, isOver)
}

func (p *Permit) takeApproval() error {
	shown, err := p.hold.Shown()
	if err == nil {
		p.Plan = p.Plan.WithHeader(shown)
	}
	return err
}

func factsOf(plan *decide.Plan, session *lease.Session) store.ApprovalFacts {
	facts := store.ApprovalFacts{Summary: plan.Root().Details().Description, Credential: plan.Credential, TaintedBy: session.Family().TaintedBy}
	if !plan.Redirected {
		facts.Path = safetext.Clip(plan.Request.URL.Path())
	}
	var add func(name string, v mission.Value)
	add = func(name string, v mission.Value) {
		if v.Scalar() && len(facts.Bound) < maxBoundValues && plan.Root().Params.Binds(name) {
			if len(v.Text) > maxBoundValueBytes {
				v.Text = v.Text[:maxBoundValueBytes] + "..."
			}
			facts.Bound = append(facts.Bound, safetext.Line(name+"="+v.Text))
		}
		for i := 0; i < len(v.Items) && len(facts.Bound) < maxBoundValues; i++ {
			add(name, v.Items[i])
		}
		for i := 0; i < len(v.Members) && len(facts.Bound) < maxBoundValues; i++ {
			add(safetext.Clip(name+"."+v.Members[i].Name), v.Members[i].Value)
		}
	}
	for _, param := range plan.Params {
		add(param.Name, param.Value)
	}
	return facts
}
