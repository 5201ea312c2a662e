package store

import (
	"time"

	"github.com/egress-pep/egress-pep/internal/addition"
)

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
	Facts                ApprovalFacts
	Outcome              ApprovalOutcome
	// Waiters counts the requests that are held on it, of which the last gives up at WaitsUntil.
	Waiters    int64
	WaitsUntil time.Time
}

// ApprovalFacts is what a person is told of a request, and is kept after its content has gone.
type ApprovalFacts struct {
	Path       string `json:"path,omitempty"`
	Summary    string `json:"summary,omitempty"`
	Credential string `json:"credential,omitempty"`
	TaintedBy  string `json:"tainted_by,omitempty"`
	// Bound has the start of the first few values that the grant has rules for, each as NAME=VALUE.
	Bound []string `json:"bound,omitempty"`
	// Ungranted is "url", "operation" or "package" if no grant covers the request. Requests that have one Like share a question.
	Ungranted string `json:"ungranted,omitempty"`
	Like      string `json:"like,omitempty"`
	// These say which answers there are, beside once.
	ForMission bool `json:"for_mission,omitempty"`
	ForProject bool `json:"for_project,omitempty"`
	ForHost    bool `json:"for_host,omitempty"`
	// DeniedBefore is the id of the approval under which such a request was just denied.
	DeniedBefore string `json:"denied_before,omitempty"`
}

// ApprovalOutcome is what became of an approval.
type ApprovalOutcome struct {
	// For is "mission" or "project" if the answer added a grant, which Granted sums up.
	For     string `json:"for,omitempty"`
	Granted string `json:"granted,omitempty"`
	// Cause says why it was cancelled.
	Cause string `json:"cause,omitempty"`
	// EvaluationID is that of the request which used it.
	EvaluationID string    `json:"evaluation_id,omitempty"`
	At           time.Time `json:"at,omitzero"`
}

// Offers are the additions that an answer may make. Either may be nil.
type Offers struct {
	Narrowest *addition.Addition `json:"narrowest,omitempty"`
	Host      *addition.Addition `json:"host,omitempty"`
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
	approvalColumns = "id, mission, state, digest, grant_name, method, origin, why, names_host, decided_by, created_at, expires_at, facts, outcome, waiters, waits_until"
	isOpen          = "state IN ('pending', 'approved')"
)

func (r Reader) approvals(where string, args ...any) ([]Approval, error) {
	return collect(r, func(a *Approval) []any {
		return []any{
			&a.ID, &a.Mission, &a.State, &a.Digest, &a.Grant, &a.Method, &a.Origin, &a.Why, &a.NamesHost, &a.DecidedBy,
			millis{&a.CreatedAt}, millis{&a.ExpiresAt}, jsonColumn(&a.Facts), jsonColumn(&a.Outcome), &a.Waiters, millis{&a.WaitsUntil},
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

// ApprovalsSince lists one Mission's recent approvals, in any state.
func (r Reader) ApprovalsSince(missionID string, since time.Time) ([]Approval, error) {
	return r.approvals("WHERE mission = $1 AND (created_at >= $2 OR "+isOpen+")", missionID, since.UnixMilli())
}

// ApprovalsStarting lists the approvals whose ids start so.
func (r Reader) ApprovalsStarting(prefix string) ([]Approval, error) {
	return r.approvals("WHERE id IN (SELECT id FROM approvals WHERE id LIKE $1 ESCAPE '!' LIMIT 2)", likeEscaper.Replace(prefix)+"%")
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

// ApprovalOffers returns those of an open approval.
func (r Reader) ApprovalOffers(id string) (offers Offers, err error) {
	err = r.scan("SELECT offers FROM approval_contents WHERE approval = $1", []any{id}, jsonColumn(&offers))
	return offers, err
}

// AddWaiter counts one more held request, or with -1 one less.
func (tx Tx) AddWaiter(id string, by int64, until time.Time) error {
	return tx.exec("UPDATE approvals SET waiters = waiters + $1, waits_until = CASE WHEN waits_until > $2 THEN waits_until ELSE $2 END WHERE id = $3", by, until.UnixMilli(), id)
}

// InsertApproval opens an approval.
func (tx Tx) InsertApproval(a Approval, c ApprovalContent, offers Offers) error {
	if _, err := tx.Announce(); err != nil {
		return err
	}
	err := tx.exec("INSERT INTO approvals ("+approvalColumns+") VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, '{}', 0, 0)",
		a.ID, a.Mission, a.State, a.Digest, a.Grant, a.Method, a.Origin, a.Why, a.NamesHost, a.DecidedBy,
		a.CreatedAt.UnixMilli(), a.ExpiresAt.UnixMilli(), jsonColumn(&a.Facts))
	if err != nil {
		return err
	}
	return tx.exec("INSERT INTO approval_contents VALUES ($1, $2, $3, $4, $5)", a.ID, c.URL, jsonColumn(&c.Header), c.Body, jsonColumn(&offers))
}

// UpdateApproval saves a change of state, and deletes the content of an
// approval that has ended. Call Store.Purge after that commits.
func (tx Tx) UpdateApproval(a Approval) error {
	if _, err := tx.Announce(); err != nil {
		return err
	}
	if err := tx.exec("UPDATE approvals SET state = $1, decided_by = $2, outcome = $3, facts = $4 WHERE id = $5",
		a.State, a.DecidedBy, jsonColumn(&a.Outcome), jsonColumn(&a.Facts), a.ID); err != nil || a.Open() {
		return err
	}
	return tx.exec("DELETE FROM approval_contents WHERE approval = $1", a.ID)
}
