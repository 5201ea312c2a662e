package config

import (
	"context"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/mission"
)

// CheckSecret reports whether a credential's secret is in place. It uses no network.
func (c *Config) CheckSecret(ctx context.Context, name string) error {
	if c.Credentials[name].Supplied {
		return nil
	}
	// The vault has no dialer, so it could not reach a token endpoint.
	vault := custody.NewVault(custody.VaultOptions{Credentials: c.Credentials})
	defer vault.Close()
	return vault.Check(ctx, name)
}

// CheckSecrets is CheckSecret for each credential that a Mission uses.
func (c *Config) CheckSecrets(ctx context.Context, spec *mission.Spec) error {
	checked := map[string]bool{"": true}
	for _, grant := range spec.Grants {
		if !checked[grant.Credential] {
			if err := c.CheckSecret(ctx, grant.Credential); err != nil {
				return err
			}
			checked[grant.Credential] = true
		}
	}
	return nil
}
