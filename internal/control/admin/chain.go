package admin

import (
	"errors"

	"github.com/egress-pep/egress-pep/audit"
)

// Chain is the state of the audit chain.
type Chain struct {
	OK bool `json:"ok"`
	// Node names the one log that was checked, on a fleet.
	Node string `json:"node,omitempty"`
	audit.Report
}

// verifyChain reads the whole log, so it serves one caller at a time.
func (s *server) verifyChain(c *call) error {
	ctx := c.request.Context()
	select {
	case s.verifying <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	report, err := audit.Verify(ctx, s.Authority.AuditOptions())
	<-s.verifying
	if _, broken := errors.AsType[*audit.BrokenError](err); err != nil && !broken {
		return err
	}
	for i, fault := range report.Breaks {
		report.Breaks[i] = withoutPath(fault)
	}
	return answer(c, Chain{err == nil, s.recordsFor(false).Name(), report}, nil)
}
