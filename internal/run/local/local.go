// Package local opens what a command acts on when no server is named: this machine's
// config and state directory, and an Authority or a gateway on them.
package local

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/ownport"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/usage"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/run/files/written"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

// Setup names a config and a state directory. Either may be "", for the default.
type Setup struct {
	ConfigPath, StatePath string
	Logger                *zap.Logger
	// Notef tells the user something in one line.
	Notef func(format string, args ...any)

	config  *config.Config
	content []byte
}

// Config reads the file only once, since it may be a pipe.
func (s *Setup) Config() (_ *config.Config, err error) {
	if s.config != nil {
		return s.config, nil
	}
	if s.ConfigPath != "" {
		if s.content, err = yamlfile.Read(s.ConfigPath); err != nil {
			return nil, err
		}
	}
	loaded, err := config.Parse(s.ConfigPath, s.content)
	if err == nil {
		s.config = loaded
	}
	return s.config, err
}

// Loaded returns the config once something has loaded it, as each With method does.
func (s *Setup) Loaded() *config.Config { return s.config }

// ConfigContent returns the file that Config read.
func (s *Setup) ConfigContent() []byte { return s.content }

// Matrix reads the capability files as they are now, and logs their warnings.
func (s *Setup) Matrix() (*config.Config, *registry.Matrix, error) {
	loaded, err := s.Config()
	if err != nil {
		return nil, nil, err
	}
	if err := s.CheckProjectCapabilities(); err != nil {
		return nil, nil, err
	}
	matrix, err := loaded.Matrix(s.Logger)
	return loaded, matrix, err
}

// CheckProjectCapabilities refuses capability files that an agent may have written, since one can declare a tool harmless.
func (s *Setup) CheckProjectCapabilities() error {
	log, workDir, err := s.Written()
	if err != nil {
		return nil //nolint:nilerr // without a state or a working directory, no run has written such a file
	}
	files, err := log.Unaccepted(workDir)
	if err == nil && len(files) > 0 {
		err = fmt.Errorf("%s appeared or changed during a run, so an agent may have written it; delete it, or read it and run `egress-pep registry accept`",
			safetext.Short(strings.Join(files, ", ")))
	}
	return err
}

// Written returns the log of where runs could write, and the working directory without links.
func (s *Setup) Written() (log written.Log, workDir string, err error) {
	stateDir, err := s.StateDir()
	if err == nil {
		workDir, err = syscall.Getwd()
	}
	return written.Log(stateDir), workDir, err
}

// DefaultStateDir is the state directory of a user who names none.
func DefaultStateDir() (string, error) {
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "egress-pep"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", usage.Errorf("there is no home directory to keep state in; name a directory with --state-dir")
	}
	return filepath.Join(home, ".local", "state", "egress-pep"), nil
}

// StateDir returns an absolute path.
func (s *Setup) StateDir() (string, error) {
	if s.StatePath == "" {
		return DefaultStateDir()
	}
	return filepath.Abs(s.StatePath)
}

// Locate returns both the config and the state directory.
func (s *Setup) Locate() (loaded *config.Config, stateDir string, err error) {
	if loaded, err = s.Config(); err != nil {
		return nil, "", err
	}
	stateDir, err = s.StateDir()
	return loaded, stateDir, err
}

// Listen opens a TCP port that no run's grant for localhost can then reach.
func (s *Setup) Listen(address string) (net.Listener, error) {
	stateDir, err := s.StateDir()
	if err != nil {
		return nil, err
	}
	return ownport.Listen(stateDir, address)
}

// WarnOf tells the user of a Mission that the mode "enforce" would have refused.
func (s *Setup) WarnOf(created permits.Created) {
	if created.Warning != "" {
		s.Notef("warning: admitted only because lethal_trifecta_enforcement is warn: %s", safetext.Message(created.Warning))
	}
}
