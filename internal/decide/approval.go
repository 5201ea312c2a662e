package decide

import (
	"maps"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
)

// Approval is a question for a person about one exact request.
type Approval struct {
	// Why is shown to the person, so it quotes no text that an agent chose freely.
	Why string
	// NamesHost is set when a yes also lets the family read from that host from then on.
	NamesHost mission.Host
}

// requiredApproval returns nil if nobody needs to be asked.
func (e *evaluation) requiredApproval() (*Approval, error) {
	approval, err := e.checkTaint()
	if err != nil {
		return nil, err
	}
	if approval != nil && slices.ContainsFunc(e.missions.Chain, func(m Mission) bool { return m.Spec.OnTaint != mission.Ask }) {
		return nil, mission.Refuse(mission.PolicyDenied, "%s", approval.Why).At("on_taint")
	}
	stated, err := e.statedApproval()
	switch {
	case stated == "" || err != nil:
		return approval, err
	case approval == nil:
		return &Approval{Why: stated}, nil
	}
	approval.Why = stated + "; also, " + approval.Why
	return approval, nil
}

// statedApproval says why a grant's approval key applies, or is "".
func (e *evaluation) statedApproval() (string, error) {
	// The root's comes first, since only its name is the approver's.
	for _, grant := range slices.Backward(e.plan.Grants) {
		if !grant.AlwaysApproved && !grant.ApprovedAfterTaint {
			continue
		}
		which := "a child Mission's grant"
		if grant == e.plan.Root() {
			which = "the grant " + safetext.Quote(grant.Name)
		}
		if grant.AlwaysApproved {
			return which + " has approval: always", nil
		}
		if tainted, err := e.facts.tainted(); tainted || err != nil {
			return which + " has approval: tainted, and the Mission is tainted by " + e.facts.Family.TaintedBy, err
		}
	}
	return "", nil
}

// WithApproval returns the plan with an approval that an external PDP has asked for.
func (p Plan) WithApproval(why string, parsedBodyBytes int64) (*Plan, error) {
	if err := p.requireApproval(&Approval{Why: why}, parsedBodyBytes); err != nil {
		return nil, err
	}
	return &p, nil
}

func (p *Plan) requireApproval(approval *Approval, parsedBodyBytes int64) error {
	if p.Root().Details().Login == mission.LoginRefresh {
		return mission.Refuse(mission.PolicyDenied, "the refresh of a login cannot wait for a person, since its token would be stored").At("approval")
	}
	if p.Approval = approval; len(p.Request.Trailer) > 0 {
		// The person is not shown trailers, so none are sent.
		p.Request.Trailer = nil
		p.Digest = p.Request.Digest()
		p.Terms.Digest = p.Digest
	}
	return p.Request.Body.CheckSize(parsedBodyBytes)
}

// volatileHeaders change when a client repeats a request, and say nothing of what it does.
var volatileHeaders = []string{
	"User-Agent", "Date", "Traceparent", "Tracestate", "Baggage", "Sentry-Trace", "B3", "X-B3-Traceid", "X-B3-Spanid", "X-Amzn-Trace-Id",
	"X-Request-Id", "X-Client-Request-Id", "X-Ms-Client-Request-Id", "X-Amz-Date", "Amz-Sdk-Invocation-Id", "Amz-Sdk-Request",
	"X-Stainless-Retry-Count", "X-Stainless-Timeout", "X-Stripe-Client-Telemetry",
}

// SameHeaders reports whether one approval can stand for two requests that have one Digest. Any
// header that is not known to be volatile could choose an account or a recipient.
func SameHeaders(a, b map[string][]string) bool {
	a, b = maps.Clone(a), maps.Clone(b)
	for _, name := range volatileHeaders {
		delete(a, name)
		delete(b, name)
	}
	return maps.EqualFunc(a, b, slices.Equal)
}
