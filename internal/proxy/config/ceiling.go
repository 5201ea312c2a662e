package config

import (
	"cmp"
	"errors"
	"path/filepath"

	"github.com/egress-pep/egress-pep/internal/base/yamlfile"
	"github.com/egress-pep/egress-pep/registry"
)

// parseCeilingPath keeps a script's unset variable from taking the ceiling away.
func (c *Config) parseCeilingPath(text string) (string, error) {
	if text == "" {
		return "", errors.New("the ceiling has no file; name one, or remove the key")
	}
	return c.parsePath(text)
}

// loadCeiling goes by the operator's capability files alone, so that no working directory changes it.
func (c reader) loadCeiling() error {
	if c.ceilingFile == "" {
		return nil
	}
	file, err := yamlfile.Read(c.ceilingFile)
	matrix, matrixErr := registry.Load(registry.Sources{OperatorDir: c.CapabilitiesDir})
	if err := cmp.Or(err, matrixErr); err != nil {
		return err
	}
	spec, _, err := c.Profiles.Compile(c.ceilingFile, file, filepath.Dir(c.ceilingFile), matrix)
	if err != nil {
		return err
	}
	root, err := yamlfile.Parse(c.ceilingFile, file)
	for _, key := range []string{"subject", "tools", "phase", "files", "on_violation", "on_ungranted"} {
		if value, present := root.Field(key); present {
			return value.Fail("a ceiling does not apply this key", "remove it, and put it in the templates")
		}
	}
	c.Ceiling = spec
	return cmp.Or(err, c.CheckCredentials(c.ceilingFile, spec))
}
