package config

import "github.com/egress-pep/egress-pep/internal/yamlfile"

// Mission is one that serve creates as it starts.
type Mission struct{}

func (c *Config) readMissions(n yamlfile.Node) error {
	return yamlfile.Unsupported("create each Mission with `egress-pep mission create`")(n)
}
