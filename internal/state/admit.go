package state

import (
	"cmp"
	"errors"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// Policy is what admission goes by. It is replaced whole.
type Policy struct {
	Matrix      *registry.Matrix
	Profiles    *registry.Profiles
	Enforcement registry.Mode
	// Ceiling is nil if there is none.
	Ceiling *mission.Spec
}

// matrixRefusal carries a refused admission's record out of its transaction, which is rolled back.
type matrixRefusal struct {
	*mission.Refusal
	record audit.Event
}

// RecordIfRefused takes the error of a transaction that called Admit.
func (db *DB) RecordIfRefused(err error) error {
	refused, ok := errors.AsType[*matrixRefusal](err)
	if !ok {
		return err
	}
	log, err := db.Log()
	if err == nil {
		// An agent can ask for children at will.
		err = log.AppendRepeatable(evidence.TypeMatrixRefusal, refused.record)
	}
	return errors.Join(refused.Refusal, err)
}

// Admit carries out decide.Admit: it records the verdict, and widens the family by what the Mission brings.
func (c *Change) Admit(policy *Policy, row *store.Mission, spec *mission.Spec, occasion, actor string) (warning string, err error) {
	if policy.Ceiling != nil {
		if err := spec.WithinCeiling(policy.Ceiling); err != nil {
			return "", err
		}
		if latest := row.CreatedAt.Add(policy.Ceiling.Lifetime()); row.ExpiresAt.After(latest) {
			row.ExpiresAt = latest
		}
	}
	before, err := c.Family(row.Family)
	isNew := errors.Is(err, store.ErrNotFound)
	if err != nil && !isNew {
		return "", err
	}
	ancestors, err := LoadChain(c.Reader, row.Parent)
	if err != nil {
		return "", err
	}
	var root *mission.Spec
	if len(ancestors) > 0 {
		root = ancestors[len(ancestors)-1].Spec
	}
	verdict, err := decide.Admit(policy.Matrix, policy.Enforcement, spec, root, decide.Family(before))
	if err != nil {
		return "", err
	}
	advice := policy.Matrix.Advice(verdict.Manifest)
	record := evidence.Admission{Occasion: occasion, Decision: evidence.Permit, Actor: actor, Manifest: verdict.Manifest}
	if !verdict.Manifest.Allowed {
		record.Decision = evidence.Deny
		return "", &matrixRefusal{
			mission.Refuse(mission.CapabilityMatrixRefusal, "%s", advice),
			evidence.Event(evidence.TypeMatrixRefusal, cmp.Or(row.Parent, row.ID), record),
		}
	}
	c.Record(evidence.Event(evidence.TypeAdmission, row.ID, record))
	if verdict.Manifest.Mode == registry.Warn {
		warning = advice
	}

	family := store.Family(verdict.Family)
	family.ID = row.Family
	// Gateways keep a family's legs in memory.
	c.AwaitAcks = c.AwaitAcks || (!isNew && family.Legs != before.Legs)
	if cause := verdict.Taint; cause != "" {
		if row.Parent != "" {
			// Approvers read the cause, and an agent may have named the tool.
			cause = "a tool of the child Mission " + row.ID
		}
		c.Taint(&family, row.ID, evidence.Taint{Cause: cause})
	}
	return warning, c.SaveFamily(family)
}
