package requestlog

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
)

// Request is what is known of one request so far. Its methods make the records.
type Request struct {
	Writer *Writer
	// ID is the evaluation_id, which joins a response to its records.
	ID     string
	Method string
	Target mission.URL
	// Origin is the text of the target's, or "" if the target could not be read.
	Origin string
	// Subject is nil until the Mission is known.
	Subject *Subject
	Tainted bool
	decide.Findings
	Approval *evidence.ApprovalRef
	// ExternalID is the external PDP's id for its answer.
	ExternalID string
	// Allow is set once it is known what would let an ungranted request through.
	Allow *evidence.Allow
	// Once is set if a person let the request through under a grant that the Mission does not have.
	Once bool
}

// Result is what became of a request after its permit was spent.
type Result struct {
	// Left is set once any of the request may have reached the upstream.
	Left   bool
	Status int
	// BytesSent has the body and what followed it. The record adds the head.
	BytesSent, BytesReceived int64
	// Tokens is what a metered response reported.
	Tokens int64
	// Done is what the grant's profile says of a write that took effect.
	Done     string
	Captured inspect.Captured
}

// Permit records a decision to send. For a write, or anything that a person approved, it returns
// only once the record is on disk.
func (r *Request) Permit(ctx context.Context, plan *decide.Plan, validUntil time.Time) error {
	record := r.permitRecord(plan, validUntil)
	if record.PresentedPermit = plan.Terms.PresentedID; plan.Credential != "" {
		record.Credential = &evidence.Credential{Name: plan.Credential}
	}
	decision := r.metered(audit.Event{Type: evidence.TypeDecision, MissionID: r.Subject.ID(), Members: record.JSON()})
	switch {
	case r.Emission != nil:
		return r.Writer.Log.Commit(ctx, r.metered(r.emission()), decision)
	case plan.Answer == nil && (plan.Write || plan.Request.IsWrite() || r.Approval != nil):
		return r.Writer.Log.Commit(ctx, decision)
	}
	return r.Writer.Log.Append(decision)
}

// Issue records a permit that the agent will present later. Its id is the request's.
func (r *Request) Issue(ctx context.Context, plan *decide.Plan) error {
	record := r.permitRecord(plan, plan.Terms.ValidUntil)
	record.PresentedPermit = r.ID
	return r.Writer.Log.Commit(ctx, evidence.Event(evidence.TypeDecision, r.Subject.ID(), record))
}

// Execution records how a request ended whose permit was spent. failure may be nil.
func (r *Request) Execution(plan *decide.Plan, spentAt time.Time, result Result, failure *mission.Refusal) error {
	record := evidence.Execution{
		ExecutionID: evidence.NewID("exe_"), Header: r.header("executor"),
		Outcome: evidence.Completed, OutcomeAt: time.Now().UTC(), AttemptedAt: spentAt.UTC(), AuthorizedParameterDigest: plan.Terms.Digest,
		ResultSummary: evidence.ResultSummary{
			Status: result.Status, BytesSent: result.BytesSent, BytesReceived: result.BytesReceived, Tokens: result.Tokens, Done: result.Done,
			Captured: result.Captured.Values, CaptureFault: result.Captured.Fault,
		},
	}
	if result.Left {
		// The two were compared when the permit was spent.
		record.EffectiveParameterDigest = plan.Terms.Digest
		record.ResultSummary.BytesSent += plan.Request.HeadSize()
	}
	if plan.Answer != nil && !result.Left {
		record.Outcome, record.Detail = evidence.Suppressed, "the gateway answered by itself"
	}
	if failure != nil {
		record.Outcome, record.Error, record.Detail = evidence.Suppressed, "egress-pep:"+string(failure.Reason), failure.Detail
		if result.Left {
			record.Outcome = evidence.Failed
		}
		if failure.Reason == mission.MissionInactive || failure.Reason == mission.StaleState {
			record.Error = "kill_switch"
		}
	}
	return r.Writer.Log.Append(r.metered(audit.Event{Type: evidence.TypeExecution, MissionID: r.Subject.ID(), Members: record.JSON()}))
}

// Deny records a refusal. Past an allowance, the log only counts those that are alike.
func (r *Request) Deny(refusal *mission.Refusal) error {
	likeness := string(refusal.Reason) + " " + safetext.Short(r.Method) + " " + r.Origin
	if strings.HasPrefix(refusal.Constraint, "limits.") {
		// A flood is counted under the key that stopped it.
		likeness = refusal.Constraint + " " + likeness
	}
	err := r.Writer.Log.AppendRepeatable(likeness, r.Denial(refusal))
	if r.Emission != nil && !r.Emission.Allowed {
		err = errors.Join(err, r.Writer.Log.AppendRepeatable(evidence.TypeMatrixRefusal, r.emission()))
	}
	return err
}

