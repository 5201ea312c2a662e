package local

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

// WithAuthority is for commands that admit nothing. It reads no capability file,
// so one that an agent has broken cannot block a revocation.
func (s *Setup) WithAuthority(ctx context.Context, use func(*permits.Authority) error) error {
	return s.withMatrix(ctx, nil, use)
}

// WithKillSwitch is for commands that only take authority away. A config that does
// not load cannot stop them, unless it leaves in doubt which store they are to act on.
func (s *Setup) WithKillSwitch(ctx context.Context, use func(*permits.Authority) error) error {
	if _, loadErr := s.Config(); loadErr != nil {
		if err := s.loadStoreOnly(); err != nil {
			return fmt.Errorf("%w\nNothing was changed: %w; mend it, or give --config a file with only the store and keys_dir", loadErr, err)
		}
		kept := ""
		if s.config.Store.IsFleet() {
			kept = ", but for its store and keys_dir"
		}
		s.Notef("warning: going on without the config%s: %s", kept, safetext.Message(loadErr.Error()))
	}
	return s.WithExistingAuthority(ctx, use)
}

func (s *Setup) loadStoreOnly() (err error) {
	if _, err := os.Stat(s.ConfigPath); s.content == nil && s.ConfigPath != "" && !errors.Is(err, fs.ErrNotExist) {
		return errors.New("a config that cannot be read may name another store")
	}
	s.config, err = config.ParseStoreOnly(s.ConfigPath, s.content)
	return err
}

// WithExistingAuthority creates no store, so that a mistyped state directory or database
// cannot pass for one with nothing to revoke, or with an intact, empty log.
func (s *Setup) WithExistingAuthority(ctx context.Context, use func(*permits.Authority) error) error {
	loaded, stateDir, err := s.Locate()
	if err != nil {
		return err
	}
	options := loaded.AuthorityOptions(stateDir, nil, s.Logger)
	options.Existing = true
	return withOpened(ctx, options, use)
}

// WithAdmission is for commands that admit a Mission.
func (s *Setup) WithAdmission(ctx context.Context, use func(*permits.Authority) error) error {
	_, matrix, err := s.Matrix()
	if err != nil {
		return err
	}
	return s.withMatrix(ctx, matrix, use)
}

func (s *Setup) withMatrix(ctx context.Context, matrix *registry.Matrix, use func(*permits.Authority) error) error {
	loaded, stateDir, err := s.Locate()
	if err != nil {
		return err
	}
	return withOpened(ctx, loaded.AuthorityOptions(stateDir, matrix, s.Logger), use)
}

func withOpened(ctx context.Context, options permits.Options, use func(*permits.Authority) error) error {
	authority, err := permits.Open(ctx, options)
	if err != nil {
		return err
	}
	return errors.Join(use(authority), authority.Close())
}

// WithGateway opens a gateway on options.StateDir, or on the usual one, and cuts
// whatever is still open when use returns.
func (s *Setup) WithGateway(ctx context.Context, options pep.Options, use func(*pep.Gateway) error) error {
	_, stateDir, err := s.Locate()
	if err == nil {
		err = s.CheckProjectCapabilities()
	}
	if err != nil {
		return err
	}
	if options.StateDir == "" {
		options.StateDir = stateDir
	}
	options.ConfigFile, options.Config, options.Logger = s.ConfigPath, s.content, s.Logger
	defer spaceCollections()()
	gateway, err := pep.Open(ctx, options)
	if err != nil {
		return err
	}
	ended, end := context.WithCancel(ctx)
	end()
	return errors.Join(use(gateway), gateway.Shutdown(ended))
}
