package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/pep"
)

// reload reads the config file again, and leaves the old one in force if it is bad.
func (a *app) reload(ctx context.Context, gateway *pep.Gateway, admin *adminSide, current *atomic.Pointer[config.Config]) error {
	loaded, declared, err := a.replaceConfig(gateway, admin)
	if err != nil {
		a.local.Logger.Error("the config is not reloaded, and the old one stays in force", zap.String("cause", safetext.Message(err.Error())))
		return err
	}
	current.Store(loaded)
	if err := a.declare(ctx, gateway, loaded, declared); err != nil {
		a.local.Logger.Error("the config is reloaded, but not all of its missions were created", zap.String("cause", safetext.Message(err.Error())))
		return err
	}
	a.local.Logger.Info("the config is reloaded")
	return nil
}

func (a *app) replaceConfig(gateway *pep.Gateway, admin *adminSide) (*config.Config, []declaredMission, error) {
	content, err := a.rereadConfig()
	if err != nil {
		return nil, nil, err
	}
	loaded, err := config.Parse(a.local.ConfigPath, content)
	if err != nil {
		return nil, nil, err
	}
	declared, err := readDeclared(loaded)
	if err := cmp.Or(err, admin.checkReload(loaded)); err != nil {
		return nil, nil, err
	}
	return loaded, declared, gateway.Reload(content)
}

// rereadConfig refuses what would pass for the defaults by accident.
func (a *app) rereadConfig() ([]byte, error) {
	if a.local.ConfigPath == "" {
		return nil, nil
	}
	if isSpecial(a.local.ConfigPath) {
		return nil, errors.New("the config came from a pipe, which cannot be read again; restart the gateway")
	}
	content, err := yamlfile.Read(a.local.ConfigPath)
	if err == nil && len(bytes.TrimSpace(content)) == 0 && len(bytes.TrimSpace(a.local.ConfigContent())) > 0 {
		return nil, errors.New("the file is empty, as if it were still being written; for the defaults, write version: 1")
	}
	return content, err
}

// isSpecial reports what is there and is no regular file. Opening a pipe could wait for good.
func isSpecial(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.Mode().IsRegular()
}
