package store

import "time"

// The states of an approval. The first two are open.
const (
	ApprovalPending   = "pending"
	ApprovalApproved  = "approved"
	ApprovalDenied    = "denied"
	ApprovalUsed      = "used"
	ApprovalExpired   = "expired"
	ApprovalCancelled = "cancelled"
)

// Approval is a row of approvals.
type Approval struct {
	ID, Mission, State, Digest string
	Grant, Method, Origin, Why string
	// NamesHost is the host that approving this read names, if any.
	NamesHost            string
	DecidedBy            string
	CreatedAt, ExpiresAt time.Time
}

// Open reports an approval that may still release its request.
func (a *Approval) Open() bool { return a.State == ApprovalPending || a.State == ApprovalApproved }

// StateAt returns the effective state. An approval expires on time, before any write says so.
func (a *Approval) StateAt(now time.Time) string {
	if a.Open() && (!now.Before(a.ExpiresAt) || a.CreatedAt.After(now.Add(ClockSkew))) {
		return ApprovalExpired
	}
	return a.State
}

// ApprovalContent is the request that an open approval stands for.
type ApprovalContent struct {
	URL    string
	Header map[string][]string
	Body   []byte
}

const (
	approvalColumns = "id, mission, state, digest, grant_name, method, origin, why, names_host, decided_by, created_at, expires_at"
	isOpen          = "state IN ('pending', 'approved')"
)

func (r Reader) approvals(where string, args ...any) ([]Approval, error) {
	return collect(r, func(a *Approval) []any {
		return []any{
			&a.ID, &a.Mission, &a.State, &a.Digest, &a.Grant, &a.Method, &a.Origin, &a.Why, &a.NamesHost, &a.DecidedBy,
			millis{&a.CreatedAt}, millis{&a.ExpiresAt},
		}
	}, "SELECT "+approvalColumns+" FROM approvals "+where+" ORDER BY created_at, id", args...)
}

// Approval finds an approval by its id.
func (r Reader) Approval(id string) (Approval, error) { return first(r.approvals("WHERE id = $1", id)) }

// Approvals lists the open approvals, or all of them.
func (r Reader) Approvals(all bool) ([]Approval, error) {
	if all {
		return r.approvals("")
	}
	return r.approvals("WHERE " + isOpen)
}

// OpenApprovals lists one Mission's open approvals.
func (r Reader) OpenApprovals(missionID string) ([]Approval, error) {
	return r.approvals("WHERE mission = $1 AND "+isOpen, missionID)
}

// OverdueApprovals lists the approvals whose expiry is not yet written down.
func (r Reader) OverdueApprovals(now time.Time) ([]Approval, error) {
	return r.approvals("WHERE "+isOpen+" AND (expires_at <= $1 OR created_at > $2)", now.UnixMilli(), now.Add(ClockSkew).UnixMilli())
}

// ApprovalContent returns an open approval's request.
func (r Reader) ApprovalContent(id string) (c ApprovalContent, err error) {
	err = r.scan("SELECT url, header, body FROM approval_contents WHERE approval = $1", []any{id}, &c.URL, jsonColumn(&c.Header), &c.Body)
	return c, err
}

// ApprovalHeader is the Header of ApprovalContent, without a body that may be large.
func (r Reader) ApprovalHeader(id string) (header map[string][]string, err error) {
	err = r.scan("SELECT header FROM approval_contents WHERE approval = $1", []any{id}, jsonColumn(&header))
	return header, err
}

// InsertApproval opens an approval.
func (tx Tx) InsertApproval(a Approval, c ApprovalContent) error {
	err := tx.exec("INSERT INTO approvals ("+approvalColumns+") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)",
		a.ID, a.Mission, a.State, a.Digest, a.Grant, a.Method, a.Origin, a.Why, a.NamesHost, a.DecidedBy,
		a.CreatedAt.UnixMilli(), a.ExpiresAt.UnixMilli())
	if err != nil {
		return err
	}
	return tx.exec("INSERT INTO approval_contents VALUES ($1, $2, $3, $4)", a.ID, c.URL, jsonColumn(&c.Header), c.Body)
}

// UpdateApproval saves a change of state, and deletes the content of an
// approval that has ended. Call Store.Purge after that commits.
func (tx Tx) UpdateApproval(a Approval) error {
	if _, err := tx.Announce(); err != nil {
		return err
	}
	if err := tx.exec("UPDATE approvals SET state = $1, decided_by = $2 WHERE id = $3", a.State, a.DecidedBy, a.ID); err != nil || a.Open() {
		return err
	}
	return tx.exec("DELETE FROM approval_contents WHERE approval = $1", a.ID)
}
