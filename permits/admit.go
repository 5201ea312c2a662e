package permits

import (
	"cmp"
	"sync/atomic"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// admission is the part of an Authority that makes Missions.
type admission struct {
	db     *state.DB
	policy atomic.Pointer[state.Policy]
	// compiling is locked while a child's file is compiled.
	compiling chan struct{}
}

// Reconfigure has later admissions go by the Matrix, Profiles and Enforcement of
// options. The other options stay as they were at Open.
func (a *admission) Reconfigure(options Options) {
	a.policy.Store(&state.Policy{
		Matrix:      cmp.Or(options.Matrix, &registry.Matrix{}),
		Profiles:    cmp.Or(options.Profiles, &registry.Profiles{}),
		Enforcement: cmp.Or(options.Enforcement, registry.Enforce),
		Ceiling:     options.Ceiling,
	})
}

// Candidate returns what admission would look at for a new root Mission.
func Candidate(spec *mission.Spec) registry.Candidate { return decide.Candidate(spec) }
