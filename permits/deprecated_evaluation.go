package permits

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"slices"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/record/requestlog"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

// Action is a whole request, as it would be sent before custody adds to it.
//
// Deprecated: only the gateway needed this. Use package pep.
type Action struct {
	Method string
	URL    mission.URL
	// Header and Trailer have canonical names, and values in UTF-8.
	Header, Trailer map[string][]string
	Body            Body
	// Ask, if set, POSTs a question of the gateway's own to the URL, with the grant's
	// credential. A profile that checks ids needs it.
	Ask func(ctx context.Context, grant *mission.Grant, question []byte) ([]byte, error)
}

// Body is content that has been read to its end, and can no longer change.
//
// Deprecated: only the gateway needed this. Use package pep.
type Body struct {
	Data   io.ReaderAt
	Size   int64
	SHA256 [sha256.Size]byte
}

// Result is what became of a request after its permit was spent.
//
// Deprecated: only the gateway needed this. Use package pep.
type Result struct {
	// Left is set once any of the request may have reached the upstream.
	Left                     bool
	Status                   int
	BytesSent, BytesReceived int64
	// Tokens is what a metered response reported.
	Tokens int64
}

// Coverage is what the grants say of a request before its body is read.
//
// Deprecated: only the gateway needed this. Use package pep.
type Coverage struct {
	// Credentials names those that the request might be sent with.
	Credentials []string
	// Ruled is set when the body must be parsed.
	Ruled    bool
	coverage *decide.Coverage
}

// Lists reports whether the approver wrote a rule for the parameter.
func (c Coverage) Lists(name string) bool { return c.coverage != nil && c.coverage.Lists(name) }

func (a *Action) message() inspect.Message {
	return inspect.Message{Method: a.Method, URL: a.URL, Header: a.Header, Trailer: a.Trailer, Body: inspect.Body(a.Body)}
}

func (a Action) with(m inspect.Message) Action {
	return Action{Method: m.Method, URL: m.URL, Header: m.Header, Trailer: m.Trailer, Body: Body(m.Body), Ask: a.Ask}
}

func (a *Action) lookUp(ctx context.Context) pipeline.LookUpFunc {
	if a.Ask == nil {
		return nil
	}
	return func(grant *mission.Grant, question []byte) ([]byte, error) { return a.Ask(ctx, grant, question) }
}

// Evaluation follows one request from its first byte to its record. Its steps are Identify,
// Cover, Decide and Conclude; the last is always due. It belongs to one goroutine.
//
// Deprecated: only the gateway needed this. Use package pep.
type Evaluation struct {
	inner  *pipeline.Evaluation
	denial *decide.Denial
}

// ID returns the evaluation_id, which joins a response to its records.
func (e *Evaluation) ID() string { return e.inner.ID() }

// Identify finds the connection's Mission, and requires it to be active. The target, which
// may be zero, is for the record of a refusal.
func (e *Evaluation) Identify(claim Claim, target mission.URL) (*Session, error) {
	session, err := e.inner.Identify(lease.Claim(claim), target)
	if session == nil {
		return nil, err
	}
	// Callers compare sessions, so each has one wrapper.
	session.Wrapper.CompareAndSwap(nil, &Session{session: session})
	return session.Wrapper.Load().(*Session), err
}

// Reach decides whether a tunnel to the target may open.
func (e *Evaluation) Reach() error {
	_, err := e.inner.Connect()
	return err
}

// Cover finds the grants for the method and the target, under the Mission and under each ancestor.
func (e *Evaluation) Cover(method string) (Coverage, error) {
	coverage, err := e.inner.Match(method)
	if err != nil {
		return Coverage{}, e.unwrap(err)
	}
	return Coverage{coverage.Credentials, coverage.Ruled, coverage}, nil
}

// Rewrite applies the drop and set of the approver's profile, if the request would pass. Decide
// applies them in any case.
func (e *Evaluation) Rewrite(action Action) (Action, error) {
	plan, err := e.inner.DryRun(context.Background(), pipeline.Input{Message: action.message()}, true, nil)
	if err == nil && plan.Answer == nil {
		action.URL, action.Body = plan.Request.URL, Body(plan.Request.Body)
	}
	// Decide reports any refusal.
	return action, nil
}

