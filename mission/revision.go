package mission

import (
	"errors"
	"fmt"
	pathpkg "path"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// maxAdditions bounds a Mission's revisions, since a request may be tried under each.
const maxAdditions = 1000

// Revision is 1 for a Mission as its file has it, and rises with each addition.
func (s *Spec) Revision() int64 { return 1 + s.additions }

// Revise returns the next revision, which also has these grants. They apply only to
// a request that no grant of the file is for.
func (s *Spec) Revise(grants []*Grant) (*Spec, error) {
	if s.additions == maxAdditions || len(s.Grants)+len(grants) > maxGrants {
		return nil, errors.New("a Mission takes at most 1,000 additions and 10,000 grants; put what it needs in a file, for `egress-pep mission replace`")
	}
	next := *s
	next.additions, next.Grants = s.additions+1, slices.Clone(s.Grants)
	for _, grant := range grants {
		added := *grant
		added.Revision, next.Grants = next.Revision(), append(next.Grants, &added)
	}
	next.index()
	return &next, next.checkTCPOverlap()
}

// Package is one that a lockfile would list.
type Package struct {
	// Kind is npm, pypi, gomod or cargo, and Entry names the Mission's entry for that profile.
	Kind  string `json:"kind"`
	Entry string `json:"entry"`
	// Name is spelled as in a request's path. Version is "" for any.
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
}

func (p Package) String() string {
	return p.Entry + ":" + strings.TrimSuffix(p.Name+"@"+p.Version, "@")
}

func (o *Operation) locksPackages() bool {
	return o.Locked != nil && o.path != nil && slices.Contains([]string{"npm", "pypi", "gomod", "cargo"}, o.source)
}

// GrantsFor returns the grants of a lockfile's entry, for one package in the lockfile's place. The package's
// Entry may be the name of the profile, if only one entry is of it. They share that entry's limits.
func (s *Spec) GrantsFor(p Package) (grants []*Grant, err error) {
	isNamed := slices.ContainsFunc(s.Grants, func(g *Grant) bool { return g.Details().Profile == p.Entry })
	for _, grant := range s.Grants {
		if o := grant.Details(); !o.locksPackages() || (o.Profile != p.Entry && (isNamed || o.source != p.Entry)) {
			continue
		}
		added, operation, own := *grant, *grant.Operation, p
		if own.Kind, own.Entry = operation.source, operation.Profile; own.Kind == "pypi" || own.Kind == "cargo" {
			own.Name = FoldPackage(own.Name)
		}
		if len(grants) > 0 && grants[0].Operation.Profile != own.Entry {
			return nil, fmt.Errorf("the Mission has several %s entries; start with the name of one, as in %s", own.Kind, own)
		}
		operation.Locked, operation.Package, added.Operation = nil, &own, &operation
		grants = append(grants, &added)
	}
	if grants == nil {
		return nil, fmt.Errorf("the Mission has no %s entry with a lockfile; add the profile to its file, or allow the registry's URL", safetext.Quote(p.Entry))
	}
	return grants, nil
}

// PackageAt returns the package that a read asks for, under an entry with a lockfile.
func (s *Spec) PackageAt(method string, u URL) (Package, bool) {
	for _, grant := range s.Grants {
		if grant.Details().locksPackages() && slices.Contains(grant.Methods, method) && grant.URL.coversOrigin(u.Origin) && grant.URL.coversPath(u.path, decoded) {
			if p, found := grant.Operation.PackageAt(u); found {
				return p, true
			}
		}
	}
	return Package{}, false
}

// PackageAt is Spec.PackageAt for a URL that the grant's own covers.
func (o *Operation) PackageAt(u URL) (p Package, found bool) {
	groups := o.path.FindStringSubmatch(u.path.decodedText())
	if groups == nil {
		return p, false
	}
	parts := append(o.lockedParts(groups), "", "")
	p = Package{Kind: o.source, Entry: o.Profile, Name: parts[0], Version: parts[1]}
	// The file of an npm package repeats its name.
	for _, name := range []string{p.Name, pathpkg.Base(p.Name)} {
		if version, isFile := strings.CutPrefix(parts[1], name+"-"); isFile && p.Kind == "npm" {
			p.Version = version
		}
	}
	return p, p.Name != "" && (p.Version == "" || versionStart().MatchString(p.Version))
}

var versionStart = lazy.Regexp(`^v?[0-9]`)

// FoldPackage gives one spelling to the names that PyPI, and Cargo's registries, take for one.
func FoldPackage(name string) string {
	return separators().ReplaceAllString(strings.ToLower(name), "-")
}
