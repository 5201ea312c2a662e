package decide

import (
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

const permitLifetime = 30 * time.Second

// Terms are what a permit is bound to, whether the gateway made it for this request or the
// agent presented it.
type Terms struct {
	// PresentedID is empty for an inline permit.
	PresentedID string
	MissionID   string
	Version     int64
	Grant       string
	Digest      string
	ValidUntil  time.Time
	// Header is all that a request goes out with under a presented permit.
	Header map[string][]string
}

func (p *Plan) inlineTerms(now time.Time) Terms {
	return Terms{MissionID: p.missions.Own().ID, Version: p.missions.Version, Grant: p.Grant.Name, Digest: p.Digest, ValidUntil: p.permitEnd(now)}
}

// checkPermit requires a presented permit where a grant asks for one, and checks any that was given.
func (e *evaluation) checkPermit(request Request) error {
	plan, permit := e.plan, request.Permit
	// A client repeats its headers when it follows a redirect, and that permit was for the first request.
	if permit == nil || plan.Followed != nil {
		at := slices.IndexFunc(plan.Grants, func(g *mission.Grant) bool { return g.Presented })
		if at >= 0 && !request.Issuing {
			return needsPermit(plan.Grants[at])
		}
		return nil
	}
	if permit.PresentedID == "" {
		return mission.Refuse(mission.TokenInvalid, "the Mission-Permit header is not a permit of this gateway").At("permit")
	}
	if permit.ValidUntil.Sub(e.facts.Now) > permitLifetime+maxClockSkew {
		return mission.Refuse(mission.PermitExpired, "the permit is dated ahead of the gateway's clock, so its age cannot be told").At("permit")
	}
	plan.Terms, plan.Request.Header = *permit, permit.Header
	err := plan.checkTerms(plan.Digest, e.facts.Now)
	if err != nil && asRefusal(err).Reason == mission.ParameterViolation {
		e.violated = e.missions.Chain
	}
	return err
}

func needsPermit(grant *mission.Grant) error {
	return mission.Refuse(mission.PolicyDenied, "the grant %s needs a permit from the harness in the Mission-Permit header", safetext.Quote(grant.Name)).At("permit")
}

// CheckTerms is the last check before a send. digest is that of the bytes about to be sent.
func (p *Plan) CheckTerms(digest string, now time.Time) error {
	return p.deny(p.checkTerms(digest, now), p.missions.Chain)
}

func (p *Plan) checkTerms(digest string, now time.Time) error {
	switch t := &p.Terms; {
	case t.MissionID != p.missions.Own().ID:
		return mission.Refuse(mission.TokenInvalid, "the permit was issued for another Mission").At("permit")
	case t.Version != p.missions.Version:
		return mission.Refuse(mission.StaleState, "the Mission changed state after the permit was issued, so it needs a new one").At("permit")
	case !now.Before(t.ValidUntil):
		return mission.Refuse(mission.PermitExpired, "the permit has expired").At("permit")
	case t.Digest != digest || t.Grant != p.Grant.Name:
		return mission.Refuse(mission.ParameterViolation, "the method, URL, content headers or body differ from those that the permit was issued for").At("permit")
	}
	return nil
}

// Renewed returns the plan with an inline permit that runs from now, for a request that had
// to wait for a person or an external PDP. A presented permit keeps its end.
func (p Plan) Renewed(now time.Time) *Plan {
	if p.Terms.PresentedID == "" {
		p.Terms.ValidUntil = p.permitEnd(now)
	}
	return &p
}

func (p *Plan) permitEnd(now time.Time) time.Time {
	ends := []time.Time{now.Add(permitLifetime), p.missions.ExpiresAt}
	if p.Followed != nil {
		ends = append(ends, p.Followed.ExpiresAt)
	}
	return slices.MinFunc(ends, time.Time.Compare)
}
