package authzen

import (
	"encoding/json"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// maxShownBody is the largest body whose values go to the external PDP.
	maxShownBody = 64 << 10
	// maxShownValues bounds them with their names, which nesting repeats.
	maxShownValues = 256 << 10
)

// About is a permitted request, with what an external PDP is told of its Mission.
type About struct {
	Plan            *decide.Plan
	Missions        *decide.Missions
	Ref             *evidence.MissionRef
	User, GatewayID string
	// Tainted and the Mission's state were read from the store at ReadAt.
	Tainted         bool
	ReadAt          time.Time
	Approval        *Approval
	ParsedBodyBytes int64
}

// Question returns the body of the evaluation request.
func (a About) Question() ([]byte, error) {
	plan, request, issuer := a.Plan, &a.Plan.Request, a.Ref.Issuer
	var q Question
	q.Subject.Entity, q.Subject.Properties.Issuer = evidence.Entity{Type: "user", ID: a.User}, issuer
	q.Resource.Entity = evidence.Entity{Type: "url", ID: request.URL.Origin.String() + request.URL.Path()}
	q.Resource.Properties.Audience = q.Resource.ID

	q.Action.Name = request.Method
	action := &q.Action.Properties
	action.Parameters = request.AppendBound(nil)
	action.ParameterDigest, action.ExternalCommunication = plan.Digest, plan.Legs.Has(mission.ExternalComm)
	action.Attributes = Attributes{Grant: plan.Root().Name, Write: plan.Write, BodyBytes: request.Body.Size, Values: a.values()}

	q.Context = Context{
		Mission:              MissionRef{ID: a.Ref.ID, Issuer: issuer, AuthorityHash: a.Ref.AuthorityHash},
		Observation:          Observation{State: string(mission.Active), Mode: "fresh", FreshnessAt: a.ReadAt.UTC(), Version: a.Missions.Version},
		Actor:                Actor{ClientID: "egress-pep", ClientInstanceID: a.GatewayID},
		Credential:           Credential{Issuer: issuer, ExpiresAt: a.Missions.ExpiresAt},
		Taint:                evidence.TaintState{Tainted: a.Tainted, Granularity: "session"},
		Approval:             a.Approval,
		SupportedObligations: []string{SessionTermination},
	}
	for _, m := range slices.Backward(a.Missions.Chain) {
		q.Context.Actor.Act = append(q.Context.Actor.Act, Act{Issuer: issuer, Subject: m.ID})
	}
	return json.Marshal(q)
}

// values returns every parameter as the approver's grant reads it, or nil if it cannot show them all.
func (a About) values() map[string][]string {
	params, details := a.Plan.Params, a.Plan.Root().Details()
	if details.Login == mission.LoginRefresh {
		return nil
	}
	if details.Wire == nil {
		var err error
		parser := inspect.Parser{MaxBytes: min(maxShownBody, a.ParsedBodyBytes)}
		if params, err = parser.Params(&a.Plan.Request, details.DottedKeys); err != nil {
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
