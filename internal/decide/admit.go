package decide

import (
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// These keep a manifest within the audit log's line.
const (
	maxFamilyTools    = 256
	maxManifestGrants = 100
)

// Admission is the decision on a new or resumed Mission.
type Admission struct {
	Manifest registry.Manifest
	// Family is the family with what the Mission brings. Its TaintedBy is as before.
	Family Family
	// Taint names a tool of the family that reads untrusted content, if one does.
	Taint string
}

// Candidate returns what admission looks at for a new root Mission.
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

// Admit checks a Mission, together with all that its family already has, against the capability
// matrix. root is nil unless the Mission is a child. The verdict is Manifest.Allowed.
func Admit(matrix *registry.Matrix, mode registry.Mode, spec, root *mission.Spec, family Family) (Admission, error) {
	candidate := Candidate(spec)
	if root != nil {
		// A child brings only the tools that it lists, and cannot accept for the approver.
		candidate.Tools, candidate.AcceptTrifecta = spec.Tools, root.AcceptTrifecta
	}
	tools := append([]string{}, family.Tools...)
	for _, tool := range candidate.Tools {
		if !slices.Contains(tools, tool) {
			tools = append(tools, tool)
		}
	}
	if len(tools) > maxFamilyTools {
		return Admission{}, mission.Refuse(mission.PolicyDenied, "a family of Missions has at most %d tools; list fewer", maxFamilyTools)
	}
	candidate.Tools, candidate.Grants = tools, sampleGrants(candidate.Grants)
	manifest := matrix.Admit(candidate, mode)
	if inherited := family.Legs &^ manifest.Legs; inherited != 0 {
		candidate.Grants = append(candidate.Grants, registry.GrantLegs{Name: "of a related Mission", Legs: inherited})
		manifest = matrix.Admit(candidate, mode)
	}
	family.Tools, family.Legs = manifest.Tools, manifest.Legs
	admission := Admission{Manifest: manifest, Family: family}
	if at := slices.IndexFunc(family.Tools, func(tool string) bool { return matrix.Lookup(tool).Legs.Has(mission.UntrustedInput) }); at >= 0 {
		admission.Taint = "the tool " + safetext.Quote(family.Tools[at])
	}
	return admission, nil
}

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
