// Package explain says what a new Mission would decide for a request. It calls package decide as
// live traffic does, and needs no store, key or gateway.
package explain

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/dnsguard"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/inspect"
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
			Settings: decide.Settings{ParsedBodyBytes: c.Limits.ParsedBodyBytes, Matrix: matrix, Vault: custody.NewVault(custody.VaultOptions{Credentials: c.Credentials})},
			Now:      now, Family: admission.Family, Usage: &decide.Usage{}, Complete: true,
		},
	}, nil
}

// Explain takes a client's request, as from http.NewRequest. A refusal is no error.
func (e *Explainer) Explain(r *http.Request, tainted bool) (Explanation, error) {
	facts := e.facts
	if tainted {
		facts.Family.TaintedBy = cmp.Or(facts.Family.TaintedBy, "--tainted")
	}
	// The limits on a body's size are the gateway's, but its disk is not this one.
	limits := e.config.Limits
	limits.DiskReserveBytes = 0
	body := spool.New(limit.NewTable(func() *limit.Limits { return &limits.Limits }).Unauthenticated, os.TempDir(), &limits)
	defer body.Close()
	asked, plan, err := e.evaluate(&facts, r, body)
	refusal, refused := errors.AsType[*mission.Refusal](err)
	if err != nil && !refused {
		return Explanation{}, err
	}
	out := Explanation{Decision: "deny", Admitted: e.admitted}
	if denial, denied := errors.AsType[*decide.Denial](err); denied {
		out.setFindings(denial.Findings)
	} else if plan != nil {
		out.setFindings(plan.Findings)
	}
	if refused {
		out.Reason, out.Detail = refusal.Reason, refusal.Detail
		return out, nil
	}
	out.setPlan(asked, plan, e.config.DecisionPoint != nil)
	return out, nil
}

func (e *Explainer) evaluate(facts *decide.Facts, r *http.Request, body *spool.Spool) (asked inspect.Message, plan *decide.Plan, err error) {
	described, err := httpreq.Describe(r)
	if err != nil {
		return asked, nil, err
	}
	input, err := described.Read(func(method string) (*decide.Coverage, error) {
		return decide.Match(e.missions, facts, method, described.Target)
	}, body)
	if err != nil {
		return asked, nil, err
	}
	request := decide.Request{Message: input.Message}
	if input.Permit != "" {
		// No permit has been issued under a new Mission.
		request.Permit = &decide.Terms{}
	}
	if plan, err = decide.Evaluate(e.missions, facts, request); err != nil || plan.Answer != nil {
		return input.Message, plan, err
	}
	// Without a config, upstream.allow_private is not known. Under run, a grant for localhost needs none.
	if to := plan.Request.URL; e.config.Path != "" && !to.Host.IsLocalhost() {
		err = dnsguard.NewDialer(e.config.Upstream).CheckKnownAddress(to.Host, to.Port, plan.ExactHost)
	}
	return input.Message, plan, err
}
