package scope

import (
	"github.com/egress-pep/egress-pep/internal/proxy/config"
)

// Admin is the admin listener.
type Admin struct {
	// Listen is "" when it is off.
	Listen string `json:"listen"`
	TLS    bool   `json:"tls"`
	Note   string `json:"note"`
}

func admin(c *config.Config) Admin {
	if c.Listen.Admin == "" {
		return Admin{Note: "Only commands that open the store can approve and revoke."}
	}
	return Admin{
		Listen: c.Listen.Admin, TLS: c.Admin.TLS(),
		Note: "Its API needs an admin token, which no sandbox is given. listen.allow_from does not cover it.",
	}
}

// Store is where Missions, budgets and taint are kept.
type Store struct {
	// Kind is "sqlite" or "postgresql".
	Kind string `json:"kind"`
	// Location is the state directory, or a URL without its password and parameters.
	Location string `json:"location"`
	Note     string `json:"note"`
}

func store(s config.Store, stateDir string) Store {
	if !s.IsFleet() {
		return Store{"sqlite", stateDir, "Whoever can write that directory can approve and revoke."}
	}
	return Store{"postgresql", s.Address.String(), "Whoever can write that database can approve and revoke. Each node keeps an audit log of its own."}
}

// DecisionPoint is the external PDP whose permit a request needs too.
type DecisionPoint struct {
	URL            string  `json:"url"`
	TimeoutSeconds float64 `json:"timeout_seconds"`
	Note           string  `json:"note"`
}

func decisionPoint(p *config.DecisionPoint) *DecisionPoint {
	if p == nil {
		return nil
	}
	return &DecisionPoint{
		URL: p.URL.String(), TimeoutSeconds: p.Timeout.Seconds(),
		Note: "It sees each request's URL and parameters. A timeout, an unknown condition or an unknown obligation refuses. " +
			"It is not asked about DNS, the opening of a tunnel, mission.internal or a profile's own lookups.",
	}
}
