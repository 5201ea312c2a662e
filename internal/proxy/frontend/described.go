package frontend

import (
	"cmp"
	"context"
	"net/http"

	"github.com/egress-pep/egress-pep/internal/pipeline"
	"github.com/egress-pep/egress-pep/internal/proxy/httpreq"
	"github.com/egress-pep/egress-pep/internal/proxy/limit"
	"github.com/egress-pep/egress-pep/internal/proxy/spool"
	"github.com/egress-pep/egress-pep/internal/state/lease"
)

// ReadDescribed reads a request that an operator describes as if it came from the Mission's own
// sandbox, and calls use with it. It is counted against no limit on requests.
func (s *Server) ReadDescribed(ctx context.Context, evaluation *pipeline.Evaluation, missionID string, r *http.Request, use func(pipeline.Input, pipeline.LookUpFunc) error) error {
	claim, settings := lease.Claim{Sandbox: missionID}, s.Settings()
	described, badTarget := httpreq.Describe(r)
	described.Target.Origin = s.asGranted(claim, described.Target.Origin)
	session, err := evaluation.Identify(claim, described.Target)
	if err = cmp.Or(err, badTarget); err != nil {
		return err
	}
	body := spool.New(limit.ShareOf(session), s.SpoolDir, &settings.Config.Limits)
	defer body.Close()
	input, err := described.Read(evaluation.Match, body)
	if err != nil {
		return err
	}
	return use(input, sender{ctx, settings, session, described.Target}.lookUp)
}
