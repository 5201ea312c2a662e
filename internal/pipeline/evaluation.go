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

// Evaluation follows one request from its first byte to its records. Finish is always due. It
// belongs to one goroutine.
type Evaluation struct {
	pipeline *Pipeline
	options  *Options
	record   requestlog.Request
	// decider is nil until the Mission is known.
	decider *decider
	permit  *Permit
}

// Begin starts an evaluation. method is for the record of an early refusal.
func (p *Pipeline) Begin(method string) *Evaluation {
	e := &Evaluation{pipeline: p, options: p.options.Load(), record: requestlog.Request{Writer: &p.records, ID: evidence.NewID("evl_"), Method: method}}
	e.record.Write = !mission.IsReadMethod(method)
	return e
}

// ID returns the evaluation_id, which joins a response to its records.
func (e *Evaluation) ID() string { return e.record.ID }

// Identify is Pipeline.Session for this evaluation. The target may be zero.
func (e *Evaluation) Identify(claim lease.Claim, target mission.URL) (*lease.Session, error) {
	if e.record.Target = target; target.Host != "" {
		e.record.Origin = target.Origin.String()
	}
	session, err := e.pipeline.Session(claim)
	if session != nil {
		e.decider = newDecider(e.pipeline, session, e.options.Settings)
		// Until a grant is found, the path may be that of a signed Location.
		e.record.Subject, e.record.Redirected = session.Subject, session.Missions().FollowTo(target.Origin)
	}
	return session, err
}

// Connect decides whether a tunnel to the target may open. If it opens only so that a request in
// it can be refused, ungranted is that refusal.
func (e *Evaluation) Connect() (ungranted *mission.Refusal, err error) {
	reach, err := decide.Connect(e.decider.session.Missions(), time.Now(), e.record.Target.Origin)
	if err == nil && !reach.Proceed {
		return nil, reach.Refusal
	}
	return reach.Refusal, err
}

// Match finds the grants for the target, so that a request without one is refused before its body is read.
func (e *Evaluation) Match(method string) (*decide.Coverage, error) {
	e.record.Method = method
	coverage, err := e.decider.match(method, e.record.Target)
	if err == nil {
		e.record.Findings = coverage.Findings
	}
	return coverage, err
}

// MatchToExplain is Match for a request whose body has this size, or -1. If no grant covers it, it is
// still read where it can be put to a person, or is short, so that its refusal can say what would allow it.
func (e *Evaluation) MatchToExplain(method string, size int64, expectsContinue bool) (*decide.Coverage, error) {
	coverage, err := e.Match(method)
	if !e.explains(err) {
		return coverage, err
	}
	if (e.decider.missions.Asks() && size <= e.options.ParsedBodyBytes) || (size >= 0 && size <= maxExplainedBytes && !expectsContinue) {
		return &decide.Coverage{Ruled: true}, nil
	}
	(&ungranted{Evaluation: e, request: decide.Request{Message: inspect.Message{Method: method, URL: e.record.Target, Body: inspect.NewBody(nil)}}}).propose()
	return nil, err
}

// explains reports a refusal that an addition to a root Mission might lift.
func (e *Evaluation) explains(err error) bool {
	missions := e.decider.missions
	return err != nil && e.findings(err).Ungranted && len(missions.Chain) == 1 && missions.Explains() && e.options.Policy.Profiles != nil
}

// Run is the path of every request that leaves the gateway.
func (e *Evaluation) Run(ctx context.Context, input Input, transport Transport) error {
	permit, err := e.Authorize(ctx, input, transport.LookUp)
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
	e.Release()
	if err := transport.Send(permit); err != nil {
		return err
	}
	if err := permit.CommitTaint(ctx); err != nil {
		return err
	}
	return transport.Relay(permit)
}

// Authorize decides a request, and obtains all that its plan asks for first.
func (e *Evaluation) Authorize(ctx context.Context, input Input, lookUp LookUpFunc) (*Permit, error) {
	plan, err := e.decide(ctx, input, false, lookUp)
	permit := &Permit{Plan: plan, evaluation: e, session: e.decider.session}
	if e.explains(err) {
		u := ungranted{Evaluation: e, request: decide.Request{Message: input.Message}, whole: true}
		err = u.ask(ctx, permit, input, lookUp, err)
	}
	if err != nil {
		return nil, err
	}
	if e.permit = permit; permit.Plan.Answer != nil {
		return permit, nil
	}
	noteNumber(e.decider.session, permit.Plan)
	if permit.Plan.Approval != nil && permit.hold == nil {
		if err := permit.awaitApproval(ctx, input.ClientLeft); err != nil {
			return nil, err
		}
	}
	if e.options.AskPDP != nil {
		if err := consultPDP(ctx, permit, input.ClientLeft); err != nil {
			return nil, err
		}
	}
	permit.Plan = permit.Plan.Renewed(time.Now())
	return permit, nil
}

// DryRun returns what Authorize would start from, with quotas checked. It holds, spends and
// records nothing, and asks no external PDP.
func (e *Evaluation) DryRun(ctx context.Context, input Input, issuing bool, lookUp LookUpFunc) (*decide.Plan, error) {
	plan, err := e.decide(ctx, input, issuing, lookUp)
	if err == nil {
		err = budget.Check(e.pipeline.db.Store.Reader, plan.Charges)
	}
	if err != nil {
		return nil, err
	}
	return plan, nil
}

func (e *Evaluation) decide(ctx context.Context, input Input, issuing bool, lookUp LookUpFunc) (_ *decide.Plan, err error) {
	if input.Method != e.record.Method || input.URL.Origin != e.record.Target.Origin || input.URL.Path() != e.record.Target.Path() {
		return nil, errors.New("pipeline: the request is not the one that Match was asked about")
	}
	request := decide.Request{Message: input.Message, Issuing: issuing}
	if input.Permit != "" {
		if request.Permit, err = e.pipeline.readPermit(input.Permit); err != nil {
			return nil, err
		}
	}
	plan, err := e.decider.evaluate(ctx, request, lookUp)
	if err != nil {
		return nil, err
	}
	e.record.Findings = plan.Findings
	// Spend checks this again. Here it keeps a used permit from troubling a person.
	return plan, checkUnspent(e.pipeline.db.Store.Reader, &plan.Terms)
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
func (e *Evaluation) Ruling(plan *decide.Plan, err error) Ruling {
	found := e.findings(err)
	ruling := Ruling{Grant: found.Grant, Write: found.Write, Legs: found.Legs}
	if plan != nil {
		if ruling.Answer = plan.Answer; plan.Approval != nil {
			ruling.Approval = plan.Approval.Why
		}
	}
	return ruling
}

// findings returns what is known of the request, given the error of the latest step.
func (e *Evaluation) findings(err error) decide.Findings {
	if denial, denied := errors.AsType[*decide.Denial](err); denied {
		return denial.Findings
	}
	return e.record.Findings
}

// Release drops what was parsed, and frees its memory for other requests. It may be repeated.
func (e *Evaluation) Release() {
	if e.permit != nil && e.permit.Plan.Params != nil {
		plan := *e.permit.Plan
		plan.Params, e.permit.Plan = nil, &plan
	}
	if e.decider != nil {
		e.decider.memory.release()
	}
}
