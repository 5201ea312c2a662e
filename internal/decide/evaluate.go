// Package decide is the gateway's one decision. Evaluate takes Missions, facts and a request,
// and returns a Plan or a refusal. Nothing here reads a clock, a store or the network, and the
// same arguments give the same result. Live traffic, explain and mission test all call it, so
// they agree when they have the same facts.
// The request's body, which can no longer change, is read through an io.ReaderAt.
//
// When a decision depends on a fact that it was not given, it fails with a *Missing. The
// caller gets the fact, and evaluates again.
package decide

import (
	"errors"
	"maps"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/inspect"
	"github.com/egress-pep/egress-pep/mission"
)

// Request is what an agent asks for, through any front end.
type Request struct {
	inspect.Message
	// Permit is the one that came with the request, if any. A permit that is not this
	// gateway's is the zero value.
	Permit *Terms
	// Issuing is set when the harness asks for a permit that the agent will present later.
	Issuing bool
}

// Evaluate decides a request. Its error is a *Denial, a *Missing, or a fault in reading the body.
func Evaluate(missions *Missions, facts *Facts, request Request) (*Plan, error) {
	e := evaluation{missions: missions, facts: facts, plan: &Plan{missions: missions}}
	e.parser = inspect.Parser{MaxBytes: facts.ParsedBodyBytes, Formats: &missions.formats}
	err := e.decide(request)
	e.plan.ParamNames = paramNames(e.parser.Last())
	if err != nil {
		return nil, e.plan.deny(err, e.violated)
	}
	return e.plan, nil
}

// evaluation is one call of Evaluate. Its plan is returned only if every step passes.
type evaluation struct {
	missions *Missions
	facts    *Facts
	parser   inspect.Parser
	plan     *Plan
	// passed is what the root's rules left open.
	passed mission.Passed
	// unnamed are the parts of a write that could pick a recipient, and doubts the origins of those that were captured.
	unnamed []mission.Param
	doubts  []Origin
	// violated has the Missions whose rules the request broke.
	violated []Mission
}

func (e *evaluation) decide(request Request) error {
	plan := e.plan
	coverage, err := match(e.missions, e.facts, request.Method, request.URL, &plan.Findings)
	if err != nil {
		return err
	}
	message, err := withoutAgentsCredentials(request.Message, coverage, e.facts)
	if err != nil {
		return err
	}
	if coverage.followed == nil && message.URL.Path() != request.URL.Path() {
		// What the agent writes in a secret's place is not sent, so it must not choose the grant.
		marked, err := match(e.missions, e.facts, request.Method, message.URL, &Findings{})
		if err != nil || !slices.EqualFunc(marked.candidates, coverage.candidates, slices.Equal) {
			return mission.Refuse(mission.CredentialInvalid, "the credential goes in the path, so write a placeholder in that segment, and * there in each grant's url").At("credential")
		}
	}
	plan.Credentialed = coverage.credentialed
	if err := e.chooseGrants(coverage, message, request); err != nil {
		return err
	}
	plan.Terms = plan.inlineTerms(e.facts.Now)
	if plan.Answer != nil {
		return nil
	}
	if err := e.checkGrants(); err != nil {
		return err
	}
	if err := e.checkPermit(request); err != nil {
		return err
	}
	approval, err := e.requiredApproval()
	if err == nil {
		approval, err = e.checkCeiling(request, approval)
	}
	if err != nil {
		return err
	}
	if approval != nil {
		if err := plan.requireApproval(approval, e.facts.ParsedBodyBytes); err != nil {
			return err
		}
	}
	if err := e.planSending(); err != nil {
		return err
	}
	plan.Changes = changesBetween(&request.Message, &plan.Request)
	if e.facts.Vault != nil && e.facts.Vault.Scrubs(plan.Request.URL.Host) {
		plan.Changes.addScrubbing(plan.Request.Header)
	}
	if e.facts.Usage != nil {
		_, err = e.facts.Usage.Due(plan.Charges)
	}
	return err
}

// Stripped returns a message as the grants that cover it would read it.
func Stripped(missions *Missions, facts *Facts, m inspect.Message) inspect.Message {
	if coverage, err := Match(missions, facts, m.Method, m.URL); err == nil {
		m, _ = withoutAgentsCredentials(m, coverage, facts) // Evaluate reports a refusal
	}
	return m
}

