package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

const (
	maxTallyRows   = 1000
	maxPrintedRows = 12
)

// tallyKey is what makes two requests alike in a summary.
type tallyKey struct {
	// Outcome is "refused", "failed" or "permitted".
	Outcome     string         `json:"outcome"`
	Method      string         `json:"method"`
	Destination string         `json:"destination"`
	Reason      mission.Reason `json:"reason,omitempty"`
}

type tallyRow struct {
	tallyKey
	Count int64 `json:"count"`
	// Detail is that of the first such request.
	Detail string `json:"detail,omitempty"`
}

type runSummary struct {
	Mission    mission.Record `json:"mission"`
	Killed     bool           `json:"killed"`
	Permitted  int64          `json:"permitted"`
	Refused    int64          `json:"refused"`
	Requests   []tallyRow     `json:"requests"`
	RemovedEnv []string       `json:"removed_env"`
}

// tally counts what a run's gateway decided.
type tally struct {
	// quiet, if set, picks ungranted requests that are not counted.
	quiet func(permits.Verdict) bool

	mu                 sync.Mutex
	permitted, refused int64
	rows               map[tallyKey]*tallyRow
}

func newTally(quiet func(permits.Verdict) bool) *tally {
	return &tally{quiet: quiet, rows: map[tallyKey]*tallyRow{}}
}

func (t *tally) add(v permits.Verdict) {
	// An answered query is only a step towards a request.
	if v.Permitted && v.Method == "DNS" {
		return
	}
	if t.quiet != nil && v.Refusal != nil && v.Refusal.Reason == mission.OutOfAuthority && t.quiet(v) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	row := tallyRow{tallyKey: tallyKey{Outcome: "permitted", Method: v.Method, Destination: v.Destination}}
	if v.Refusal != nil {
		row.Outcome, row.Reason, row.Detail = "failed", v.Refusal.Reason, v.Refusal.Detail
	}
	// The dialer refuses an address only after the request has been permitted.
	if v.Permitted && row.Reason != mission.ResourcePolicy {
		t.permitted++
	} else {
		t.refused++
		row.Outcome = "refused"
	}
	if t.rows[row.tallyKey] == nil && len(t.rows) < maxTallyRows {
		t.rows[row.tallyKey] = &row
	}
	if known := t.rows[row.tallyKey]; known != nil {
		known.Count++
	}
}

func (t *tally) summary(ending mission.Record, killed bool, removedEnv []string) runSummary {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := runSummary{ending, killed, t.permitted, t.refused, []tallyRow{}, append([]string{}, removedEnv...)}
	for _, row := range t.rows {
		s.Requests = append(s.Requests, *row)
	}
	rank := func(row tallyRow) int { return slices.Index([]string{"refused", "failed", "permitted"}, row.Outcome) }
	slices.SortFunc(s.Requests, func(a, b tallyRow) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.Method, b.Method))
	})
	return s
}

// printSummary writes to standard error, since standard output is the command's.
func (a *app) printSummary(s runSummary, drafted bool) {
	if a.json {
		_ = writeJSON(a.stderr, s, "") // there is nowhere left to report a failure
		return
	}
	ending := string(s.Mission.State)
	if s.Mission.State != mission.Completed || s.Killed {
		ending += " (" + safetext.Line(s.Mission.Cause) + ")"
	}
	if s.Killed {
		ending += ", so the command was killed"
	}
	a.notef("%d permitted, %d refused; Mission %s %s", s.Permitted, s.Refused, s.Mission.ID, ending)
	for _, row := range s.Requests[:min(len(s.Requests), maxPrintedRows)] {
		line := fmt.Sprintf("  %-9s %3d  %s %s", row.Outcome, row.Count, safetext.Line(row.Method), safetext.Line(row.Destination))
		if row.Reason != "" {
			line += fmt.Sprintf("  %s: %s", row.Reason, safetext.OneLine(row.Detail))
		}
		fmt.Fprintln(a.stderr, line)
	}
	if len(s.Requests) > maxPrintedRows {
		fmt.Fprintf(a.stderr, "  and more: egress-pep audit show --mission %s\n", s.Mission.ID)
	}
	if drafted && slices.ContainsFunc(s.Requests, func(row tallyRow) bool { return strings.Contains(row.Detail, "allow_members") }) {
		fmt.Fprintln(a.stderr, "  to add that line to the drafted Mission, start again with --allow-member NAME")
	}
	if drafted && s.Refused > 0 {
		fmt.Fprintln(a.stderr, "  to allow more, add --allow URL, or edit what --draft prints and give it with --mission")
	}
	if len(s.RemovedEnv) > 0 {
		fmt.Fprintf(a.stderr, "  variables kept from the command (--env NAME passes one): %s\n", safetext.Short(strings.Join(s.RemovedEnv, " ")))
	}
}
