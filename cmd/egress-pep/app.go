package main

import (
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strconv"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/registry"
)

// app holds the global flags, and opens what they name.
type app struct {
	stdin, stdout, stderr *os.File

	configPath   string
	stateDirFlag string
	logLevel     string
	json         bool
	server       serverFlags

	// started is set once the command line has been accepted.
	started bool
	logger  *zap.Logger

	// The config is read once, since it may be a pipe.
	config        *config.Config
	configContent []byte
}

func (a *app) loadConfig() (_ *config.Config, err error) {
	if a.config != nil {
		return a.config, nil
	}
	if a.configPath != "" {
		if a.configContent, err = yamlfile.Read(a.configPath); err != nil {
			return nil, err
		}
	}
	loaded, err := config.Parse(a.configPath, a.configContent)
	if err == nil {
		a.config = loaded
	}
	return a.config, err
}

func defaultStateDir() (string, error) {
	if base := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "egress-pep"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", usagef("there is no home directory to keep state in; name a directory with --state-dir")
	}
	return filepath.Join(home, ".local", "state", "egress-pep"), nil
}

// locate returns the config and the state directory.
func (a *app) locate() (loaded *config.Config, stateDir string, err error) {
	if loaded, err = a.loadConfig(); err != nil {
		return nil, "", err
	}
	stateDir, err = a.stateDir()
	return loaded, stateDir, err
}

func (a *app) stateDir() (string, error) {
	if a.stateDirFlag == "" {
		return defaultStateDir()
	}
	return filepath.Abs(a.stateDirFlag)
}

func (a *app) loadMatrix() (*config.Config, *registry.Matrix, error) {
	loaded, err := a.loadConfig()
	if err != nil {
		return nil, nil, err
	}
	matrix, err := loaded.Matrix(a.logger)
	return loaded, matrix, err
}

// readFile reads a YAML file, or standard input for "-".
func (a *app) readFile(path string) ([]byte, error) {
	if path == "-" {
		return io.ReadAll(io.LimitReader(a.stdin, yamlfile.MaxBytes+1))
	}
	return yamlfile.Read(path)
}

// actor names the person at the keyboard, for the record.
func actor() string {
	if current, err := user.Current(); err == nil && current.Username != "" {
		return current.Username
	}
	return "uid " + strconv.Itoa(os.Getuid())
}

// readSmallFile takes a pipe too, as a flag may name one with <(...).
func readSmallFile(path string) ([]byte, error) {
	const mostBytes = 4 << 20
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, mostBytes))
}