// Denial returns the record of a refusal: a decision, unless the gateway could not make one.
func (r *Request) Denial(refusal *mission.Refusal) audit.Event {
	if r.Subject == nil || refusal.Reason == mission.StateUnavailable || refusal.Reason == mission.ChannelFailure || refusal.Reason == mission.PDPUnreachable {
		record := evidence.Refusal{RefusalID: evidence.NewID("rfs_"), Attempt: r.attempt("pep", evidence.Deny)}
		record.DenialReason, record.Detail = refusal.Reason, refusal.Detail
		return evidence.Event(evidence.TypeRefusal, r.Subject.ID(), record)
	}
	record := r.decision(evidence.Deny)
	record.DenialReason, record.Detail, record.Allow = refusal.Reason, refusal.Detail, r.Allow
	if refusal.Constraint != "" {
		record.ContributingConstraints = []string{refusal.Constraint}
	}
	return audit.Event{Type: evidence.TypeDecision, MissionID: r.Subject.ID(), Members: record.JSON()}
}

func (r *Request) metered(event audit.Event) audit.Event {
	r.Subject.Logged(frameBytes + len(event.Members))
	return event
}

func (r *Request) header(role string) evidence.Header {
	// A request with no readable destination was addressed to the gateway alone.
	header := evidence.Header{Audience: cmp.Or(r.Origin, r.Writer.Issuer), Emitter: evidence.Emitter{ID: r.Writer.GatewayID, Role: role}, EvaluationID: r.ID}
	if r.Subject != nil {
		header.Sequence = r.Subject.Sequence.Add(1)
	}
	return header
}

func (r *Request) attempt(role, verdict string) evidence.Attempt {
	attempt := evidence.Attempt{
		Header: r.header(role), Action: evidence.Action{Name: safetext.Clip(r.Method)},
		Decision: verdict, EvaluatedAt: time.Now().UTC(), ParameterDigest: r.Digest,
	}
	if r.Origin != "" {
		if attempt.Resource = (evidence.Entity{Type: "url", ID: r.Origin}); !r.Redirected {
			attempt.Resource.ID += safetext.Clip(r.Target.Path())
		}
	}
	if r.Digest == "" {
		attempt.EvaluationRequestDigest, _ = evidence.Digest(map[string]string{"method": r.Method, "url": r.Target.String()}) // strings always encode
	}
	if r.Subject != nil {
		attempt.Mission, attempt.Subject = r.Subject.Mission, evidence.Entity{Type: "user", ID: r.Subject.User}
	}
	return attempt
}

func (r *Request) decision(verdict string) evidence.Decision {
	record := evidence.Decision{
		EvidenceID: evidence.NewID("evd_"), Attempt: r.attempt("pdp", verdict),
		ActionClass: "consequential_read", ClassSource: "default", MissionStateVersion: r.Subject.Version,
		Taint: evidence.TaintState{Tainted: r.Tainted, Granularity: "session"},
	}
	record.ExternalID, record.Approval, record.ParameterNames = r.ExternalID, r.Approval, r.ParamNames
	if record.Resource.ID == "" {
		// A decision always has a resource, even where the destination did not parse.
		record.Resource = evidence.Entity{Type: "gateway", ID: record.Audience}
	}
	if r.Write {
		record.ActionClass = "consequential_write"
	}
	if r.Revision > 1 {
		record.Revision = r.Revision
	}
	if r.Vouched {
		record.Taint.Granularity = "parameter"
	}
	for _, o := range r.Origins {
		record.Captured = append(record.Captured, evidence.Origin{
			Parameter: safetext.Clip(o.Parameter), Name: o.Capture.Name, Grant: o.Capture.Grant.Name, EvaluationID: o.EvaluationID, Trusted: o.Reliable(), Planted: o.Planted,
		})
	}
	if r.Grant != nil {
		record.Grant, record.Legs = r.Grant.Name, r.Legs
	}
	return record
}

func (r *Request) permitRecord(plan *decide.Plan, validUntil time.Time) evidence.Decision {
	record := r.decision(evidence.Permit)
	record.Conditions = evidence.Conditions{ValidUntil: validUntil.UTC(), UseLimit: 1}
	record.DroppedHeaders, record.DroppedParams, record.Rewritten = plan.Changes.DroppedHeaders, plan.Changes.DroppedParams, plan.Changes.Rewritten
	entry := plan.Grant
	if followed := plan.Followed; followed != nil {
		entry, record.Detail = followed.Sources[0], "it follows a redirect from "+followed.From.Origin.String()+safetext.Clip(followed.From.Path())
	}
	if !r.Once {
		record.EntryDigest = r.Subject.entryDigest(entry)
	}
	return record
}

func (r *Request) emission() audit.Event {
	kind, record := evidence.TypeAdmission, evidence.Admission{Occasion: "emit", Decision: evidence.Permit, EvaluationID: r.ID, Manifest: *r.Emission}
	if !r.Emission.Allowed {
		kind, record.Decision = evidence.TypeMatrixRefusal, evidence.Deny
	}
	return evidence.Event(kind, r.Subject.ID(), record)
}
