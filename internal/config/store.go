package config

import (
	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/yamlfile"
	"github.com/egress-pep/egress-pep/permits"
	"github.com/egress-pep/egress-pep/registry"
)

// Store says where the shared state is.
type Store struct{}

func (c *Config) readStore(n yamlfile.Node) error {
	// The value is not repeated, since it may hold a password.
	if text, err := n.Text(); err != nil || text == "" {
		return err
	}
	return n.Fail("only SQLite in the state directory is supported by this version", "remove the key")
}

// AuthorityOptions returns what opens a state directory under this config.
func (c *Config) AuthorityOptions(stateDir string, matrix *registry.Matrix, logger *zap.Logger) permits.Options {
	return permits.Options{StateDir: stateDir, KeysDir: c.KeysDir(stateDir), Matrix: matrix, Profiles: c.Profiles, Enforcement: c.Enforcement, Logger: logger}
}
