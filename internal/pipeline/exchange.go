package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/record/requestlog"
	"github.com/egress-pep/egress-pep/internal/state/budget"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

// Transport is a front end's way to send a permitted request, and to answer its client.
type Transport interface {
	// LookUp sends a profile's own question to the request's host, with the grant's credential.
	LookUp(grant *mission.Grant, question []byte) ([]byte, error)
	// Answer gives the client a response of the gateway's own.
	Answer(*mission.Answer) error
	// Prepare fetches the plan's credential, if it has one. It sends nothing to the upstream.
	Prepare(*Permit) error
	// Send returns once the upstream has begun to respond. It passes nothing on to the client.
	Send(*Permit) error
	// Relay passes the response on, through the plan's inspectors.
	Relay(*Permit) error
}

// Input is a whole request, as a front end has read it.
type Input struct {
	inspect.Message
	// Permit is the Mission-Permit header, if there was one.
	Permit string
	// ClientLeft, if set, ends a wait for a person when it closes.
	ClientLeft <-chan struct{}
}

// LookUpFunc is Transport.LookUp. It is nil when nothing may be sent.
type LookUpFunc func(grant *mission.Grant, question []byte) ([]byte, error)

// Exchange follows one request from its first byte to its records. Finish is always due. It
// belongs to one goroutine.
type Exchange struct {
	pipeline *Pipeline
	options  *Options
	record   requestlog.Request
	// decider is nil until the Mission is known.
	decider *decider
	permit  *Permit
}

// Begin starts an exchange. method is for the record of an early refusal.
func (p *Pipeline) Begin(method string) *Exchange {
	x := &Exchange{pipeline: p, options: p.options.Load(), record: requestlog.Request{Writer: &p.records, ID: evidence.NewID("evl_"), Method: method}}
	x.record.Write = !mission.IsReadMethod(method)
	return x
}

// ID returns the evaluation_id, which joins a response to its records.
func (x *Exchange) ID() string { return x.record.ID }

// Identify is Pipeline.Session for this exchange. The target may be zero.
func (x *Exchange) Identify(claim lease.Claim, target mission.URL) (*lease.Session, error) {
	if x.record.Target = target; target.Host != "" {
		x.record.Origin = target.Origin.String()
	}
	session, err := x.pipeline.Session(claim)
	if session != nil {
		x.decider = newDecider(x.pipeline, session, x.options.Settings)
		// Until a grant is found, the path may be that of a signed Location.
		x.record.Subject, x.record.Redirected = session.Subject, session.FollowTo(target.Origin)
	}
	return session, err
}

// Connect decides whether a tunnel to the target may open. If it opens only so that a request in
// it can be refused, ungranted is that refusal.
func (x *Exchange) Connect() (ungranted *mission.Refusal, err error) {
	reach, err := decide.Connect(x.decider.session.Missions, time.Now(), x.record.Target.Origin)
	if err == nil && !reach.Proceed {
		return nil, reach.Refusal
	}
	return reach.Refusal, err
}

// Match finds the grants for the target, so that a request without one is refused before its body is read.
func (x *Exchange) Match(method string) (*decide.Coverage, error) {
	x.record.Method = method
	coverage, err := x.decider.match(method, x.record.Target)
	if err == nil {
		x.record.Findings = coverage.Findings
	}
	return coverage, err
}

// Run is the path of every request that leaves the gateway.
func (x *Exchange) Run(ctx context.Context, input Input, transport Transport) error {
	permit, err := x.Authorize(ctx, input, transport.LookUp)
	if err != nil {
		return err
	}
	if answer := permit.Plan.Answer; answer != nil {
		if err := permit.Spend(ctx, permit.Plan.Request); err != nil {
			return err
		}
		return transport.Answer(answer)
	}
	// Charging comes first, so that no credential is minted for a request over its quota.
	if err := permit.Charge(); err != nil {
		return err
	}
	// Spending comes last, so that a missing secret wastes no approval. Finish refunds the charges.
	if err := transport.Prepare(permit); err != nil {
		return err
	}
	if err := permit.Spend(ctx, permit.Plan.Request); err != nil {
		return err
	}
	x.Release()
	if err := transport.Send(permit); err != nil {
		return err
	}
	if err := permit.CommitTaint(ctx); err != nil {
		return err
	}
	return transport.Relay(permit)
}

