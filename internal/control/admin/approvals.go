package admin

import (
	"context"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/inspect/params"
	"github.com/egress-pep/egress-pep/mission"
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
	view, err := LoadApproval(c.detached(), s.Authority, c.id)
	return answer(c, view, err)
}

// ApprovalView is an approval with its request, while it has one. An agent wrote the request.
type ApprovalView struct {
	permits.Approval
	// RootID and Goal are those of the root Mission, since an agent may have written a child's.
	RootID     string              `json:"root_id"`
	Goal       string              `json:"goal"`
	URL        string              `json:"url,omitempty"`
	Headers    map[string][]string `json:"headers,omitempty"`
	Parameters []Parameter         `json:"parameters,omitempty"`
	// Body is set for UTF-8, and BodyBase64 for anything else.
	Body       string `json:"body,omitempty"`
	BodyBase64 []byte `json:"body_base64,omitempty"`
}

// Parameter is one value of a held request.
type Parameter struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// LoadApproval reads an approval's view.
func LoadApproval(ctx context.Context, authority *permits.Authority, id string) (ApprovalView, error) {
	approval, held, err := authority.Approval(ctx, id)
	if err != nil {
		return ApprovalView{}, err
	}
	record, err := authority.Mission(ctx, approval.MissionID)
	for err == nil && record.Parent != "" {
		record, err = authority.Mission(ctx, record.Parent)
	}
	view := ApprovalView{Approval: approval, RootID: record.ID, Goal: record.Goal}
	if held == nil {
		return view, err
	}
	if view.URL, view.Headers = held.URL, held.Header; utf8.Valid(held.Body) {
		view.Body = string(held.Body)
	} else {
		view.BodyBase64 = held.Body
	}
	view.readParameters()
	return view, err
}

// readParameters only helps the reader: what does not parse is still shown whole.
func (v *ApprovalView) readParameters() {
	_, query, _ := strings.Cut(v.URL, "?")
	parsed, err := params.Parse(query, v.Headers, append([]byte(v.Body), v.BodyBase64...))
	if err != nil {
		parsed, _ = params.Parse(query, nil, nil)
	}
	v.Parameters = nil
	for _, param := range parsed {
		v.addParameter(param.Name, param.Value)
	}
}

// maxPrefixBytes bounds the part of a name that each item of a list or an object repeats.
// Otherwise a body of a megabyte could ask for a hundred gigabytes.
const maxPrefixBytes = 200

func (v *ApprovalView) addParameter(name string, value mission.Value) {
	if value.Kind == mission.File {
		value.Text = fmt.Sprintf("(a file of %s)", safetext.Count(int64(value.Size), "byte"))
	}
	if value.Kind != mission.List && value.Kind != mission.Object {
		v.Parameters = append(v.Parameters, Parameter{name, value.Text})
	}
	if len(name) > maxPrefixBytes {
		name = strings.ToValidUTF8(name[:maxPrefixBytes], "") + "…"
	}
	for i, item := range value.Items {
		v.addParameter(fmt.Sprintf("%s[%d]", name, i), item)
	}
	for _, member := range value.Members {
		v.addParameter(name+"."+member.Name, member.Value)
	}
}
