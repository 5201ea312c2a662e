package pep

import (
	"net/http"

	"github.com/egress-pep/egress-pep/internal/proxy/config"
)

// Reload puts new content of the config file in force, with the files that it names.
// Requests under way finish by the old one. On an error, nothing has changed.
func (g *Gateway) Reload(content []byte) error {
	g.reloading.Lock()
	defer g.reloading.Unlock()
	earlier := g.settings()
	loaded, err := config.Parse(g.options.ConfigFile, content)
	if err != nil {
		return err
	}
	if err := loaded.CanReplace(earlier.config); err != nil {
		return err
	}
	matrix, err := loaded.Matrix(g.logger)
	if err != nil {
		return err
	}
	next, err := g.newSettings(loaded, earlier)
	if err != nil {
		return err
	}
	g.authority.Reconfigure(loaded.AuthorityOptions(g.options.StateDir, matrix, g.logger))
	g.point.Reconfigure(g.pointOptions(next))
	g.current.Store(next)
	for key, pool := range g.pools.Range {
		if key.(poolKey).settings != next {
			g.retire(key.(poolKey), pool.(*http.Transport))
		}
	}
	return nil
}
