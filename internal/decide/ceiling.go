package decide

import (
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

// ceilingPrefix keeps the ceiling's counters, which are the family's, apart from its root's own.
const ceilingPrefix = "the ceiling's "

// Ceiling returns the Missions that stand for the ceiling of the facts.
func (m *Missions) Ceiling(facts *Facts) *Missions {
	return &Missions{Chain: []Mission{{facts.Family.ID, facts.Ceiling}}, State: m.State, Version: m.Version, ExpiresAt: m.ExpiresAt, isCeiling: true}
}

// checkCeiling decides the request, as it would be sent, under the ceiling too. It returns the approval that is then needed.
func (e *evaluation) checkCeiling(request Request, approval *Approval) (*Approval, error) {
	plan, facts := e.plan, *e.facts
	if facts.Ceiling == nil {
		return approval, nil
	}
	ceiling := e.missions.Ceiling(&facts)
	// A Mission cannot declare away what the ceiling says of its hosts.
	for _, grant := range facts.Ceiling.Grants {
		facts.Family.Legs |= grant.Legs & mission.PrivateData
	}
	if facts.Ceiling, facts.Usage = nil, nil; plan.Followed == nil {
		request.Message = plan.Request
	}
	above, err := Evaluate(ceiling, &facts, Request{Message: request.Message, Issuing: request.Issuing || request.Permit != nil})
	switch {
	case err != nil:
		return nil, underCeiling(err)
	case above.Answer != nil || (plan.Followed == nil && above.Request.Digest() != plan.Request.Digest()):
		return nil, mission.Refuse(mission.OutOfAuthority, "the gateway's ceiling would not send this request as it is; use the same profile in the Mission").At("ceiling")
	case plan.credential() != "" && plan.credential() != above.Credential:
		return nil, mission.Refuse(mission.OutOfAuthority, "the gateway's ceiling does not send this request with the credential %s", safetext.Quote(plan.credential())).At("ceiling")
	case above.Credential != "" && !plan.Credentialed:
		// The agent's own credentials are still in the request, and could choose the account.
		return nil, mission.Refuse(mission.OutOfAuthority, "the gateway's ceiling sends this request with the credential %s; name that in the Mission's grant", safetext.Quote(above.Credential)).At("ceiling")
	}
	if plan.ceiling, plan.Legs = above, plan.Legs|above.Legs; approval == nil && above.Approval != nil {
		return &Approval{Why: "under the gateway's ceiling, " + above.Approval.Why, NamesHost: above.Approval.NamesHost}, nil
	}
	return approval, nil
}

// underCeiling says that a refusal is the ceiling's, and returns any other error as it is.
func underCeiling(err error) error {
	if refusal := asRefusal(err); refusal != nil {
		return mission.Refuse(refusal.Reason, "under the gateway's ceiling, %s", refusal.Detail).At("ceiling")
	}
	return err
}

// withCeiling adds what the same step costs under the ceiling.
func (p *Plan) withCeiling(charges []Charge, cost func(*Plan) []Charge) []Charge {
	if p.ceiling == nil {
		return charges
	}
	for _, c := range cost(p.ceiling) {
		// A name is paid for once, by Mission and host.
		if c.Name = ceilingPrefix + c.Name; c.Host != "" {
			c.Mission += " ceiling"
		}
		charges = append(charges, c)
	}
	return charges
}
