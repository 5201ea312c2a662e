package runner

import (
	"context"
	"errors"
	"time"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/record/receipt"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/permits"
)

// ReceiptSubject is for a Mission and its descendants, or for its whole family.
func ReceiptSubject(ctx context.Context, authority *permits.Authority, id string, wholeFamily bool) (subject receipt.Subject, err error) {
	db := state.Of(authority)
	row, err := state.FindMission(db.Store.Reader, id)
	if err != nil {
		return subject, err
	}
	var familyErr, specErr error
	subject.Others, familyErr = state.Relatives(db.Store.Reader, row, wholeFamily)
	subject.Spec, specErr = authority.Spec(ctx, id)
	subject.Mission, err = db.Describe(row)
	return subject, errors.Join(familyErr, specErr, err)
}

// recordChanges puts the size of what a copy holds in the log, for later receipts.
func recordChanges(ctx context.Context, authority *permits.Authority, missionID string, pending *Pending) error {
	files := evidence.Files{Changed: len(pending.Files)}
	for _, branch := range pending.Branches {
		files.Commits += len(branch.Commits)
	}
	log, err := state.Of(authority).Log()
	if err != nil {
		return err
	}
	return log.Commit(ctx, evidence.Event(evidence.TypeFiles, missionID, files))
}

// ReadReceipt sums up a subject's records.
func ReadReceipt(ctx context.Context, from state.Records, of receipt.Subject) (receipt.Receipt, error) {
	return receipt.Read(func(ids []string, since time.Time, each func(audit.Entry) error) error {
		return from.OfMissions(ctx, ids, since, func(r state.Record) error { return each(r.Entry) })
	}, of)
}
