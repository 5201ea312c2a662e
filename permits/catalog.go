package permits

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// catalog is the part of an Authority that reads Missions.
type catalog struct{ db *state.DB }

// Mission returns a Mission as it stands.
func (a *catalog) Mission(ctx context.Context, id string) (mission.Record, error) {
	a.db.Runs.EndAbandoned(ctx)
	row, err := state.FindMission(a.db.Store.Reader, id)
	if err != nil {
		return mission.Record{}, err
	}
	return a.db.Describe(row)
}

// Spec returns what a Mission's file says.
func (a *catalog) Spec(_ context.Context, id string) (*mission.Spec, error) {
	if _, err := state.FindMission(a.db.Store.Reader, id); err != nil {
		return nil, err
	}
	return state.LoadSpec(a.db.Store.Reader, id)
}

// MissionFile returns the bytes that were approved, which policy_view_id and
// file_digest cover.
func (a *catalog) MissionFile(_ context.Context, id string) ([]byte, error) {
	if _, err := state.FindMission(a.db.Store.Reader, id); err != nil {
		return nil, err
	}
	return a.db.Store.MissionFile(id)
}

// Missions returns every Mission, oldest first.
func (a *catalog) Missions(ctx context.Context) ([]mission.Record, error) {
	a.db.Runs.EndAbandoned(ctx)
	rows, err := a.db.Store.Missions()
	if err != nil {
		return nil, err
	}
	return describeAll(a.db, rows)
}

// describeAll asks for many families at a time, since each query may be a round trip.
func describeAll(db *state.DB, rows []store.Mission) ([]mission.Record, error) {
	const perQuery = 500
	records := make([]mission.Record, 0, len(rows))
	for batch := range slices.Chunk(rows, perQuery) {
		ids := make([]string, len(batch))
		for i, row := range batch {
			ids[i] = row.Family
		}
		families, err := db.Store.Families(ids)
		if err != nil {
			return nil, err
		}
		for _, row := range batch {
			at := slices.IndexFunc(families, func(f store.Family) bool { return f.ID == row.Family })
			if at < 0 {
				return nil, fmt.Errorf("the family of the Mission %s was %w; restore the store from a backup", row.ID, ErrNotFound)
			}
			record, err := db.DescribeIn(row, families[at])
			if err != nil {
				return nil, err
			}
			records = append(records, record)
		}
	}
	return records, nil
}

// Usage is how much of one limit a Mission and its descendants have used.
type Usage struct {
	Name  string `json:"name"`
	Used  int64  `json:"used"`
	Limit int64  `json:"limit"`
}

// Usage reports on each limit that a Mission has.
func (a *catalog) Usage(ctx context.Context, id string) ([]Usage, error) {
	spec, err := a.Spec(ctx, id)
	if err != nil {
		return nil, err
	}
	used, err := a.db.Store.Used(id)
	if err != nil {
		return nil, err
	}
	usage := []Usage{}
	for _, limit := range decide.Limits(decide.Mission{ID: id, Spec: spec}) {
		usage = append(usage, Usage{limit.Name, used[store.Counter(limit.Counter)], int64(limit.Limit)})
	}
	return usage, nil
}

// MissionQuery selects Missions. A zero field selects all.
type MissionQuery struct {
	Page
	States                  []mission.State
	Parent, Family, Subject string
	// Text is looked for in the id and the goal.
	Text          string
	Root, Tainted *bool
	// Owner names the admin token that started them.
	Owner  string
	Labels mission.Labels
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
func (a *catalog) FindMissions(ctx context.Context, q MissionQuery) (_ []ListedMission, next string, err error) {
	a.db.Runs.EndAbandoned(ctx)
	if q.After != "" {
		if _, err := state.FindMission(a.db.Store.Reader, q.After); err != nil {
			return nil, "", err
		}
	}
	now := time.Now()
	filter := store.MissionFilter{Owner: q.Owner, Labels: q.Labels, States: q.States, Parent: q.Parent, Family: q.Family, Subject: q.Subject, Text: q.Text, Root: q.Root, Tainted: q.Tainted}
	rows, next, err := readPage(q.Page, func(row store.Mission) string { return row.ID },
		func(page store.Page) ([]store.Mission, error) { return a.db.Store.FindMissions(filter, page, now) })
	if err != nil || len(rows) == 0 {
		return []ListedMission{}, "", err
	}
	listed, err := a.list(rows)
	return listed, next, err
}

func (a *catalog) list(rows []store.Mission) ([]ListedMission, error) {
	var ids, familyIDs []string
	for _, row := range rows {
		ids, familyIDs = append(ids, row.ID), append(familyIDs, row.Family)
	}
	families, familiesErr := a.db.Store.Families(familyIDs)
	children, childrenErr := a.db.Store.CountChildren(ids)
	counters, countersErr := a.db.Store.Counters(ids)
	if err := errors.Join(familiesErr, childrenErr, countersErr); err != nil {
		return nil, err
	}
	familyByID := map[string]store.Family{}
	for _, family := range families {
		familyByID[family.ID] = family
	}
	listed, byID := make([]ListedMission, len(rows)), map[string]*ListedMission{}
	for i, row := range rows {
		record, err := a.db.DescribeIn(row, familyByID[row.Family])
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
