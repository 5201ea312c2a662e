package permits

import "context"

// ApprovalState is Approval without the request, which may be large.
func (a *Authority) ApprovalState(_ context.Context, id string) (Approval, error) {
	row, err := findApproval(a.store.Reader, id)
	return describeApproval(row), err
}
