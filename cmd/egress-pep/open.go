package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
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
// not load cannot stop them, unless it leaves in doubt which store they are to act on.
func (a *app) withKillSwitch(ctx context.Context, use func(*permits.Authority) error) error {
	if _, loadErr := a.loadConfig(); loadErr != nil {
		if err := a.loadStoreConfig(); err != nil {
			return fmt.Errorf("%w\nNothing was changed: %w; mend it, or give --config a file with only the store and keys_dir", loadErr, err)
		}
		kept := ""
		if a.config.Store.IsFleet() {
			kept = ", but for its store and keys_dir"
		}
		a.notef("warning: going on without the config%s: %s", kept, safetext.Message(loadErr.Error()))
	}
	return a.withExistingAuthority(ctx, use)
}

func (a *app) loadStoreConfig() (err error) {
	if _, err := os.Stat(a.configPath); a.configContent == nil && a.configPath != "" && !errors.Is(err, fs.ErrNotExist) {
		return errors.New("a config that cannot be read may name another store")
	}
	a.config, err = config.ParseStoreOnly(a.configPath, a.configContent)
	return err
}

// withExistingAuthority creates no store, so that a mistyped state directory or database
// cannot pass for one with nothing to revoke, or with an intact, empty log.
func (a *app) withExistingAuthority(ctx context.Context, use func(*permits.Authority) error) error {
	loaded, stateDir, err := a.locate()
	if err != nil {
		return err
	}
	options := loaded.AuthorityOptions(stateDir, nil, a.logger)
	options.Existing = true
	return withOpened(ctx, options, use)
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
	return withOpened(ctx, loaded.AuthorityOptions(stateDir, matrix, a.logger), use)
}

func withOpened(ctx context.Context, options permits.Options, use func(*permits.Authority) error) error {
	authority, err := permits.Open(ctx, options)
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
	defer spaceCollections()()
	gateway, err := pep.Open(ctx, options)
	if err != nil {
		return err
	}
	ended, end := context.WithCancel(ctx)
	end()
	return errors.Join(use(gateway), gateway.Shutdown(ended))
}

type opener func(context.Context, func(*permits.Authority) error) error
