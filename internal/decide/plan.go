package decide

import (
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// Plan says all that happens to a permitted request. It does not change once it is returned.
type Plan struct {
	// Permitted has the request as it is sent, but for the credential and for codings that scrubbing
	// cannot read. It also has the grants that allow it.
	inspect.Permitted
	Findings

	// Answer, if set, is the response. Nothing is then sent or charged.
	Answer *mission.Answer
	// Approval, if set, must be given by a person first.
	Approval *Approval
	// Terms are those of the permit that the request is sent under.
	Terms Terms
	// Charges must all have room in their budgets.
	Charges []Charge
	// Credential names the one to add, if any.
	Credential string
	// Credentialed is set if any grant that ties has a credential or a login. The agent's own have
	// then been taken out, and the response's cookies are dropped.
	Credentialed bool
	// ExactHost is set when the approver named the host itself, and so it may have an address
	// in upstream.allow_private.
	ExactHost bool
	// Taints is set when the response is untrusted content.
	Taints bool
	// Inspectors see the response, in this order.
	Inspectors []inspect.Inspector
	Reads      inspect.Part
	// Sent has digests of values in the request, which must be in the store before it leaves.
	Sent []string
	// Params are those that the root's grant read. They can take much memory.
	Params []mission.Param

	missions    *Missions
	chargesName bool
	// ceiling is the same request's plan under the ceiling, if there is one.
	ceiling *Plan
}

// Findings are what an evaluation learned of a request, however far it got. Records and
// explanations are made from them.
type Findings struct {
	// Grant is the Mission's own that the request passed under, or came nearest to.
	Grant *mission.Grant
	// Legs are those of all the grants that the request passed under, or else those of Grant.
	Legs  mission.Legs
	Write bool
	// Digest is the parameter_digest. It is empty if the body was not looked at.
	Digest     string
	ParamNames []string
	// Redirected is set for a request that follows a redirect, or that no grant covers on a
	// host that redirects lead to. Its path may be signed, and so is a secret.
	Redirected bool
	// Ungranted is set for a refusal that a new grant might lift, since no rule stands in the way.
	Ungranted bool
	// Revision is that of the Mission's own grants.
	Revision int64
	// Vouched is set when values that were captured, or that the user vouched for, named the destination.
	Vouched bool
	// Origins says where the first captured values came from.
	Origins []Origin
	// Changes says how a request that is sent differs from what the agent asked for.
	Changes Changes
	// Emission is the result of the check of the grant's emits, if there was one.
	Emission *registry.Manifest
}

// Denial is a refusal, with what was found on the way to it.
type Denial struct {
	Refusal *mission.Refusal
	Findings
	// Violated has the Missions whose on_violation applies.
	Violated []Mission
}

func (d *Denial) Error() string { return d.Refusal.Error() }
func (d *Denial) Unwrap() error { return d.Refusal }

// deny makes a Denial of a refusal, and returns any other error as it is.
func (f *Findings) deny(err error, violated []Mission) error {
	if refusal := asRefusal(err); refusal != nil {
		return &Denial{Refusal: refusal, Findings: *f, Violated: violated}
	}
	return err
}

// WithHeader returns the plan for the same request with the headers that a person was shown.
func (p Plan) WithHeader(header map[string][]string) *Plan {
	p.Request.Header = header
	p.Charges, p.Choices = p.charges(), p.choices()
	return &p
}

// choices returns nil if no redirect of the request can be followed. Further down a chain,
// all that the agent can have passed on is the first request's path.
func (p *Plan) choices() *mission.Choices {
	switch request := &p.Request; {
	case p.Write || p.Root().Follow == nil:
		return nil
	case p.Followed != nil:
		return p.Followed.Sources[len(p.Followed.Sources)-1].Choices(p.Followed.From, nil, nil, false)
	default:
		return p.Root().Choices(request.URL, request.Header, p.Params, request.Body.Size > 0 || len(request.Trailer) > 0)
	}
}
