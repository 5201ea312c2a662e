package custody

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

// Check reports whether a credential's secrets are in place. It mints no token and
// uses no network. A command might do either, so Check only looks for its program.
func (v *Vault) Check(ctx context.Context, name string) error {
	e := v.entries[name]
	if e == nil {
		return fmt.Errorf("there is no credential %s; define it in the config", safetext.Quote(name))
	}
	if mutual, ok := e.provider.(*mutualTLS); ok {
		if _, err := mutual.load(); err != nil {
			return err
		}
	}
	for _, source := range []*secretSource{e.secret, {Source: e.RefreshToken}, {Source: e.AccessKeyID}, {Source: e.SessionToken}} {
		if err := e.checkSource(ctx, source); err != nil {
			return err
		}
	}
	return nil
}

func (e *entry) checkSource(ctx context.Context, source *secretSource) error {
	if !source.IsSet() {
		return nil
	}
	if len(source.Command) > 0 {
		return findProgram(source.Command[0], source.Dir)
	}
	secret, err := source.read(ctx)
	switch {
	case err != nil:
		return err
	case e.Type == Basic && e.Username == "" && !strings.Contains(secret, ":"):
		return errNotUserPassword
	case e.Type == AWSSigV4 && !e.AccessKeyID.IsSet():
		_, err = parseProcessOutput(secret)
	case e.Type == GitHubApp:
		_, err = parseAppKey(secret)
	}
	return err
}

// findProgram leaves the name out of its error, because a secret may have been pasted there.
func findProgram(name, dir string) error {
	if strings.Contains(name, "/") && !filepath.IsAbs(name) {
		name = filepath.Join(dir, name)
	}
	if _, err := exec.LookPath(name); err != nil {
		return errors.New("the command's program is missing or not executable; install it, or give its whole path")
	}
	return nil
}