// Decide judges the whole request, holding it for a person where that is called for. presented
// is the Mission-Permit header, if there was one.
func (e *Evaluation) Decide(ctx context.Context, action Action, presented string) (*Permit, error) {
	permit, err := e.inner.Authorize(ctx, pipeline.Input{Message: action.message(), Permit: presented}, action.lookUp(ctx))
	if err != nil {
		return nil, e.unwrap(err)
	}
	plan := permit.Plan
	if slices.ContainsFunc(plan.Grants, func(g *mission.Grant) bool { return g.Details().Answer != nil }) {
		return nil, mission.Refuse(mission.OutOfAuthority, "the grant only lets the gateway answer this request by itself")
	}
	p := &Permit{
		Action: action.with(plan.Request), Credential: plan.Credential, ExactHost: plan.ExactHost, Grant: plan.Root(),
		OutsideID: permit.ExternalID(), permit: permit, evaluation: e,
	}
	if plan.Answer != nil {
		// This is git's probe, which the caller sends. Its Action has nothing of the agent's.
		p.Credential, p.ExactHost = plan.Grant.Credential, plan.Root().URL.Host.Exact()
	}
	for _, grant := range plan.Grants {
		p.Metered = p.Metered || grant.Details().TokenBudget != mission.Unlimited
		if grant.Details().OnlyTools != nil {
			p.KeepsTool = plan.KeepsTool
		}
	}
	return p, nil
}

// Rehearse is Decide without effects: it holds, spends and records nothing, and asks no outside
// decision point. Ruling.Grant is set beside an error too, so that its rules can be shown.
func (e *Evaluation) Rehearse(ctx context.Context, action Action) (Ruling, error) {
	plan, err := e.inner.DryRun(ctx, pipeline.Input{Message: action.message()}, false, action.lookUp(ctx))
	return Ruling(e.inner.Ruling(plan, err)), e.unwrap(err)
}

// Issue is Decide for a request that the agent will send later, and returns the permit that it
// must present.
func (e *Evaluation) Issue(ctx context.Context, action Action) (string, error) {
	permit, err := e.inner.Issue(ctx, pipeline.Input{Message: action.message()}, action.lookUp(ctx))
	return permit, e.unwrap(err)
}

// Release drops what was parsed, and frees its memory for other requests. It may be repeated.
func (e *Evaluation) Release() { e.inner.Release() }

// Conclude records how the request ended, acts on on_violation, and returns what to tell the
// client, which is nil when err is.
func (e *Evaluation) Conclude(ctx context.Context, result Result, err error) *mission.Refusal {
	if e.denial != nil && errors.Is(err, e.denial.Refusal) {
		err = e.denial
	}
	return e.inner.Finish(ctx, requestlog.Result{
		Left: result.Left, Status: result.Status, BytesSent: result.BytesSent, BytesReceived: result.BytesReceived, Tokens: result.Tokens,
	}, err)
}

// unwrap returns a bare *mission.Refusal, and keeps the rest of a denial for Conclude.
func (e *Evaluation) unwrap(err error) error {
	if denial, denied := errors.AsType[*decide.Denial](err); denied {
		e.denial = denial
		return denial.Refusal
	}
	return err
}

// Permit allows one send of one request.
//
// Deprecated: only the gateway needed this. Use package pep.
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

	permit     *pipeline.Permit
	evaluation *Evaluation
}

// Write reports a request that is not a read.
func (p *Permit) Write() bool { return p.permit.Plan.Write }

// Spend is the last step before the send. It checks the permit against p.Action as it now is,
// charges the budgets, and records the decision.
func (p *Permit) Spend(ctx context.Context) error {
	return p.evaluation.unwrap(p.permit.Spend(ctx, p.Action.message()))
}

// Receive must succeed before any part of the response is passed on: it commits the taint that
// the response brings.
func (p *Permit) Receive(ctx context.Context) error { return p.permit.CommitTaint(ctx) }

// ChargeStream charges bytes that follow the opening, as on a WebSocket, to budget.egress_bytes.
// Send them only if it succeeds.
func (p *Permit) ChargeStream(bytes int) error { return p.permit.ChargeStream(bytes) }
