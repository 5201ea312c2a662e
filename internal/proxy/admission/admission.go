// Package admission is the one way from a Mission file to a Mission. The file must compile,
// the config must have its credentials, and the capability matrix must allow its legs, in
// that order for every caller.
package admission

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/egress-pep/egress-pep/internal/base/ownport"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

// Policy is what a Mission file is checked against.
type Policy struct {
	Config *config.Config
	// OnUnknownCredentials, if set, is called in place of failing when no config file was given
	// and the defaults lack a credential. It is for commands beside a gateway that has its own config.
	OnUnknownCredentials func()
}

// Checked is a Mission file that compiles, and whose credentials have been checked.
type Checked struct {
	permits.Proposal
	Spec *mission.Spec
	// Manifest is the capability matrix's verdict on the file as a root Mission.
	Manifest registry.Manifest
	// Advice says what to change if the file holds the lethal trifecta, and is otherwise empty.
	Advice string
}

// Check needs no store. The matrix's refusal is no error here, since such a file can still be
// described, and the refusal belongs in the audit log if someone goes on to create it.
func (p Policy) Check(proposal permits.Proposal, matrix *registry.Matrix) (Checked, error) {
	spec, _, err := p.Config.Profiles.Compile(proposal.FileName, proposal.File, proposal.Dir, matrix)
	if err == nil {
		err = p.checkGrants(proposal, spec)
	}
	if err == nil && p.Config.Ceiling != nil {
		err = spec.WithinCeiling(p.Config.Ceiling)
	}
	if err != nil {
		return Checked{}, err
	}
	manifest := matrix.Admit(permits.Candidate(spec), p.Config.Enforcement)
	return Checked{proposal, spec, manifest, matrix.Advice(manifest)}, nil
}

// Refusal returns nil if the matrix would admit the file.
func (c Checked) Refusal() error {
	if c.Manifest.Allowed {
		return nil
	}
	return mission.Refuse(mission.CapabilityMatrixRefusal, "%s: %s", safetext.Line(c.FileName), c.Advice)
}

// Create admits a file that has been checked already.
func (c Checked) Create(ctx context.Context, authority *permits.Authority) (permits.Created, error) {
	return authority.Create(ctx, c.Proposal)
}

// Create checks a file and admits it. The Authority applies the matrix, in the transaction
// that adds the Mission to its family.
func (p Policy) Create(ctx context.Context, authority *permits.Authority, proposal permits.Proposal) (permits.Created, error) {
	if err := p.vet(ctx, authority, proposal, proposal.Parent == ""); err != nil {
		return permits.Created{}, err
	}
	return authority.Create(ctx, proposal)
}

// Replace is Create for the successor of the Mission id.
func (p Policy) Replace(ctx context.Context, authority *permits.Authority, id string, proposal permits.Proposal) (permits.Created, error) {
	if err := p.vet(ctx, authority, proposal, false); err != nil {
		return permits.Created{}, err
	}
	return authority.Replace(ctx, id, proposal)
}

// Allow adds to a Mission what the config has the credentials for.
func (p Policy) Allow(ctx context.Context, authority *permits.Authority, id string, wanted permits.Allowance, actor string) (permits.Revision, error) {
	wanted.Check = func(spec *mission.Spec) error {
		last := spec.Grants[len(spec.Grants)-1].URL
		if host, _ := mission.ParseHost(last.Host.String()); host.IsLocalhost() && ownport.IsReserved(authority.StateDir(), last.Port) {
			return errors.New("a gateway, a console or a --publish has that port, and no grant can reach those")
		}
		return p.CheckAdded(spec)
	}
	return authority.Allow(ctx, id, wanted, actor)
}

// CheckAdded looks at the grants of a Mission's newest revision.
func (p Policy) CheckAdded(spec *mission.Spec) error {
	added := slices.DeleteFunc(slices.Clone(spec.Grants), func(g *mission.Grant) bool { return g.Revision != spec.Revision() })
	for _, grant := range added {
		hadIt := func(g *mission.Grant) bool { return g.Credential == grant.Credential && g.Revision != grant.Revision }
		if p.Config.Credentials[grant.Credential].Supplied && !slices.ContainsFunc(spec.Grants, hadIt) {
			return errors.New("that credential is supplied with each Mission, and this one has none; use `mission replace` and give its secret")
		}
	}
	return p.checkGrants(permits.Proposal{FileName: "the grant"}, &mission.Spec{Grants: added})
}

func (p Policy) vet(ctx context.Context, authority *permits.Authority, proposal permits.Proposal, isNewFamily bool) error {
	// An agent's child is metered. It can name only its parent's credentials, and an error
	// about another would tell the agent what the config has.
	if proposal.Meter != nil && proposal.Parent != "" {
		return nil
	}
	return authority.Vet(ctx, proposal, func(spec *mission.Spec) error {
		return cmp.Or(p.checkGrants(proposal, spec), p.Config.CheckSupplied(spec, proposal.Secrets, isNewFamily))
	})
}

func (p Policy) checkGrants(proposal permits.Proposal, spec *mission.Spec) error {
	if err := checkRanges(proposal.FileName, spec); err != nil {
		return err
	}
	err := p.Config.CheckCredentials(proposal.FileName, spec)
	if err != nil && p.Config.Path == "" && p.OnUnknownCredentials != nil {
		p.OnUnknownCredentials()
		return nil
	}
	return err
}
