package permits

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// Candidate returns what admission would look at for a new root Mission.
func Candidate(spec *mission.Spec) registry.Candidate {
	tools := spec.Tools
	if tools == nil {
		tools = []string{"fs.read"}
	}
	c := registry.Candidate{Tools: tools, Grants: []registry.GrantLegs{}, AcceptTrifecta: spec.AcceptTrifecta}
	for _, grant := range spec.Grants {
		c.Grants = append(c.Grants, registry.GrantLegs{Name: grant.Name, Legs: grant.Legs})
	}
	// An operation may have several grants.
	c.Grants = slices.Compact(c.Grants)
	return c
}

// gateRefusal carries a refused admission's record out of its transaction,
// which is rolled back.
type gateRefusal struct {
	*mission.Refusal
	record audit.Event
}

// applyGated is apply for a change that calls admit.
func (a *Authority) applyGated(ctx context.Context, edit func(*change) error) error {
	err := a.apply(ctx, edit)
	refused, ok := errors.AsType[*gateRefusal](err)
	if !ok {
		return err
	}
	log, err := a.openLog()
	if err == nil {
		// An agent can ask for children at will.
		err = log.AppendRepeatable(evidence.TypeMatrixRefusal, refused.record)
	}
	return errors.Join(refused.Refusal, err)
}

// admit passes a Mission, together with all that its family already holds,
// through the capability gate, and widens the family by what it brings.
func (a *Authority) admit(c *change, row *store.Mission, spec *mission.Spec, occasion, actor string) (warning string, err error) {
	family, err := c.Family(row.Family)
	isNew := errors.Is(err, ErrNotFound)
	if err != nil && !isNew {
		return "", err
	}
	gate := a.gate.Load()
	manifest, err := gate.judgeFamily(c, row, spec, family)
	if err != nil {
		return "", err
	}
	advice := gate.matrix.Advice(manifest)
	record := evidence.Admission{Occasion: occasion, Decision: evidence.Permit, Actor: actor, Manifest: manifest}
	if !manifest.Allowed {
		record.Decision = evidence.Deny
		return "", &gateRefusal{
			mission.Refuse(mission.CapabilityMatrixRefusal, "%s", advice),
			event(evidence.TypeMatrixRefusal, cmp.Or(row.Parent, row.ID), record),
		}
	}
	c.record(event(evidence.TypeAdmission, row.ID, record))
	if manifest.Mode == registry.Warn {
		warning = advice
	}

	// Gateways keep a family's legs in memory.
	c.settle = c.settle || (!isNew && manifest.Legs != family.Legs)
	family.ID, family.Tools, family.Legs = row.Family, manifest.Tools, manifest.Legs
	for _, tool := range family.Tools {
		if gate.matrix.Lookup(tool).Legs.Has(mission.UntrustedInput) {
			cause := "the tool " + safetext.Quote(tool)
			if row.Parent != "" {
				// Approvers read the cause, and an agent may have named the tool.
				cause = "a tool of the child Mission " + row.ID
			}
			c.taint(&family, row.ID, evidence.Taint{Cause: cause})
		}
	}
	return warning, c.SaveFamily(family)
}

func (g *gate) judgeFamily(c *change, row *store.Mission, spec *mission.Spec, family store.Family) (registry.Manifest, error) {
	candidate := Candidate(spec)
	if row.Parent != "" {
		// A child brings only the tools that it lists, and cannot accept for the approver.
		ancestors, err := loadLineage(c.Reader, row.Parent)
		if err != nil {
			return registry.Manifest{}, err
		}
		candidate.Tools, candidate.AcceptTrifecta = spec.Tools, ancestors[len(ancestors)-1].spec.AcceptTrifecta
	}
	tools := append([]string{}, family.Tools...)
	for _, tool := range candidate.Tools {
		if !slices.Contains(tools, tool) {
			tools = append(tools, tool)
		}
	}
	if len(tools) > maxFamilyTools {
		return registry.Manifest{}, mission.Refuse(mission.PolicyDenied, "a family of Missions has at most %d tools; list fewer", maxFamilyTools)
	}
	candidate.Tools, candidate.Grants = tools, sampleGrants(candidate.Grants)
	manifest := g.matrix.Admit(candidate, g.enforcement)
	if inherited := family.Legs &^ manifest.Legs; inherited != 0 {
		candidate.Grants = append(candidate.Grants, registry.GrantLegs{Name: "of a related Mission", Legs: inherited})
		manifest = g.matrix.Admit(candidate, g.enforcement)
	}
	return manifest, nil
}

// These keep a manifest within the audit log's line.
const (
	maxFamilyTools    = 256
	maxManifestGrants = 100
)

// sampleGrants keeps the first grants, and every later one that brings a new leg.
func sampleGrants(grants []registry.GrantLegs) []registry.GrantLegs {
	sample := []registry.GrantLegs{}
	var seen mission.Legs
	for _, grant := range grants {
		if len(sample) < maxManifestGrants || !seen.Has(grant.Legs) {
			sample, seen = append(sample, grant), seen|grant.Legs
		}
	}
	return sample
}
