package pep

import (
	"context"
	"errors"
	"net/http"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/record/requestlog"
	"github.com/egress-pep/egress-pep/permits"
)

// Explain says what would become of a request under a Mission. It sends, holds,
// spends and records nothing. r is a client's request, as from http.NewRequest.
func (g *Gateway) Explain(ctx context.Context, missionID string, r *http.Request) (ruling permits.Ruling, err error) {
	evaluation := g.pipeline.Begin(r.Method)
	defer evaluation.Release()
	var plan *decide.Plan
	err = g.server.ReadDescribed(ctx, evaluation, missionID, r, func(input pipeline.Input, _ pipeline.LookUpFunc) (err error) {
		if plan, err = evaluation.DryRun(ctx, input, false, nil); err != nil || plan.Answer != nil {
			return err
		}
		if to := plan.Request.URL; !g.config.options.HostPorts || !to.Host.IsLocalhost() {
			return g.config.current.Load().Upstream.Dialer.CheckKnownAddress(to.Host, to.Port, plan.ExactHost)
		}
		return nil
	})
	ruling = permits.Ruling(evaluation.Ruling(plan, err))
	if denial, denied := errors.AsType[*decide.Denial](err); denied {
		return ruling, denial.Refusal
	}
	return ruling, err
}

// IssuePermit returns a permit for the agent to present with this very request,
// once and within 30 seconds.
func (g *Gateway) IssuePermit(ctx context.Context, missionID string, r *http.Request) (permit string, err error) {
	evaluation := g.pipeline.Begin(r.Method)
	defer evaluation.Release()
	err = g.server.ReadDescribed(ctx, evaluation, missionID, r, func(input pipeline.Input, lookUp pipeline.LookUpFunc) (err error) {
		permit, err = evaluation.Issue(ctx, input, lookUp)
		return err
	})
	if err != nil {
		return "", evaluation.Finish(ctx, requestlog.Result{}, err)
	}
	return permit, nil
}
