package permits

import (
	"cmp"

	"github.com/egress-pep/egress-pep/registry"
)

// gate is what admission goes by. It is replaced whole.
type gate struct {
	matrix      *registry.Matrix
	profiles    *registry.Profiles
	enforcement registry.Mode
}

// Reconfigure has later admissions go by the Matrix, Profiles and Enforcement of
// options. The other options stay as they were at Open.
func (a *Authority) Reconfigure(options Options) {
	a.gate.Store(&gate{
		matrix:      cmp.Or(options.Matrix, &registry.Matrix{}),
		profiles:    cmp.Or(options.Profiles, &registry.Profiles{}),
		enforcement: cmp.Or(options.Enforcement, registry.Enforce),
	})
}

// Reconfigure has later evaluations go by options. The Lease stays as it was.
func (p *Point) Reconfigure(options PointOptions) { p.options.Store(&options) }