// withoutAgentsCredentials keeps the agent from choosing the account that a request acts under.
func withoutAgentsCredentials(m inspect.Message, coverage *Coverage, facts *Facts) (inspect.Message, error) {
	if followed := coverage.followed; followed != nil {
		m.URL, m.Header, m.Trailer = followed.To, inspect.FollowingHeader(m.Header), nil
	} else if coverage.credentialed {
		if facts.Vault == nil {
			return m, errors.New("decide: a grant has a credential, and the facts have no Vault")
		}
		m.Header, m.Trailer = maps.Clone(m.Header), maps.Clone(m.Trailer)
		facts.Vault.StripFields(coverage.Credentials, m.Header)
		facts.Vault.StripFields(coverage.Credentials, m.Trailer)
		var err error
		if m.URL, err = facts.Vault.StripURL(coverage.Credentials, m.URL); err != nil {
			return m, err
		}
		stripped := facts.Vault.StripQuery(coverage.Credentials, m.URL.Host, m.URL.Query, coverage.Lists)
		if err := checkDroppedToken(m.URL.Query, stripped, coverage.roots()); err != nil {
			return m, err
		}
		m.URL.Query = stripped
	}
	if facts.Login != nil {
		// This comes before the rules, whose refusals quote the names in a query.
		return m, facts.Login.CheckAbsent(m.URL.Query, m.Header)
	}
	return m, nil
}

// checkGrants applies what the grants say beside their rules, under each Mission.
func (e *evaluation) checkGrants() error {
	plan := e.plan
	for i, grant := range plan.Grants {
		// A child's grant may fit one of the root's, while this request falls under a more specific one.
		if grant.Credential != "" && grant.Credential != plan.Root().Credential {
			return mission.Refuse(mission.OutOfAuthority, "the root Mission does not send this request with the credential %s", safetext.Quote(grant.Credential)).At("credential")
		}
		if phase := e.missions.Chain[i].Spec.Phase; phase != "" && grant.Emits != "" {
			manifest := e.facts.Matrix.AdmitEmission(phase, grant.Emits)
			if plan.Emission = &manifest; !manifest.Allowed {
				return mission.Refuse(mission.CapabilityMatrixRefusal, "%s", manifest.Reason).At("emits")
			}
		}
	}
	return nil
}

// planSending fills in how a request that has passed every check is sent.
func (e *evaluation) planSending() (err error) {
	plan, root := e.plan, e.plan.Root()
	plan.Credential, plan.Family, plan.ExactHost = plan.credential(), e.facts.Family.ID, root.URL.Host.Exact()
	// The very lookup of a host that the agent chose could carry private data out.
	plan.chargesName = !plan.ExactHost && e.facts.Family.Legs.Has(mission.PrivateData)
	plan.Charges = plan.charges()
	plan.Taints = plan.Legs.Has(mission.UntrustedInput)
	if plan.Request.Method != mission.MethodTCP {
		plan.Inspectors, plan.Choices, plan.Captures = inspect.ForResponse(plan.Grants), plan.choices(), plan.captures()
	}
	plan.Reads = inspect.Reads(plan.Grants...)
	plan.Sent, err = e.sentValues()
	if above := plan.ceiling; above != nil {
		// Only the ceiling can open a private address. Its grant is among those that the inspectors see, so that its token budget is kept.
		plan.ExactHost, plan.Reads = plan.ExactHost && above.ExactHost, plan.Reads|above.Reads
		plan.Captures, plan.Sent = append(plan.Captures, above.Captures...), append(plan.Sent, above.Sent...)
		if plan.Request.Method != mission.MethodTCP {
			plan.Inspectors = inspect.ForResponse(append(slices.Clone(plan.Grants), above.Root()))
		}
	}
	return err
}

// credential is none for a child that leaves it out.
func (p *Plan) credential() string {
	if slices.ContainsFunc(p.Grants, func(g *mission.Grant) bool { return g.Credential == "" }) {
		return ""
	}
	return p.Root().Credential
}

func paramNames(params []mission.Param) (names []string) {
	for _, param := range params {
		names = appendName(names, param.Name)
	}
	return names
}
