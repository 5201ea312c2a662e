package main

import (
	"github.com/egress-pep/egress-pep/internal/config"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
)

// adminSide is all that serve does for its admin listener.
type adminSide struct {
	app *app
	// config returns the one in force, which a reload replaces.
	config func() *config.Config
}

func (a *app) newAdminSide(current func() *config.Config) *adminSide {
	return &adminSide{app: a, config: current}
}

// hear is told of every verdict, and must not block.
func (s *adminSide) hear(verdict permits.Verdict) { s.app.logVerdict(verdict) }

// attach sets up listeners.Admin, which may be nil, before it is served.
func (s *adminSide) attach(*pep.Gateway, *pep.Listeners) error { return nil }

// reloaded is told how each reload went.
func (s *adminSide) reloaded(error) {}
