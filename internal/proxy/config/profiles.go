package config

import (
	"slices"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/registry"
)

// loadProfiles adds the profiles' default credentials to the config's own.
func (c reader) loadProfiles() (err error) {
	if c.Profiles, err = registry.LoadProfiles(c.profilesDir); err != nil {
		return err
	}
	for file, credentials := range c.Profiles.DefaultCredentials() {
		root, err := yamlfile.Parse(file+", credentials", credentials)
		if err != nil {
			return err
		}
		entries, err := root.Entries()
		for i := 0; err == nil && i < len(entries); i++ {
			err = c.addDefault(entries[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c reader) addDefault(entry yamlfile.Entry) error {
	standard, err := c.readCredential(entry.Value)
	switch own, defined := c.Credentials[entry.Name]; {
	case !defined:
		c.Credentials[entry.Name], c.defaults[entry.Name] = standard, true
	case own.Type == custody.Bearer && own.Header+own.Format == "":
		own.Header, own.Format = standard.Header, standard.Format
		c.Credentials[entry.Name] = own
	}
	return err
}

// IsDefault reports a credential that a profile brought, and the config does not define.
func (c *Config) IsDefault(name string) bool { return c.defaults[name] }

// SecretVariables lists the variables that custody reads for a Mission. A profile's
// default counts only if the Mission uses it.
func (c *Config) SecretVariables(spec *mission.Spec) (names []string) {
	for _, source := range c.secrets {
		names = append(names, source.Env...)
	}
	for name, credential := range c.Credentials {
		if !c.IsDefault(name) || slices.ContainsFunc(spec.Grants, func(g *mission.Grant) bool { return g.Credential == name }) {
			for _, source := range credential.Sources() {
				names = append(names, source.Env...)
			}
		}
	}
	return names
}
