package main

import (
	"context"

	"github.com/egress-pep/egress-pep/internal/config"
	"github.com/egress-pep/egress-pep/permits"
)

// checkDeclared finds, without changing anything, what would keep declare from
// succeeding. A reload calls it first.
func (a *app) checkDeclared(*config.Config) error { return nil }

// declare creates the config's Missions, before serve is ready and after each reload.
func (a *app) declare(context.Context, *permits.Authority, *config.Config) error { return nil }
