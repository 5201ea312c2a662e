package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/egress-pep/egress-pep/internal/config"
	"github.com/egress-pep/egress-pep/internal/store"
	"github.com/egress-pep/egress-pep/internal/visible"
	"github.com/egress-pep/egress-pep/pep"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

// withAuthority is for commands that admit nothing. It reads no capability file,
// so one that an agent has spoiled cannot block a revocation.
func (a *app) withAuthority(ctx context.Context, use func(*permits.Authority) error) error {
	return a.withMatrixAuthority(ctx, nil, use)
}

// withKillSwitch is for commands that only take authority away. A config that does
// not load cannot stop them.
func (a *app) withKillSwitch(ctx context.Context, use func(*permits.Authority) error) (err error) {
	if _, err = a.loadConfig(); err != nil {
		a.notef("warning: going on without the config: %s", visible.Message(err.Error()))
		if a.config, err = config.Parse("", nil); err != nil {
			return err
		}
	}
	return a.withExistingAuthority(ctx, use)
}

// withExistingAuthority creates no state directory, so that a mistyped one cannot pass
// for one with nothing to revoke, or with an intact, empty log.
func (a *app) withExistingAuthority(ctx context.Context, use func(*permits.Authority) error) error {
	_, stateDir, err := a.locate()
	if err != nil {
		return err
	}
	if !isThere(filepath.Join(stateDir, store.FileName), os.FileMode.IsRegular) {
		return fmt.Errorf("%s has no store; check --state-dir and EGRESS_PEP_STATE_DIR", stateDir)
	}
	return a.withAuthority(ctx, use)
}

// withAdmission is for commands that admit a Mission.
func (a *app) withAdmission(ctx context.Context, use func(*permits.Authority) error) error {
	_, matrix, err := a.loadMatrix()
	if err != nil {
		return err
	}
	return a.withMatrixAuthority(ctx, matrix, use)
}

func (a *app) withMatrixAuthority(ctx context.Context, matrix *registry.Matrix, use func(*permits.Authority) error) error {
	loaded, stateDir, err := a.locate()
	if err != nil {
		return err
	}
	authority, err := permits.Open(ctx, loaded.AuthorityOptions(stateDir, matrix, a.logger))
	if err != nil {
		return err
	}
	return errors.Join(use(authority), authority.Close())
}

// withGateway opens a gateway on options.StateDir, or on the usual one, and cuts
// whatever is still open when use returns.
func (a *app) withGateway(ctx context.Context, options pep.Options, use func(*pep.Gateway) error) error {
	_, stateDir, err := a.locate()
	if err != nil {
		return err
	}
	if options.StateDir == "" {
		options.StateDir = stateDir
	}
	options.ConfigFile, options.Config, options.Logger = a.configPath, a.configContent, a.logger
	gateway, err := pep.Open(ctx, options)
	if err != nil {
		return err
	}
	ended, end := context.WithCancel(ctx)
	end()
	return errors.Join(use(gateway), gateway.Shutdown(ended))
}
