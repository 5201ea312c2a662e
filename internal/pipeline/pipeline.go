// Package pipeline carries out what package decide says. Every front end hands it a request and
// a Transport, and Evaluation.Run takes them through the same steps.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/record/requestlog"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/budget"
	"github.com/egress-pep/egress-pep/internal/state/lease"
	"github.com/egress-pep/egress-pep/mission"
)

// Options can be replaced while the pipeline runs. An evaluation keeps those that it began with.
type Options struct {
	decide.Settings
	// Policy is what an addition goes by. Without its Profiles, nothing ungranted is asked about.
	Policy state.Policy
	// Quiet, if set, picks ungranted requests that nobody is asked about, by their origin and path.
	Quiet func(origin, path string) bool
	// ApprovalWait is how long a request is held for a person.
	ApprovalWait time.Duration
	// MeterOf, if set, returns the Meter that a Mission shares with its whole family.
	MeterOf func(family string) lease.Meter
	// OnApproval hears of each new approval, and OnVerdict of each request's or query's end.
	// Either may be nil. They must not block.
	OnApproval func(id string)
	OnVerdict  func(Verdict)
	// AskPDP, if set, sends an AuthZEN evaluation to an external PDP, whose permit each request
	// then needs too. It returns the body of the answer.
	AskPDP func(ctx context.Context, evaluationID string, question []byte) ([]byte, error)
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
	// Left is set if any of the request may have reached the upstream.
	Left bool
	// Refusal is why the request was refused or, if it was permitted, failed.
	Refusal *mission.Refusal
}

// Pipeline serves one gateway.
type Pipeline struct {
	Lease *lease.Lease

	db        *state.DB
	records   requestlog.Writer
	charges   budget.ChargeBatcher
	permitKey func() ([]byte, error)
	options   atomic.Pointer[Options]
}

// Open takes a lease on the store, which lasts until Lease.Close.
func Open(ctx context.Context, db *state.DB, leaseDuration time.Duration, options Options) (*Pipeline, error) {
	log, err := db.Log()
	if err != nil {
		return nil, err
	}
	p := &Pipeline{db: db, charges: budget.ChargeBatcher{Store: db.Store}, permitKey: sync.OnceValues(db.Keys.Permit)}
	p.Reconfigure(options)
	p.Lease, err = lease.Take(ctx, db, leaseDuration, func(family string) lease.Meter {
		if meterOf := p.options.Load().MeterOf; meterOf != nil {
			return meterOf(family)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	p.records = requestlog.Writer{Log: log, Issuer: db.Issuer, GatewayID: p.Lease.GatewayID()}
	return p, nil
}

// Reconfigure has later evaluations go by options.
func (p *Pipeline) Reconfigure(options Options) { p.options.Store(&options) }

// Session finds a connection's Mission, requires it to be active, and records nothing. Beside an
// error, it returns the session of a Mission that is not active.
func (p *Pipeline) Session(claim lease.Claim) (*lease.Session, error) {
	session, err := p.Lease.Sessions.Identify(claim)
	if err != nil {
		return nil, err
	}
	return session, session.Check()
}

// Resolve decides whether a DNS query may be answered, and records that. It returns nil if so.
func (p *Pipeline) Resolve(claim lease.Claim, name string) *mission.Refusal {
	var reach decide.Reach
	var subject *requestlog.Subject
	session, err := p.Session(claim)
	if session != nil {
		subject = session.Subject
	}
	if err == nil {
		err = session.Meter.Query()
	}
	if err == nil {
		reach, err = decide.Resolve(session.Missions(), time.Now(), name)
	}
	refusal := cmp.Or(p.asRefusal(err), reach.Refusal)
	if err := p.records.Query(subject, safetext.Clip(name), refusal); err != nil && reach.Proceed {
		refusal, reach.Proceed = p.asRefusal(err), false
	}
	p.report(Verdict{MissionID: subject.ID(), Method: "DNS", Destination: safetext.Clip(name), Permitted: refusal == nil, Refusal: refusal})
	if reach.Proceed {
		return nil
	}
	return refusal
}

func (p *Pipeline) report(verdict Verdict) {
	if hear := p.options.Load().OnVerdict; hear != nil {
		hear(verdict)
	}
}

// asRefusal keeps a fault's own text, which may name local files, from the agent.
func (p *Pipeline) asRefusal(err error) *mission.Refusal {
	if refusal, ok := errors.AsType[*mission.Refusal](err); ok || err == nil {
		return refusal
	}
	if errors.Is(err, context.Canceled) {
		return mission.Refuse(mission.ChannelFailure, "the client hung up")
	}
	p.db.Logger.Error("refusing for a fault of the store, the audit log or the disk", zap.Error(err))
	return mission.Refuse(mission.StateUnavailable, "the gateway cannot use its store, its audit log or its disk")
}
