package runner

import (
	"cmp"
	"slices"
	"sync"

	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/record/receipt"
	"github.com/egress-pep/egress-pep/internal/run/files/live"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

const maxTallyRows = 1000

// RequestKind is what makes two requests alike in a summary.
type RequestKind struct {
	// Outcome is "refused", "failed" or "permitted".
	Outcome     string         `json:"outcome"`
	Method      string         `json:"method"`
	Destination string         `json:"destination"`
	Reason      mission.Reason `json:"reason,omitempty"`
}

// Row counts the requests that are alike.
type Row struct {
	RequestKind
	Count int64 `json:"count"`
	// Detail is that of the first such request.
	Detail string `json:"detail,omitempty"`
}

// Summary is what a run did.
type Summary struct {
	Mission    mission.Record `json:"mission"`
	Killed     bool           `json:"killed"`
	Permitted  int64          `json:"permitted"`
	Refused    int64          `json:"refused"`
	Requests   []Row          `json:"requests"`
	RemovedEnv []string       `json:"removed_env"`
	// Receipt is nil for a run that did nothing.
	Receipt *receipt.Receipt `json:"receipt,omitempty"`
	// Changes is what a copy holds, and Autorun what tools would act on in a directory that was changed in place.
	Changes *Pending       `json:"changes,omitempty"`
	Autorun []live.Finding `json:"autorun,omitempty"`
}

// tally counts what a run's gateway decided.
type tally struct {
	// quiet, if set, picks ungranted requests that are not counted.
	quiet func(origin, path string) bool

	mu                 sync.Mutex
	permitted, refused int64
	rows               map[RequestKind]*Row
}

func newTally(quiet func(origin, path string) bool) *tally {
	return &tally{quiet: quiet, rows: map[RequestKind]*Row{}}
}

func (t *tally) add(v permits.Verdict) {
	// An answered query is only a step towards a request.
	if v.Permitted && v.Method == "DNS" {
		return
	}
	if t.quiet != nil && v.Refusal != nil && v.Refusal.Reason == mission.OutOfAuthority && t.quiet(v.Destination, v.Path) {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	row := Row{RequestKind: RequestKind{Outcome: "permitted", Method: v.Method, Destination: v.Destination}}
	if v.Refusal != nil {
		row.Outcome, row.Reason, row.Detail = "failed", v.Refusal.Reason, v.Refusal.Detail
	}
	if !evidence.IsRefusal(v.Permitted, v.Left, v.Refusal) {
		t.permitted++
	} else {
		t.refused++
		row.Outcome = "refused"
	}
	if t.rows[row.RequestKind] == nil && len(t.rows) < maxTallyRows {
		t.rows[row.RequestKind] = &row
	}
	if known := t.rows[row.RequestKind]; known != nil {
		known.Count++
	}
}

func (t *tally) isEmpty() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.rows) == 0
}

func (t *tally) summary(ending mission.Record, killed bool, removedEnv []string) Summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	s := Summary{Mission: ending, Killed: killed, Permitted: t.permitted, Refused: t.refused, Requests: []Row{}, RemovedEnv: append([]string{}, removedEnv...)}
	for _, row := range t.rows {
		s.Requests = append(s.Requests, *row)
	}
	rank := func(row Row) int { return slices.Index([]string{"refused", "failed", "permitted"}, row.Outcome) }
	slices.SortFunc(s.Requests, func(a, b Row) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(b.Count, a.Count), cmp.Compare(a.Destination, b.Destination), cmp.Compare(a.Method, b.Method))
	})
	return s
}
