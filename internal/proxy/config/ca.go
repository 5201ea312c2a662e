package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// WouldCreateCA reports whether OpenCA would make a new CA instead of loading one.
func (c *Config) WouldCreateCA(stateDir string) bool {
	_, err := os.Stat(filepath.Join(c.KeysDir(stateDir), "ca.pem"))
	return c.caCert == "" && errors.Is(err, fs.ErrNotExist)
}
