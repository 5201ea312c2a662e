package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state"
)

const (
	// lookAhead is how many records after a permit its refusal is looked for.
	lookAhead = 20_000
	// seekDistance is the gap between two permits from which seeking is quicker than reading on.
	seekDistance = 200
)

// withoutRefusedPermits drops each permit whose request the gateway then refused, so that a list
// has the request once: as the refusal in its execution record, which may be on another page. The
// other permits get their results.
func withoutRefusedPermits(ctx context.Context, from state.Records, records []recordView) ([]recordView, error) {
	isPermit := func(v recordView) bool { return v.Type == evidence.TypeDecision && v.Outcome == evidence.Permit }
	unread := slices.DeleteFunc(slices.Clone(records), func(v recordView) bool { return !isPermit(v) })
	slices.SortFunc(unread, func(a, b recordView) int { return cmp.Compare(a.Seq, b.Seq) })
	refused, results := map[string]bool{}, map[string]*result{}
	for scanned := 0; len(unread) > 0 && scanned < maxScannedRecords; {
		open, lastOpened := map[string]bool{}, uint64(0)
		err := from.After(ctx, unread[0].Seq-1, false, func(e state.Record) error {
			for ; len(unread) > 0 && unread[0].Seq <= e.Seq; unread = unread[1:] {
				open[unread[0].EvaluationID], lastOpened = true, e.Seq
			}
			if e.Type == evidence.TypeExecution {
				if id := member(e.Line, "evaluation_id"); open[id] {
					var record evidence.Execution
					_ = json.Unmarshal(e.Line, &record) // what cannot be read has no outcome
					refused[id], results[id] = record.RefusalReason() != "", &result{record.Outcome, record.ResultSummary.Status, record.Error, record.Detail}
					delete(open, id)
				}
			}
			nextIsNear := len(unread) > 0 && unread[0].Seq < e.Seq+seekDistance
			if scanned++; (len(open) == 0 && !nextIsNear) || e.Seq > lastOpened+lookAhead {
				return errEnough
			}
			return nil
		})
		if errors.Is(err, errEnough) {
			continue
		}
		// The log has been read to its end. Reporting damage is the page's job.
		if _, damaged := errors.AsType[*audit.BrokenError](err); err != nil && !damaged {
			return nil, err
		}
		break
	}
	for i, v := range records {
		if isPermit(v) {
			records[i].Result = results[v.EvaluationID]
		}
	}
	return slices.DeleteFunc(records, func(v recordView) bool { return isPermit(v) && refused[v.EvaluationID] }), nil
}
