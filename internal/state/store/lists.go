package store

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/mission"
)

// Page is a part of a list that is ordered by age.
type Page struct {
	// After is the id of the row that the page follows, or "" for the start.
	After       string
	Limit       int
	NewestFirst bool
}

// MissionFilter selects Missions. A zero field selects all.
type MissionFilter struct {
	States                  []mission.State
	Parent, Family, Subject string
	Owner                   string
	Labels                  mission.Labels
	// Text is looked for in the id and the goal, in any letter case.
	Text          string
	Root, Tainted *bool
}

var likeEscaper = strings.NewReplacer("!", "!!", "%", "!%", "_", "!_")

// selection builds a query's ending, and numbers its parameters.
type selection struct {
	conditions []string
	args       []any
}

func (s *selection) bind(value any) string {
	s.args = append(s.args, value)
	return "$" + strconv.Itoa(len(s.args))
}

func bindAll[T ~string](s *selection, values []T) string {
	marks := make([]string, len(values))
	for i, value := range values {
		marks[i] = s.bind(string(value))
	}
	return "(" + strings.Join(marks, ", ") + ")"
}

func (s *selection) require(condition string) { s.conditions = append(s.conditions, condition) }

func (s *selection) equal(column, value string) {
	if value != "" {
		s.require(column + " = " + s.bind(value))
	}
}

func (s *selection) whether(condition string, wanted *bool) {
	if wanted != nil && *wanted {
		s.require(condition)
	} else if wanted != nil {
		s.require("NOT (" + condition + ")")
	}
}

// paged goes by position and not by offset, so that a late page costs what the first
// does, and new rows shift nothing.
func (s *selection) paged(table string, page Page) string {
	comparison, direction := ">", "ASC"
	if page.NewestFirst {
		comparison, direction = "<", "DESC"
	}
	if page.After != "" {
		s.require(fmt.Sprintf("(created_at, id) %s (SELECT created_at, id FROM %s WHERE id = %s)", comparison, table, s.bind(page.After)))
	}
	where := ""
	if len(s.conditions) > 0 {
		where = "WHERE " + strings.Join(s.conditions, " AND ")
	}
	return fmt.Sprintf("%s ORDER BY created_at %s, id %[2]s LIMIT %d", where, direction, page.Limit)
}

// missionState is Mission.StateAt in SQL.
func (s *selection) missionState(now time.Time) string {
	return "CASE WHEN NOT (" + isLive + ") THEN state WHEN expires_at <= " + s.bind(now.UnixMilli()) +
		" THEN 'expired' WHEN paused THEN 'suspended' ELSE state END"
}

// FindMissions lists a page of the Missions that the filter selects.
func (r Reader) FindMissions(f MissionFilter, page Page, now time.Time) ([]Mission, error) {
	var s selection
	if len(f.States) > 0 {
		s.require(s.missionState(now) + " IN " + bindAll(&s, f.States))
	}
	s.equal("parent", f.Parent)
	s.equal("family", f.Family)
	s.equal("subject", f.Subject)
	s.equal("owner", f.Owner)
	for _, pair := range f.Labels.Pairs() {
		// SQLite's LIKE ignores case.
		s.require("REPLACE(labels, " + s.bind(","+pair+",") + ", '') <> labels")
	}
	s.whether("parent = ''", f.Root)
	s.whether("EXISTS (SELECT 1 FROM families WHERE families.id = family AND tainted_by <> '')", f.Tainted)
	if f.Text != "" {
		pattern := "%" + likeEscaper.Replace(f.Text) + "%"
		s.require("LOWER(id || ' ' || goal) LIKE LOWER(" + s.bind(pattern) + ") ESCAPE '!'")
	}
	ending := s.paged("missions", page)
	return r.missions(ending, s.args...)
}

// FindApprovals lists a page of approvals. An empty states or missionID selects all.
func (r Reader) FindApprovals(states []string, missionID string, page Page) ([]Approval, error) {
	var s selection
	if len(states) > 0 {
		s.require("state IN " + bindAll(&s, states))
	}
	s.equal("mission", missionID)
	ending := s.paged("approvals", page)
	rows, err := r.approvals("WHERE id IN (SELECT id FROM approvals "+ending+")", s.args...)
	if page.NewestFirst {
		slices.Reverse(rows)
	}
	return rows, err
}

// Families finds several families at once. ids must not be empty.
func (r Reader) Families(ids []string) ([]Family, error) {
	var s selection
	where := "WHERE id IN " + bindAll(&s, ids)
	return r.families(where, s.args...)
}

// Tally is a number that belongs to a key.
type Tally struct {
	Key, Name string
	Count     int64
}

func (r Reader) tallies(query string, s *selection) ([]Tally, error) {
	return collect(r, func(t *Tally) []any { return []any{&t.Key, &t.Name, &t.Count} }, query, s.args...)
}

// Counters lists the counters of several Missions, by Mission and name.
func (r Reader) Counters(ids []string) ([]Tally, error) {
	var s selection
	return r.tallies("SELECT mission, name, used FROM counters WHERE mission IN "+bindAll(&s, ids), &s)
}

// CountChildren counts the children of several Missions, by parent.
func (r Reader) CountChildren(ids []string) ([]Tally, error) {
	var s selection
	return r.tallies("SELECT parent, '', COUNT(*) FROM missions WHERE parent IN "+bindAll(&s, ids)+" GROUP BY parent", &s)
}

// CountMissions counts all Missions, by state.
func (r Reader) CountMissions(now time.Time) ([]Tally, error) {
	var s selection
	return r.tallies("SELECT "+s.missionState(now)+", '', COUNT(*) FROM missions GROUP BY 1", &s)
}

// CountPendingApprovals counts the approvals that wait for a person.
func (r Reader) CountPendingApprovals(now time.Time) (count int64, err error) {
	err = r.scan("SELECT COUNT(*) FROM approvals WHERE state = 'pending' AND expires_at > $1", []any{now.UnixMilli()}, &count)
	return count, err
}
