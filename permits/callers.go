package permits

import (
	"context"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// ErrUnrecorded means that a change is in force, though the audit log lacks its record.
var ErrUnrecorded = errUnrecorded

// StateDir returns the directory that was opened.
func (a *Authority) StateDir() string { return a.options.StateDir }

// Vet compiles a proposal as Create would, for a check of the caller's own. One whose
// Once has been used passes unchecked, since its repeat makes nothing.
func (a *Authority) Vet(ctx context.Context, p Proposal, check func(*mission.Spec) error) error {
	if p.Once != "" {
		if _, err := a.store.Once(evidence.DigestBytes([]byte(p.Once))); err == nil {
			return nil
		}
	}
	spec, _, err := a.compile(ctx, p)
	if err != nil {
		return err
	}
	return check(spec)
}

// ReportTaint is Taint, with who reported it on record. why may be empty.
func (a *Authority) ReportTaint(ctx context.Context, id, why, actor string) (mission.Record, error) {
	if why == "" {
		why = "the harness, as " + actor + " reported"
	}
	return a.transition(ctx, id, func(c *change, row *store.Mission) error {
		return c.taintFamily(row, evidence.Taint{Cause: safetext.Line(why), Actor: actor})
	})
}
