package permits

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// MaxPage is the most rows that one page holds.
const MaxPage = 1000

// Page is a stretch of a list that is ordered by age.
type Page struct {
	// After is what the page before returned as next, or "" for the first.
	After string
	// Limit is from 1 to MaxPage.
	Limit       int
	NewestFirst bool
}

// readPage asks for one row too many, to learn whether a page follows.
func readPage[T any](page Page, id func(T) string, read func(store.Page) ([]T, error)) (rows []T, next string, err error) {
	if page.Limit < 1 || page.Limit > MaxPage {
		return nil, "", fmt.Errorf("permits: a page has 1 to %d rows", MaxPage)
	}
	rows, err = read(store.Page{After: page.After, Limit: page.Limit + 1, NewestFirst: page.NewestFirst})
	if len(rows) > page.Limit {
		rows, next = rows[:page.Limit], id(rows[page.Limit-1])
	}
	return rows, next, err
}

// MissionQuery selects Missions. A zero field selects all.
type MissionQuery struct {
	Page
	States                  []mission.State
	Parent, Family, Subject string
	// Text is looked for in the id and the goal.
	Text          string
	Root, Tainted *bool
}

// ListedMission is a Mission with what a list shows beside it.
type ListedMission struct {
	mission.Record
	// Family is the id of the first Mission of those that share its taint.
	Family   string `json:"family"`
	Children int64  `json:"children"`
	// Used has the counters that have been charged, under the names of Usage.
	Used map[string]int64 `json:"used"`
}

// FindMissions returns a page of Missions, for a fixed number of queries. next is ""
// on the last page.
func (a *Authority) FindMissions(_ context.Context, q MissionQuery) (_ []ListedMission, next string, err error) {
	if q.After != "" {
		if _, err := findMission(a.store.Reader, q.After); err != nil {
			return nil, "", err
		}
	}
	now := time.Now()
	filter := store.MissionFilter{States: q.States, Parent: q.Parent, Family: q.Family, Subject: q.Subject, Text: q.Text, Root: q.Root, Tainted: q.Tainted}
	rows, next, err := readPage(q.Page, func(row store.Mission) string { return row.ID },
		func(page store.Page) ([]store.Mission, error) { return a.store.FindMissions(filter, page, now) })
	if err != nil || len(rows) == 0 {
		return []ListedMission{}, "", err
	}
	listed, err := a.list(rows)
	return listed, next, err
}

func (a *Authority) list(rows []store.Mission) ([]ListedMission, error) {
	var ids, familyIDs []string
	for _, row := range rows {
		ids, familyIDs = append(ids, row.ID), append(familyIDs, row.Family)
	}
	families, familiesErr := a.store.Families(familyIDs)
	children, childrenErr := a.store.CountChildren(ids)
	counters, countersErr := a.store.Counters(ids)
	if err := errors.Join(familiesErr, childrenErr, countersErr); err != nil {
		return nil, err
	}
	familyByID := map[string]store.Family{}
	for _, family := range families {
		familyByID[family.ID] = family
	}
	listed, byID := make([]ListedMission, len(rows)), map[string]*ListedMission{}
	for i, row := range rows {
		record, err := a.describeIn(row, familyByID[row.Family])
		if err != nil {
			return nil, err
		}
		listed[i], byID[row.ID] = ListedMission{Record: record, Family: row.Family, Used: map[string]int64{}}, &listed[i]
	}
	for _, tally := range children {
		byID[tally.Key].Children = tally.Count
	}
	for _, tally := range counters {
		byID[tally.Key].Used[tally.Name] = tally.Count
	}
	return listed, nil
}

// ApprovalQuery selects approvals. A zero field selects all.
type ApprovalQuery struct {
	Page
	States    []string
	MissionID string
}

// FindApprovals returns a page of approvals. next is "" on the last page.
func (a *Authority) FindApprovals(ctx context.Context, q ApprovalQuery) (_ []Approval, next string, err error) {
	if err := a.sweep(ctx); err != nil {
		return nil, "", err
	}
	if q.After != "" {
		if _, err := findApproval(a.store.Reader, q.After); err != nil {
			return nil, "", err
		}
	}
	rows, next, err := readPage(q.Page, func(row store.Approval) string { return row.ID },
		func(page store.Page) ([]store.Approval, error) {
			return a.store.FindApprovals(q.States, q.MissionID, page)
		})
	approvals := make([]Approval, len(rows))
	for i, row := range rows {
		approvals[i] = describeApproval(row)
	}
	return approvals, next, err
}

// Census counts what a store holds.
type Census struct {
	// Missions has every state, with 0 where no Mission is in it.
	Missions         map[mission.State]int64 `json:"missions"`
	PendingApprovals int64                   `json:"pending_approvals"`
	// Gateways counts those that a revocation would wait for.
	Gateways int `json:"gateways"`
}

// Census counts Missions, waiting approvals and gateways. It writes nothing.
func (a *Authority) Census(ctx context.Context) (Census, error) {
	states, statesErr := a.store.CountMissions(time.Now())
	pending, pendingErr := a.store.CountPendingApprovals(time.Now())
	leases, leasesErr := a.Leases(ctx)
	census := Census{PendingApprovals: pending, Gateways: len(leases), Missions: map[mission.State]int64{
		mission.Active: 0, mission.Suspended: 0, mission.Revoked: 0, mission.Expired: 0, mission.Completed: 0, mission.Superseded: 0, mission.Cascaded: 0,
	}}
	for _, tally := range states {
		census.Missions[mission.State(tally.Key)] = tally.Count
	}
	return census, errors.Join(statesErr, pendingErr, leasesErr)
}
