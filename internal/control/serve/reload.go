package serve

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/internal/run/local"
)

// reload reads the config file again, and leaves the old one in force if it is bad.
func (s *server) reload(ctx context.Context) error {
	loaded, declared, err := s.replaceConfig()
	if err != nil {
		s.logger.Error("the config is not reloaded, and the old one stays in force", zap.String("cause", safetext.Message(err.Error())))
		return err
	}
	s.current.Store(loaded)
	if err := s.declare(ctx, loaded, declared); err != nil {
		s.logger.Error("the config is reloaded, but not all of its missions were created", zap.String("cause", safetext.Message(err.Error())))
		return err
	}
	s.logger.Info("the config is reloaded")
	return nil
}

func (s *server) replaceConfig() (*config.Config, []declaredMission, error) {
	content, err := rereadConfig(s.setup)
	if err != nil {
		return nil, nil, err
	}
	loaded, err := config.Parse(s.setup.ConfigPath, content)
	if err != nil {
		return nil, nil, err
	}
	declared, err := readDeclared(loaded)
	if err := cmp.Or(err, s.admin.checkReload(loaded)); err != nil {
		return nil, nil, err
	}
	return loaded, declared, s.gateway.Reload(content)
}

// rereadConfig refuses a pipe or a file that has become empty, which would both read as the defaults.
func rereadConfig(setup *local.Setup) ([]byte, error) {
	if setup.ConfigPath == "" {
		return nil, nil
	}
	if isSpecial(setup.ConfigPath) {
		return nil, errors.New("the config came from a pipe, which cannot be read again; restart the gateway")
	}
	content, err := yamlfile.Read(setup.ConfigPath)
	if err == nil && len(bytes.TrimSpace(content)) == 0 && len(bytes.TrimSpace(setup.ConfigContent())) > 0 {
		return nil, errors.New("the file is empty, as if it were still being written; for the defaults, write version: 1")
	}
	return content, err
}

// isSpecial reports a path that exists and is not a regular file. Opening a pipe could block for ever.
func isSpecial(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular()
}
