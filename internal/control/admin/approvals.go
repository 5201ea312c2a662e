package admin

import (
	"cmp"

	"github.com/egress-pep/egress-pep/internal/run/question"
	"github.com/egress-pep/egress-pep/permits"
)

// approvalPage is one page of the list of approvals.
type approvalPage struct {
	Approvals []permits.Approval `json:"approvals"`
	// Next is the next page's "after", or "" on the last.
	Next string `json:"next,omitempty"`
}

func (s *server) listApprovals(c *call) error {
	q := &c.query
	wanted := permits.ApprovalQuery{
		Page: q.page(), MissionID: q.text("mission"), States: q.list("state", "pending", "approved", "denied", "used", "expired", "cancelled"),
	}
	if q.err != nil {
		return q.err
	}
	// Listing also marks the overdue approvals as expired.
	approvals, next, err := s.Authority.FindApprovals(c.detached(), wanted)
	for i := 0; i < len(approvals) && !c.caller.Role.Includes(permits.Approver); i++ {
		approvals[i].Bound = ""
	}
	return answer(c, approvalPage{approvals, next}, err)
}

func (s *server) showApproval(c *call) error {
	content := c.query.optionalBool("content")
	if c.query.err != nil {
		return c.query.err
	}
	if content != nil && !*content {
		approval, err := s.Authority.ApprovalState(c.request.Context(), c.id)
		return answer(c, approval, err)
	}
	view, err := question.Load(c.detached(), s.Authority, c.id)
	return answer(c, view, err)
}

func (s *server) approve(c *call) error {
	wholeHost := c.query.optionalBool("whole_host")
	scope := permits.Scope{For: c.query.oneOf("for", "once", "mission", "project"), WholeHost: wholeHost != nil && *wholeHost}
	if c.query.err != nil {
		return c.query.err
	}
	// An approver has never been able to change a Mission.
	if scope.For != "" && scope.For != "once" && !c.caller.Role.Includes(permits.Admin) {
		return lacksRole(c.caller, permits.Admin)
	}
	if _, err := readJSON[struct{}](c, maxJSONBytes); err != nil {
		return err
	}
	asked, err := s.Authority.ApprovalState(c.request.Context(), c.id)
	if err := cmp.Or(err, s.checkNotOwn(c, asked.MissionID)); err != nil {
		return err
	}
	approval, err := s.Authority.ApproveFor(c.detached(), c.id, c.caller.Name, scope)
	return answer(c, approval, err)
}
