package permits

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/addition"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// approvals is the part of an Authority that shows held requests to people, and takes their answers.
type approvals struct {
	db        *state.DB
	admission *admission
}

// Approval is a person's decision on one exact request.
type Approval struct {
	ID        string `json:"id"`
	MissionID string `json:"mission_id"`
	// State is pending, approved, denied, used, expired or cancelled.
	State  string `json:"state"`
	Grant  string `json:"grant"`
	Method string `json:"method"`
	Origin string `json:"origin"`
	Why    string `json:"why"`
	// NamesHost is the host that approving this read opens to the Mission.
	NamesHost       string    `json:"names_host,omitempty"`
	ParameterDigest string    `json:"parameter_digest"`
	DecidedBy       string    `json:"decided_by,omitempty"`
	CreatedAt       time.Time `json:"created_at"`
	ExpiresAt       time.Time `json:"expires_at"`

	// Path is without the query. Summary is the request in a profile's words, or what an addition would allow.
	Path       string `json:"path,omitempty"`
	Summary    string `json:"summary,omitempty"`
	Credential string `json:"credential,omitempty"`
	// TaintedBy is the untrusted content that had come in when it was asked.
	TaintedBy string `json:"tainted_by,omitempty"`
	// Bound has the first few values that the grant has rules for. An agent wrote them.
	Bound string `json:"bound,omitempty"`
	// Ungranted is "url", "operation" or "package" for a request that no grant covers.
	Ungranted string `json:"ungranted,omitempty"`
	// These say which answers there are, beside once.
	ForMission bool `json:"for_mission,omitempty"`
	ForProject bool `json:"for_project,omitempty"`
	ForHost    bool `json:"for_host,omitempty"`
	// DeniedBefore is the approval under which such a request was denied in the last 10 minutes.
	DeniedBefore string `json:"denied_before,omitempty"`
	// Waiting counts the requests that are held on it now, of which the last gives up at WaitsUntil.
	Waiting    int64     `json:"waiting,omitempty"`
	WaitsUntil time.Time `json:"waits_until,omitzero"`

	// For is "mission" or "project" if the answer added a grant, which Granted sums up.
	For     string `json:"for,omitempty"`
	Granted string `json:"granted,omitempty"`
	// Cause says why it was cancelled, and EvaluationID is that of the request which used it.
	Cause        string    `json:"cause,omitempty"`
	EvaluationID string    `json:"evaluation_id,omitempty"`
	ChangedAt    time.Time `json:"changed_at,omitzero"`
}

// Scope is how far a yes reaches. The zero value is for the one request.
type Scope struct {
	// For is "once", "mission" or "project".
	For string
	// WholeHost widens a read's grant from its URL.
	WholeHost bool
}

// HeldRequest is exactly what an approval lets out. An agent wrote all of it.
type HeldRequest struct {
	URL    string
	Header map[string][]string
	Body   []byte
}

func describeApproval(row store.Approval) Approval {
	f, o := row.Facts, row.Outcome
	a := Approval{
		ID: row.ID, MissionID: row.Mission, State: row.StateAt(time.Now()),
		Grant: row.Grant, Method: row.Method, Origin: row.Origin, Why: row.Why, NamesHost: row.NamesHost,
		ParameterDigest: row.Digest, DecidedBy: row.DecidedBy, CreatedAt: row.CreatedAt, ExpiresAt: row.ExpiresAt,
		Path: f.Path, Summary: f.Summary, Credential: f.Credential, TaintedBy: f.TaintedBy, Bound: strings.Join(f.Bound, ", "), Ungranted: f.Ungranted,
		ForMission: f.ForMission, ForProject: f.ForProject, ForHost: f.ForHost, DeniedBefore: f.DeniedBefore,
		For: o.For, Granted: o.Granted, Cause: o.Cause, EvaluationID: o.EvaluationID, ChangedAt: o.At,
	}
	if a.State == store.ApprovalPending && row.Waiters > 0 && time.Now().Before(row.WaitsUntil) {
		a.Waiting, a.WaitsUntil = row.Waiters, row.WaitsUntil
	}
	return a
}

func findApproval(r store.Reader, id string) (store.Approval, error) {
	row, err := r.Approval(id)
	if errors.Is(err, ErrNotFound) {
		return row, fmt.Errorf("the approval %s was %w; check the id and the state directory with `egress-pep approvals list`", safetext.Quote(id), err)
	}
	return row, err
}

// Approvals returns the approvals that wait for a person, or all that ever did.
func (a *approvals) Approvals(ctx context.Context, all bool) ([]Approval, error) {
	if err := a.db.Sweep(ctx); err != nil {
		return nil, err
	}
	rows, err := a.db.Store.Approvals(all)
	approvals := []Approval{}
	for _, row := range rows {
		if all || row.State == store.ApprovalPending {
			approvals = append(approvals, describeApproval(row))
		}
	}
	return approvals, err
}

// ApprovalQuery selects approvals. A zero field selects all.
type ApprovalQuery struct {
	Page
	States    []string
	MissionID string
}

