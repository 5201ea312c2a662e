package permits

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const maxRecordedNames = 32

// MissionFile returns the bytes that were approved, which policy_view_id and
// file_digest cover.
func (a *Authority) MissionFile(_ context.Context, id string) ([]byte, error) {
	if _, err := findMission(a.store.Reader, id); err != nil {
		return nil, err
	}
	return a.store.MissionFile(id)
}

func (p *Point) missionRef(row store.Mission) (*evidence.MissionRef, error) {
	file, err := p.store.MissionFile(row.ID)
	if err != nil {
		return nil, err
	}
	view, err := evidence.DigestTyped(evidence.PolicyView, p.authority.issuer, evidence.NewView(row.ID, row.AuthorityHash, file))
	return &evidence.MissionRef{ID: row.ID, Issuer: p.authority.issuer, AuthorityHash: row.AuthorityHash, PolicyViewID: view}, err
}

func (e *Evaluation) missionID() string {
	if e.session == nil {
		return ""
	}
	return e.session.row.ID
}

func (e *Evaluation) audience() string {
	if e.url.Host != "" && e.url.Origin != e.spelled {
		e.spelled, e.spelling = e.url.Origin, e.url.Origin.String()
	}
	return e.spelling
}

func (e *Evaluation) header(role string) evidence.Header {
	// A request with no readable destination was addressed to the gateway alone.
	audience := cmp.Or(e.audience(), e.point.authority.issuer)
	header := evidence.Header{Audience: audience, Emitter: evidence.Emitter{ID: e.point.self.ID, Role: role}, EvaluationID: e.id}
	if e.session != nil {
		header.Sequence = e.session.sequence.Add(1)
	}
	return header
}

func (e *Evaluation) attempt(role, decision string) evidence.Attempt {
	attempt := evidence.Attempt{
		Header: e.header(role), Action: evidence.Action{Name: safetext.Clip(e.method)},
		Decision: decision, EvaluatedAt: time.Now().UTC(), ParameterDigest: e.digest,
	}
	if e.url.Host != "" {
		attempt.Resource = evidence.Entity{Type: "url", ID: e.audience() + recordedPath(e)}
	}
	if e.digest == "" {
		// The body was never read.
		attempt.EvaluationRequestDigest, _ = evidence.Digest(map[string]string{"method": e.method, "url": e.url.String()}) // strings always encode
	}
	if e.session != nil {
		attempt.Mission, attempt.Subject = e.session.ref, evidence.Entity{Type: "user", ID: e.session.row.Subject}
	}
	return attempt
}

// recordedPath is empty for what may be a redirect's Location, whose path can hold a signature.
func recordedPath(e *Evaluation) string {
	granted := len(e.candidates) > 0 && e.followed == nil
	if e.session != nil && !granted && e.session.mayFollowTo(e.url.Origin) {
		return ""
	}
	return safetext.Clip(e.url.Path())
}

func (e *Evaluation) decision(verdict string) evidence.Decision {
	record := evidence.Decision{
		EvidenceID: evidence.NewID("evd_"), Attempt: e.attempt("pdp", verdict),
		ActionClass: "consequential_read", ClassSource: "default", MissionStateVersion: e.session.row.Version,
		Taint: evidence.TaintState{Tainted: e.session.family.Load().TaintedBy != "", Granularity: "session"},
	}
	if record.Resource.ID == "" {
		// A decision always has a resource, even where the destination did not parse.
		record.Resource = evidence.Entity{Type: "gateway", ID: record.Audience}
	}
	if e.write || (e.grants == nil && !mission.IsReadMethod(e.method)) {
		record.ActionClass = "consequential_write"
	}
	record.OutsideEvaluationID = e.outside.EvaluationID
	if e.vouched {
		record.Taint.Granularity = "parameter"
	}
	if grant, legs := e.nearestGrant(); grant != nil {
		record.Grant, record.Legs = grant.Name, legs
	}
	if e.approval.ID != "" {
		record.Approval = &evidence.ApprovalRef{ID: e.approval.ID, Approver: e.approval.DecidedBy}
	}
	if e.parsed != nil {
		for _, param := range e.parsed.params {
			if name := safetext.Name(param.Name); len(record.ParameterNames) < maxRecordedNames && !slices.Contains(record.ParameterNames, name) {
				record.ParameterNames = append(record.ParameterNames, name)
			}
		}
	}
	return record
}

