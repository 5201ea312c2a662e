package permits

import (
	"context"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// The types in this file wrap the gateway's pipeline, for programs that were written against them.

// PointOptions configures a Point.
//
// Deprecated: only the gateway needed this. Use package pep.
type PointOptions struct {
	// Lease is how long the Point may decide without hearing from the store. It
	// is 2 s when zero.
	Lease time.Duration
	// ApprovalWait is how long a request is held for a person.
	ApprovalWait time.Duration
	// ParsedBodyBytes bounds a body that must be parsed, or shown to a person.
	ParsedBodyBytes int64
	// MeterOf, if set, returns the Meter that a Mission shares with its whole family.
	MeterOf func(family string) Meter
	// OnApproval hears of each new approval, and OnVerdict of each request's or
	// query's end. Either may be nil. They must not block.
	OnApproval func(Approval)
	OnVerdict  func(Verdict)
	// AskOutside, if set, sends an AuthZEN evaluation to a decision point whose permit
	// each request then needs too, and returns the body of its answer.
	AskOutside func(ctx context.Context, evaluationID string, question []byte) ([]byte, error)
}

// Point decides for one gateway, from a snapshot that it holds under a lease.
//
// Deprecated: only the gateway needed this. Use package pep.
type Point struct {
	authority *Authority
	pipeline  *pipeline.Pipeline
}

// Lease makes this process a gateway, which revocations wait for until Close.
//
// Deprecated: only the gateway needed this. Use package pep.
func (a *Authority) Lease(ctx context.Context, options PointOptions) (_ *Point, err error) {
	p := &Point{authority: a}
	if p.pipeline, err = pipeline.Open(ctx, state.Of(a), options.Lease, p.convert(options)); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Point) convert(from PointOptions) pipeline.Options {
	to := pipeline.Options{ApprovalWait: from.ApprovalWait, AskPDP: from.AskOutside}
	to.Settings = decide.Settings{ParsedBodyBytes: from.ParsedBodyBytes, Matrix: currentMatrix{&p.authority.admission}, Vault: strippedByCaller{}}
	if from.MeterOf != nil {
		to.MeterOf = func(family string) lease.Meter { return from.MeterOf(family) }
	}
	if from.OnVerdict != nil {
		to.OnVerdict = func(v pipeline.Verdict) { from.OnVerdict(Verdict(v)) }
	}
	if from.OnApproval != nil {
		to.OnApproval = func(id string) {
			if approval, err := p.authority.ApprovalState(context.Background(), id); err == nil {
				from.OnApproval(approval)
			}
		}
	}
	return to
}

// currentMatrix follows Authority.Reconfigure.
type currentMatrix struct{ *admission }

func (m currentMatrix) AdmitEmission(phase, emits mission.Phase) registry.Manifest {
	return m.policy.Load().Matrix.AdmitEmission(phase, emits)
}

// strippedByCaller removes nothing, since an Action comes without the agent's credentials.
type strippedByCaller struct{}

func (strippedByCaller) Scrubs(mission.Host) bool             { return false }
func (strippedByCaller) CredentialsFor(mission.Host) []string { return nil }
func (strippedByCaller) StripFields([]string, http.Header)    {}
func (strippedByCaller) StripURL(_ []string, target mission.URL) (mission.URL, error) {
	return target, nil
}

func (strippedByCaller) StripQuery(_ []string, _ mission.Host, query string, _ func(string) bool) string {
	return query
}

// Close cuts every session and gives up the lease.
func (p *Point) Close() error { return p.pipeline.Lease.Close() }

// Ready reports whether the Point holds its lease.
func (p *Point) Ready() bool { return p.pipeline.Lease.Valid() }

// Reconfigure has later evaluations go by options. The Lease stays as it was.
func (p *Point) Reconfigure(options PointOptions) { p.pipeline.Reconfigure(p.convert(options)) }

// AwaitEnd returns once a Mission has ended, which includes being replaced.
func (p *Point) AwaitEnd(ctx context.Context, id string) (mission.Record, error) {
	return p.pipeline.Lease.Sessions.AwaitEnd(ctx, id)
}

// Resolve decides whether a DNS query may be answered, and records that. It returns nil if so.
func (p *Point) Resolve(claim Claim, name string) *mission.Refusal {
	return p.pipeline.Resolve(lease.Claim(claim), name)
}

// Evaluate begins a request's evaluation.
func (p *Point) Evaluate(method string) *Evaluation {
	return &Evaluation{inner: p.pipeline.Begin(method)}
}

// Claim is what a connection shows of the Mission that it belongs to.
//
// Deprecated: only the gateway needed this. Use package pep.
type Claim struct {
	// Token is the proxy password, if there was one.
	Token  string
	Source netip.Addr
	// Sandbox is the Mission whose own listener took the connection, if any.
	Sandbox string
}

// Session is one version of a Mission on one gateway.
//
// Deprecated: only the gateway needed this. Use package pep.
type Session struct {
	session *lease.Session
	// hookMu has the caller's hooks run one at a time.
	hookMu sync.Mutex
}

// MissionID returns the id of the session's Mission.
func (s *Session) MissionID() string { return s.session.Row.ID }

// Spec returns what the session's own Mission says. Its ancestors may allow less. Other
// sessions share the result, so it must not be changed.
func (s *Session) Spec() *mission.Spec { return s.session.Missions().Own().Spec }

// Meter returns what PointOptions.MeterOf gave for the session's family.
func (s *Session) Meter() Meter { return s.session.Meter }

// Check reports whether another byte may pass now. Call it before each write.
func (s *Session) Check() error { return s.session.Check() }

// OnCut runs hook when the session is cut, or at once if it has been. It must be quick, and
// must not call OnCut or stop.
func (s *Session) OnCut(hook func()) (stop func()) {
	return s.session.OnCut(func() {
		s.hookMu.Lock()
		defer s.hookMu.Unlock()
		hook()
	})
}
