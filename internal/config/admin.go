package config

import "github.com/egress-pep/egress-pep/internal/yamlfile"

// Admin configures the admin listener.
type Admin struct{}

func (c *Config) readAdmin(n yamlfile.Node) error { return yamlfile.Unsupported("remove the key")(n) }

// checkAdmin runs once every key has been read.
func (c *Config) checkAdmin(yamlfile.Node) error { return nil }