// FindApprovals returns a page of approvals. next is "" on the last page.
func (a *approvals) FindApprovals(ctx context.Context, q ApprovalQuery) (_ []Approval, next string, err error) {
	if err := a.db.Sweep(ctx); err != nil {
		return nil, "", err
	}
	if q.After != "" {
		if _, err := findApproval(a.db.Store.Reader, q.After); err != nil {
			return nil, "", err
		}
	}
	rows, next, err := readPage(q.Page, func(row store.Approval) string { return row.ID },
		func(page store.Page) ([]store.Approval, error) {
			return a.db.Store.FindApprovals(q.States, q.MissionID, page)
		})
	approvals := make([]Approval, len(rows))
	for i, row := range rows {
		approvals[i] = describeApproval(row)
	}
	return approvals, next, err
}

// Approval returns an approval with its request, which is nil once it has ended.
func (a *approvals) Approval(ctx context.Context, id string) (Approval, *HeldRequest, error) {
	if err := a.db.Sweep(ctx); err != nil {
		return Approval{}, nil, err
	}
	row, err := findApproval(a.db.Store.Reader, id)
	if err != nil {
		return Approval{}, nil, err
	}
	content, err := a.db.Store.ApprovalContent(id)
	if errors.Is(err, ErrNotFound) {
		return describeApproval(row), nil, nil
	}
	return describeApproval(row), (*HeldRequest)(&content), err
}

// ApprovalState is Approval without the request, which may be large.
func (a *approvals) ApprovalState(_ context.Context, id string) (Approval, error) {
	row, err := findApproval(a.db.Store.Reader, id)
	return describeApproval(row), err
}

// Approve lets the held request, or its exact repeat, through once.
func (a *approvals) Approve(ctx context.Context, id, actor string) (Approval, error) {
	return a.ApproveFor(ctx, id, actor, Scope{})
}

// ApproveFor is Approve, and for an ungranted request can also add the grant that it needs.
func (a *approvals) ApproveFor(ctx context.Context, id, actor string, scope Scope) (Approval, error) {
	once := scope.For == "" || scope.For == "once"
	if (!once && scope.For != "mission" && scope.For != "project") || (once && scope.WholeHost) {
		return Approval{}, mission.Refuse(mission.PolicyDenied, "an approval is for once, mission or project, and a whole host only for the last two").WithStatus(400)
	}
	var row store.Approval
	var widened string
	err := a.db.Widen(ctx, &widened, func(c *state.Change) (err error) {
		if row, err = openApproval(c, id, store.ApprovalApproved); err != nil || (row.State == store.ApprovalApproved && (once || row.Outcome.For == scope.For)) {
			return err
		}
		if !once {
			if err := a.addOffered(c, &row, actor, scope); err != nil {
				return err
			}
			widened = row.Mission
		}
		return c.MoveApproval(&row, store.ApprovalApproved, actor)
	})
	return describeApproval(row), err
}

func (a *approvals) addOffered(c *state.Change, row *store.Approval, actor string, scope Scope) error {
	offers, offersErr := c.ApprovalOffers(row.ID)
	owner, err := c.Mission(row.Mission)
	if err := cmp.Or(offersErr, err); err != nil {
		return err
	}
	offered := map[bool]*addition.Addition{false: offers.Narrowest, true: offers.Host}[scope.WholeHost]
	switch {
	case row.Facts.Ungranted == "":
		return mission.Refuse(mission.PolicyDenied, "a grant covers this request and asks for an approval each time; approve it once, or vouch for a value with `egress-pep mission trust`")
	case offered == nil && scope.WholeHost:
		return mission.Refuse(mission.PolicyDenied, "a whole host is offered only for the read of a URL that is not a package registry's; leave that choice out")
	case offered == nil:
		return mission.Refuse(mission.PolicyDenied, "a grant cannot keep this request's values, such as a file or a token; approve it once, or use `egress-pep allow`")
	case scope.For == "project" && owner.Project == "":
		return errNoProject
	}
	row.Outcome.For, row.Outcome.Granted = scope.For, offered.Summary
	_, err = c.Add(a.admission.policy.Load(), &owner, *offered, evidence.Revision{Actor: actor, ApprovalID: row.ID})
	if err == nil && scope.For == "project" {
		_, err = c.Remember(owner.Project, *offered, actor)
	}
	return err
}

// Deny refuses the held request. It also takes back an approval not yet used.
func (a *approvals) Deny(ctx context.Context, id, actor string) (Approval, error) {
	var row store.Approval
	err := a.db.Apply(ctx, func(c *state.Change) (err error) {
		if row, err = openApproval(c, id, store.ApprovalDenied); err != nil || row.State == store.ApprovalDenied {
			return err
		}
		if row.Outcome.For != "" {
			return mission.Refuse(mission.PolicyDenied, "the approval has added a grant, which lasts as long as the Mission; revoke or replace that")
		}
		return c.MoveApproval(&row, store.ApprovalDenied, actor)
	})
	return describeApproval(row), err
}

// openApproval returns one that can be moved to the state, or is in it.
func openApproval(c *state.Change, id, to string) (store.Approval, error) {
	if err := c.ExpireOverdue(); err != nil {
		return store.Approval{}, err
	}
	row, err := findApproval(c.Reader, id)
	if err == nil && !row.Open() && row.State != to {
		err = mission.Refuse(mission.PolicyDenied, "the approval is already %s; the agent's next try opens a new one", row.State)
	}
	return row, err
}
