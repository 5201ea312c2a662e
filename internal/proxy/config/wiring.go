package config

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/registry"
)

// Matrix loads the capability matrix for this config and the working directory.
func (c *Config) Matrix(logger *zap.Logger) (*registry.Matrix, error) {
	workDir, _ := os.Getwd() // without one, a project's tools count as undeclared
	matrix, err := registry.Load(registry.Sources{OperatorDir: c.CapabilitiesDir, WorkDir: workDir})
	if err != nil {
		return nil, err
	}
	for _, warning := range matrix.Warnings() {
		logger.Warn(warning)
	}
	return matrix, nil
}

// OpenCA opens the supplied CA, or else the automatic one.
func (c *Config) OpenCA(stateDir string, logger *zap.Logger) (*custody.CA, error) {
	return custody.OpenCA(custody.CAOptions{KeysDir: c.KeysDir(stateDir), CertFile: c.caCert, KeyFile: c.caKeyFile, Logger: logger})
}

// SecretSources lists every place that a secret is read from.
func (c *Config) SecretSources() []custody.Source {
	sources := slices.Clone(c.secrets)
	for _, credential := range c.Credentials {
		sources = append(sources, credential.Sources()...)
	}
	return sources
}

// SecretPaths lists the files and directories that an agent must not read.
func (c *Config) SecretPaths(stateDir string) []string {
	paths := []string{stateDir, c.keysDir, c.caKeyFile}
	for _, source := range c.SecretSources() {
		paths = append(paths, source.File)
	}
	// A webhook's URL is often its secret.
	if info, err := os.Stat(c.Path); err == nil && info.Mode().IsRegular() && c.Notify != nil && c.notifyCommand == nil {
		paths = append(paths, c.Path)
	}
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

// CommandWords returns the words of every command that the gateway may run, any of
// which could name a program or a script.
func (c *Config) CommandWords() []string {
	words := slices.Clone(c.notifyCommand)
	for _, source := range c.SecretSources() {
		words = append(words, source.Command...)
	}
	return append(words, shellWords(words)...)
}

// TrustedPaths lists what an agent must not change, because the gateway obeys it.
// That includes the scripts which its commands name, since they run unconfined.
func (c *Config) TrustedPaths() []string {
	paths := slices.Concat([]string{c.Path, c.CapabilitiesDir, c.profilesDir, c.AgentsDir, c.TemplatesDir, c.ceilingFile, c.caCert}, c.rootFiles, c.trustedFiles)
	for _, credential := range c.Credentials {
		paths = append(paths, credential.CertFile)
	}
	return slices.DeleteFunc(append(paths, c.Scripts()...), func(path string) bool {
		info, err := os.Stat(path)
		return path == "" || (err == nil && !info.IsDir() && !info.Mode().IsRegular())
	})
}

// Scripts returns the files that the config's commands name.
func (c *Config) Scripts() (paths []string) {
	for _, word := range c.CommandWords() {
		path, _ := c.parsePath(word) // "" if it fails
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			paths = append(paths, path)
		}
	}
	return paths
}

// Incomplete lists the credentials that name a file or a script which is not there.
func (c *Config) Incomplete() (names []string) {
	for name, credential := range c.Credentials {
		paths := []string{credential.CertFile}
		for _, source := range credential.Sources() {
			paths = append(paths, source.File)
			for _, word := range shellWords(source.Command) {
				if script, _ := c.parsePath(word); scriptName().MatchString(word) {
					paths = append(paths, script)
				}
			}
		}
		if slices.ContainsFunc(paths, func(path string) bool { _, err := os.Stat(path); return path != "" && err != nil }) {
			names = append(names, name)
		}
	}
	return names
}

var scriptName = lazy.Regexp(`^((\.{1,2}|~)/[\w./-]+|[\w./-]+\.(sh|py|js))$`)

func shellWords(command []string) []string {
	return strings.FieldsFunc(strings.Join(command, " "), func(r rune) bool { return strings.ContainsRune(" \t\n\"';|&()`", r) })
}

// WouldCreateCA reports whether OpenCA would make a new CA instead of loading one.
func (c *Config) WouldCreateCA(stateDir string) bool {
	_, err := os.Stat(filepath.Join(c.KeysDir(stateDir), "ca.pem"))
	return c.caCert == "" && errors.Is(err, fs.ErrNotExist)
}