// Authorize decides a request, and obtains all that its plan asks for first.
func (x *Exchange) Authorize(ctx context.Context, input Input, lookUp LookUpFunc) (*Permit, error) {
	plan, err := x.decide(ctx, input, false, lookUp)
	if err != nil {
		return nil, err
	}
	permit := &Permit{Plan: plan, exchange: x, session: x.decider.session}
	if x.permit = permit; plan.Answer != nil {
		return permit, nil
	}
	if plan.Approval != nil {
		if err := permit.awaitApproval(ctx, input.ClientLeft); err != nil {
			return nil, err
		}
	}
	if x.options.AskPDP != nil {
		if err := consultPDP(ctx, permit, input.ClientLeft); err != nil {
			return nil, err
		}
	}
	permit.Plan = permit.Plan.Renewed(time.Now())
	return permit, nil
}

// DryRun returns what Authorize would start from, with quotas checked. It holds, spends and
// records nothing, and asks no external PDP.
func (x *Exchange) DryRun(ctx context.Context, input Input, issuing bool, lookUp LookUpFunc) (*decide.Plan, error) {
	plan, err := x.decide(ctx, input, issuing, lookUp)
	if err == nil {
		err = budget.Check(x.pipeline.db.Store.Reader, plan.Charges)
	}
	if err != nil {
		return nil, err
	}
	return plan, nil
}

func (x *Exchange) decide(ctx context.Context, input Input, issuing bool, lookUp LookUpFunc) (_ *decide.Plan, err error) {
	if input.Method != x.record.Method || input.URL.Origin != x.record.Target.Origin || input.URL.Path() != x.record.Target.Path() {
		return nil, errors.New("pipeline: the request is not the one that Match was asked about")
	}
	request := decide.Request{Message: input.Message, Issuing: issuing}
	if input.Permit != "" {
		if request.Permit, err = x.pipeline.readPermit(input.Permit); err != nil {
			return nil, err
		}
	}
	plan, err := x.decider.evaluate(ctx, request, lookUp)
	if err != nil {
		return nil, err
	}
	x.record.Findings = plan.Findings
	// Spend checks this again. Here it keeps a used permit from troubling a person.
	return plan, checkUnspent(x.pipeline.db.Store.Reader, &plan.Terms)
}

// Ruling is permits.Ruling, which this package cannot import.
type Ruling struct {
	Grant    *mission.Grant
	Write    bool
	Legs     mission.Legs
	Approval string
	Answer   *mission.Answer
}

// Ruling sums up the result of DryRun.
func (x *Exchange) Ruling(plan *decide.Plan, err error) Ruling {
	found := x.findings(err)
	ruling := Ruling{Grant: found.Grant, Write: found.Write, Legs: found.Legs}
	if plan != nil {
		if ruling.Answer = plan.Answer; plan.Approval != nil {
			ruling.Approval = plan.Approval.Why
		}
	}
	return ruling
}

// findings returns what is known of the request, given the error of the latest step.
func (x *Exchange) findings(err error) decide.Findings {
	if denial, denied := errors.AsType[*decide.Denial](err); denied {
		return denial.Findings
	}
	return x.record.Findings
}

// Release drops what was parsed, and frees its memory for other requests. It may be repeated.
func (x *Exchange) Release() {
	if x.permit != nil && x.permit.Plan.Params != nil {
		plan := *x.permit.Plan
		plan.Params, x.permit.Plan = nil, &plan
	}
	if x.decider != nil {
		x.decider.memory.release()
	}
}
