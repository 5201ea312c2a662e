// Package explain says what a new Mission would decide for a request. It calls package decide as
// live traffic does, and needs no store, key or gateway.
package explain

import (
	"errors"
	"maps"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/dnsguard"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect/wire"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/internal/proxy/spool"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// Explainer answers for one Mission file. No request affects the next.
type Explainer struct {
	config   *config.Config
	missions *decide.Missions
	facts    decide.Facts
	admitted bool
}

// New takes a file that admission may refuse, since that is still worth explaining while it is written.
func New(c *config.Config, matrix *registry.Matrix, spec *mission.Spec) (*Explainer, error) {
	admission, err := decide.Admit(matrix, c.Enforcement, spec, nil, decide.Family{})
	if err != nil {
		return nil, err
	}
	admission.Family.TaintedBy = admission.Taint
	now := time.Now()
	return &Explainer{
		config: c, admitted: admission.Manifest.Allowed,
		missions: &decide.Missions{Chain: []decide.Mission{{Spec: spec}}, State: mission.Active, ExpiresAt: now.Add(spec.Lifetime())},
		facts: decide.Facts{
			Settings: decide.Settings{ParsedBodyBytes: c.Limits.ParsedBodyBytes, Matrix: matrix, Ceiling: c.Ceiling, Vault: custody.NewVault(custody.VaultOptions{Credentials: c.Credentials})},
			Now:      now, Family: admission.Family, Usage: &decide.Usage{}, Complete: true,
		},
	}, nil
}

// Explain takes a client's request, as from http.NewRequest. A refusal is no error.
func (e *Explainer) Explain(r *http.Request, history History) (Explanation, error) {
	facts, err := e.after(history)
	if err != nil {
		return Explanation{}, err
	}
	// The limits on a body's size are the gateway's, but its disk is not this one.
	limits := e.config.Limits
	limits.DiskReserveBytes = 0
	body := spool.New(limit.NewTable(func() *limit.Limits { return &limits.Limits }).Unauthenticated, os.TempDir(), &limits)
	defer body.Close()
	var plan *decide.Plan
	request, err := e.read(&facts, r, body)
	if err == nil {
		plan, err = e.evaluate(&facts, request)
	}
	refusal, refused := errors.AsType[*mission.Refusal](err)
	if err != nil && !refused {
		return Explanation{}, err
	}
	out, hasPDP := Explanation{Decision: "deny", Admitted: e.admitted}, e.config.DecisionPoint != nil
	if denial, denied := errors.AsType[*decide.Denial](err); denied {
		out.setFindings(denial.Findings)
		facts.Complete, facts.FamilyFresh = false, true
		if confirmed := e.assumeIDs(facts, request); confirmed != nil {
			out.Plan = newPlan(r.Header, confirmed, hasPDP)
			out.Plan.Needs = slices.Insert(out.Plan.Needs, 0, "id_lookup")
		}
	} else if plan != nil {
		out.setFindings(plan.Findings)
	}
	if refused {
		out.Reason, out.Detail = refusal.Reason, refusal.Detail
		return out, nil
	}
	if out.setDecision(plan, hasPDP); plan.Answer == nil {
		out.Plan = newPlan(r.Header, plan, hasPDP)
	}
	return out, nil
}

func (e *Explainer) read(facts *decide.Facts, r *http.Request, body *spool.Spool) (request decide.Request, err error) {
	described, err := httpreq.Describe(r)
	if err != nil {
		return request, err
	}
	input, err := described.Read(func(method string) (*decide.Coverage, error) {
		return decide.Match(e.missions, facts, method, described.Target)
	}, body)
	if request.Message = input.Message; input.Permit != "" {
		// No permit has been issued under a new Mission.
		request.Permit = &decide.Terms{}
	}
	return request, err
}

func (e *Explainer) evaluate(facts *decide.Facts, request decide.Request) (*decide.Plan, error) {
	plan, err := decide.Evaluate(e.missions, facts, request)
	// Without a config, upstream.allow_private is not known. Under run, a grant for localhost needs none.
	if to := request.URL; err == nil && plan.Answer == nil && e.config.Path != "" && !to.Host.IsLocalhost() {
		err = dnsguard.NewDialer(e.config.Upstream).CheckKnownAddress(to.Host, to.Port, plan.ExactHost)
	}
	return plan, err
}

// maxAssumedIDs bounds the search, which tries each lookup's name for each id.
const maxAssumedIDs = 4

// assumeIDs returns the plan that a refused request would get if the service confirmed its ids, or nil.
func (e *Explainer) assumeIDs(facts decide.Facts, request decide.Request) *decide.Plan {
	plan, err := e.evaluate(&facts, request)
	missing, incomplete := errors.AsType[*decide.Missing](err)
	switch {
	case err == nil && len(facts.IDs) > 0 && plan.Answer == nil:
		return plan
	case !incomplete || facts.Complete:
		return nil
	case missing.ID == nil || len(facts.IDs) == maxAssumedIDs:
		facts.Complete = true
		return e.assumeIDs(facts, request)
	}
	known := facts.IDs
	for _, name := range missing.ID.Lookups.Names() {
		facts.IDs = map[decide.IDKey]wire.Identity{missing.ID.Key: {Asked: true, Name: name}}
		maps.Copy(facts.IDs, known)
		if plan := e.assumeIDs(facts, request); plan != nil {
			return plan
		}
	}
	return nil
}
