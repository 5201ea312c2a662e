package permits

import (
	"encoding/json"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/record/authzen"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// maxShownBody is the largest body whose values go to the outside decision point.
	maxShownBody = 64 << 10
	// maxShownValues bounds them with their names, which nesting repeats.
	maxShownValues = 256 << 10
)

// question puts the request to an outside decision point, with the Mission's state and
// taint read afresh.
func (e *Evaluation) question() ([]byte, error) {
	s, issuer, readAt := e.session, e.point.authority.issuer, time.Now().UTC()
	if err := s.stillCurrent(e.point.store.Reader); err != nil {
		return nil, err
	}
	family, err := s.freshFamily()
	if err != nil {
		return nil, err
	}
	var q authzen.Question
	q.Subject.Entity, q.Subject.Properties.Issuer = evidence.Entity{Type: "user", ID: s.row.Subject}, issuer
	q.Resource.Entity = evidence.Entity{Type: "url", ID: e.audience() + e.url.Path()}
	q.Resource.Properties.Audience = q.Resource.ID

	q.Action.Name = e.method
	action := &q.Action.Properties
	action.Parameters = e.action.appendBound(nil)
	action.ParameterDigest, action.ExternalCommunication = e.digest, e.legs.Has(mission.ExternalComm)
	action.Attributes = authzen.Attributes{Grant: e.rootGrant().Name, Write: e.write, BodyBytes: e.action.Body.Size, Values: e.shownValues()}

	q.Context = authzen.Context{
		Mission:              authzen.MissionRef{ID: s.row.ID, Issuer: issuer, AuthorityHash: s.row.AuthorityHash},
		Observation:          authzen.Observation{State: string(mission.Active), Mode: "fresh", FreshnessAt: readAt, Version: s.row.Version},
		Actor:                authzen.Actor{ClientID: "egress-pep", ClientInstanceID: e.point.self.ID},
		Credential:           authzen.Credential{Issuer: issuer, ExpiresAt: s.row.ExpiresAt},
		Taint:                evidence.TaintState{Tainted: family.TaintedBy != "", Granularity: "session"},
		SupportedObligations: []string{authzen.SessionTermination},
	}
	for _, l := range slices.Backward(s.lineage) {
		q.Context.Actor.Act = append(q.Context.Actor.Act, authzen.Act{Issuer: issuer, Subject: l.id})
	}
	if e.approval.ID != "" {
		q.Context.Approval = &authzen.Approval{ID: e.approval.ID, ApprovedUntil: e.approval.ExpiresAt}
	}
	return json.Marshal(q)
}

// shownValues returns every parameter as the approver's grant reads it, or nil if it
// cannot show them all.
func (e *Evaluation) shownValues() map[string][]string {
	params, details := e.rootParams, e.rootGrant().Details()
	if details.Login == mission.LoginRefresh {
		return nil
	}
	if details.Wire == nil {
		if e.action.Body.Size > maxShownBody {
			return nil
		}
		var err error
		if params, err = e.params(details.DottedKeys); err != nil {
			return nil
		}
	}
	shown := leaves{values: map[string][]string{}}
	for _, param := range params {
		if !shown.add(param.Name, param.Value) {
			return nil
		}
	}
	return shown.values
}

// leaves flattens parameters under the names that rules have for them.
type leaves struct {
	values map[string][]string
	size   int
}

func (l *leaves) add(name string, v mission.Value) (whole bool) {
	if l.size += len(name) + len(v.Text); l.size > maxShownValues || v.Kind == mission.File || !utf8.ValidString(name) || !utf8.ValidString(v.Text) {
		return false
	}
	if v.Scalar() {
		l.values[name] = append(l.values[name], v.Text)
	}
	return !slices.ContainsFunc(v.Items, func(item mission.Value) bool { return !l.add(name, item) }) &&
		!slices.ContainsFunc(v.Members, func(member mission.Param) bool { return !l.add(name+"."+member.Name, member.Value) })
}