func (e *Evaluation) permitRecord(t *terms) evidence.Decision {
	record := e.decision(evidence.Permit)
	record.Conditions = evidence.Conditions{ValidUntil: t.validUntil.UTC(), UseLimit: 1}
	entry := e.grants[0]
	if e.followed != nil {
		entry, record.Detail = e.followed.sources[0], "it follows a redirect from "+e.followed.source.Origin.String()+safetext.Clip(e.followed.source.Path())
	}
	record.EntryDigest, record.PresentedPermit = e.session.entryDigest(entry), t.presentedID
	if e.permit != nil && e.permit.Credential != "" {
		record.Credential = &evidence.Credential{Name: e.permit.Credential}
	}
	return record
}

func (s *Session) entryDigest(grant *mission.Grant) string {
	if digest, known := s.entryDigests.Load(grant); known {
		return digest.(string)
	}
	digest, _ := evidence.DigestTyped(evidence.AuthorityEntry, s.ref.Issuer, grant) // it encoded for the authority_hash
	s.entryDigests.Store(grant, digest)
	return digest
}

func (e *Evaluation) recordPermit(ctx context.Context, t *terms) error {
	record := e.permitRecord(t)
	decision := audit.Event{Type: evidence.TypeDecision, MissionID: t.missionID, Members: record.JSON()}
	e.logged(decision.Members)
	switch {
	case e.emission != nil:
		emission := e.emissionEvent()
		e.logged(emission.Members)
		return e.point.log.Commit(ctx, emission, decision)
	case e.answer == nil && (e.write || e.action.isWrite() || e.approval.ID != ""):
		return e.point.log.Commit(ctx, decision)
	}
	return e.point.log.Append(decision)
}

func (e *Evaluation) emissionEvent() audit.Event {
	kind, record := evidence.TypeAdmission, evidence.Admission{Occasion: "emit", Decision: evidence.Permit, EvaluationID: e.id, Manifest: *e.emission}
	if !e.emission.Allowed {
		kind, record.Decision = evidence.TypeMatrixRefusal, evidence.Deny
	}
	return event(kind, e.missionID(), record)
}

func (e *Evaluation) refusalEvent(refusal *mission.Refusal) audit.Event {
	if e.session == nil || refusal.Reason == mission.StateUnavailable || refusal.Reason == mission.ChannelFailure || refusal.Reason == mission.PDPUnreachable {
		record := evidence.Refusal{RefusalID: evidence.NewID("rfs_"), Attempt: e.attempt("pep", evidence.Deny)}
		record.DenialReason, record.Detail = refusal.Reason, refusal.Detail
		return event(evidence.TypeRefusal, e.missionID(), record)
	}
	record := e.decision(evidence.Deny)
	record.DenialReason, record.Detail = refusal.Reason, refusal.Detail
	if refusal.Constraint != "" {
		record.ContributingConstraints = []string{refusal.Constraint}
	}
	return audit.Event{Type: evidence.TypeDecision, MissionID: e.missionID(), Members: record.JSON()}
}

func (e *Evaluation) executionEvent(result Result, failure *mission.Refusal) audit.Event {
	record := evidence.Execution{
		ExecutionID: evidence.NewID("exe_"), Header: e.header("executor"),
		Outcome: evidence.Completed, OutcomeAt: time.Now().UTC(), AttemptedAt: e.permit.spentAt.UTC(),
		AuthorizedParameterDigest: e.permit.terms.digest,
		ResultSummary:             evidence.ResultSummary{Status: result.Status, BytesSent: result.BytesSent, BytesReceived: result.BytesReceived},
	}
	if result.Left {
		// Spend found the two equal.
		record.EffectiveParameterDigest = e.permit.terms.digest
	}
	if e.answer != nil {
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
	return audit.Event{Type: evidence.TypeExecution, MissionID: e.missionID(), Members: record.JSON()}
}

// recordQuery also gives the verdict its Mission, if the session is not nil.
func (p *Point) recordQuery(session *Session, verdict *Verdict) error {
	record := evidence.Egress{
		ChannelClass: "dns", Destination: verdict.Destination, Outcome: "permitted",
		Emitter: evidence.Emitter{ID: p.self.ID, Role: "egress"}, OccurredAt: time.Now().UTC(),
	}
	if session != nil {
		record.Mission, verdict.MissionID = session.ref, session.row.ID
	}
	if verdict.Refusal != nil {
		record.Outcome, record.RefusalReason = "refused", verdict.Refusal.Reason
	}
	likeness := "dns " + record.Outcome + " " + string(record.RefusalReason)
	if counted, err := p.log.Count(likeness, evidence.TypeEgress, verdict.MissionID); counted || err != nil {
		return err
	}
	return p.log.Append(event(evidence.TypeEgress, verdict.MissionID, record))
}
