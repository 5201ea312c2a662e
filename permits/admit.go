package permits

import (
	"cmp"
	"errors"
	"sync/atomic"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// admission is the part of an Authority that makes Missions.
type admission struct {
	db     *state.DB
	policy atomic.Pointer[policy]
	// compiling is locked while a child's file is compiled.
	compiling chan struct{}
}

// policy is what admission goes by. It is replaced whole.
type policy struct {
	matrix      *registry.Matrix
	profiles    *registry.Profiles
	enforcement registry.Mode
}

// Reconfigure has later admissions go by the Matrix, Profiles and Enforcement of
// options. The other options stay as they were at Open.
func (a *admission) Reconfigure(options Options) {
	a.policy.Store(&policy{
		matrix:      cmp.Or(options.Matrix, &registry.Matrix{}),
		profiles:    cmp.Or(options.Profiles, &registry.Profiles{}),
		enforcement: cmp.Or(options.Enforcement, registry.Enforce),
	})
}

// Candidate returns what admission would look at for a new root Mission.
func Candidate(spec *mission.Spec) registry.Candidate { return decide.Candidate(spec) }

// matrixRefusal carries a refused admission's record out of its transaction, which is rolled back.
type matrixRefusal struct {
	*mission.Refusal
	record audit.Event
}

// recordIfRefused takes the error of a transaction that called admit.
func recordIfRefused(db *state.DB, err error) error {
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

// admit carries out decide.Admit: it records the verdict, and widens the family by what the Mission brings.
func (a *admission) admit(c *state.Change, row *store.Mission, spec *mission.Spec, occasion, actor string) (warning string, err error) {
	before, err := c.Family(row.Family)
	isNew := errors.Is(err, ErrNotFound)
	if err != nil && !isNew {
		return "", err
	}
	ancestors, err := state.LoadChain(c.Reader, row.Parent)
	if err != nil {
		return "", err
	}
	var root *mission.Spec
	if len(ancestors) > 0 {
		root = ancestors[len(ancestors)-1].Spec
	}
	policy := a.policy.Load()
	verdict, err := decide.Admit(policy.matrix, policy.enforcement, spec, root, decide.Family(before))
	if err != nil {
		return "", err
	}
	advice := policy.matrix.Advice(verdict.Manifest)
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
