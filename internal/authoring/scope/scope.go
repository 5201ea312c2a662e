// Package scope writes the enforcement scope statement: what a deployment mediates,
// and what it does not.
package scope

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/registry"
)

// Statement holds no secret, so it can be handed to a reviewer.
type Statement struct {
	Version int `json:"version"`
	// Config is the file's path, or "" for the defaults.
	Config      string        `json:"config"`
	Channels    []Channel     `json:"channels"`
	Credentials []Credential  `json:"credentials"`
	Revocation  Revocation    `json:"revocation"`
	Enforcement registry.Mode `json:"lethal_trifecta_enforcement"`
	// PrivateRanges is upstream.allow_private.
	PrivateRanges []string `json:"private_ranges"`
	// AllowFrom is listen.allow_from. It is null when agents may come from anywhere.
	AllowFrom []string `json:"allow_from"`
	// UpstreamProxy and DecisionPoint are null when there is none.
	UpstreamProxy *UpstreamProxy `json:"upstream_proxy"`
	DecisionPoint *DecisionPoint `json:"decision_point"`
	Admin         Admin          `json:"admin"`
	Store         Store          `json:"store"`
	Platforms     []Platform     `json:"platforms"`
	Posture       []string       `json:"posture"`
}

// Credential is how one credential is kept.
type Credential struct {
	Name              string       `json:"name"`
	Type              custody.Type `json:"type"`
	Hosts             []string     `json:"hosts"`
	SenderConstrained bool         `json:"sender_constrained"`
	Binding           string       `json:"binding"`
	Thumbprint        string       `json:"thumbprint,omitempty"`
	AllowHTTP         bool         `json:"allow_http"`
	Note              string       `json:"note"`
}

// Revocation bounds how long a revoked Mission's bytes can still pass.
type Revocation struct {
	// Gateways counts those that the store knows to hold a lease.
	Gateways         int     `json:"gateways"`
	LeaseSeconds     float64 `json:"lease_seconds"`
	WorstCaseSeconds float64 `json:"worst_case_seconds"`
	Note             string  `json:"note"`
}

// New makes the statement. leases are those of the running gateways, which may have
// been started with another config.
func New(c *config.Config, stateDir string, leases []time.Duration) Statement {
	worst := slices.Max(append([]time.Duration{c.Lease}, leases...))
	s := Statement{
		Version: 1, Config: c.Path, Channels: channels(c.Listen), Credentials: credentials(c, stateDir),
		Revocation: Revocation{
			Gateways: len(leases), LeaseSeconds: c.Lease.Seconds(), WorstCaseSeconds: worst.Seconds(),
			Note: "From the commit to the last byte, for a gateway that cannot reach the store. Permits and open streams add nothing, " +
				"since each write checks the lease. revoke returns only after this, or after every gateway has confirmed.",
		},
		Enforcement: c.Enforcement, PrivateRanges: texts(c.Upstream.AllowPrivate),
		UpstreamProxy: upstreamProxy(c.Upstream.Proxy), DecisionPoint: decisionPoint(c.DecisionPoint),
		Admin: admin(c), Store: store(c.Store, stateDir), Platforms: platforms,
		Posture: []string{
			"Every request needs a grant of an active Mission, and a single-use permit that lasts 30 s.",
			"Without its store, its audit log or a secret, the gateway refuses.",
			"A write's decision is on disk before it leaves. The log is never pruned, and its key holder can rewrite it.",
			"Budgets are exact across the gateways of one store.",
			"There is no information-flow control, and no attestation of the sandbox.",
		},
	}
	if c.Listen.AllowFrom != nil {
		s.AllowFrom = texts(c.Listen.AllowFrom)
	}
	return s
}

var bindingNotes = map[string]string{
	"dpop":      "each request carries a fresh proof by a key that the gateway made, and an unbound token is refused",
	"mtls":      "the connection needs the gateway's client key; a token is useless without it only if the server binds it",
	"signature": "the key is never sent, but a captured request can be repeated until its signature ages",
	"bearer":    "whoever obtains the value can use it",
}

func credentials(c *config.Config, stateDir string) []Credential {
	vault := custody.NewVault(custody.VaultOptions{Credentials: c.Credentials, KeysDir: c.KeysDir(stateDir)})
	all := []Credential{}
	for _, name := range slices.Sorted(maps.Keys(c.Credentials)) {
		configured := c.Credentials[name]
		// A profile's default has no secret unless its variable is set.
		if c.IsDefault(name) && configured.Source.Env != nil && !slices.ContainsFunc(configured.Source.Env, func(v string) bool { return os.Getenv(v) != "" }) {
			continue
		}
		binding, err := vault.Binding(name)
		credential := Credential{
			Name: name, Type: configured.Type, AllowHTTP: configured.AllowHTTP,
			SenderConstrained: binding.SenderConstrained, Binding: binding.Method, Thumbprint: binding.Thumbprint, Note: bindingNotes[binding.Method],
		}
		if err != nil {
			credential.Note = fmt.Sprintf("not usable now: %s", err)
		}
		for _, host := range configured.Hosts {
			credential.Hosts = append(credential.Hosts, host.String())
		}
		all = append(all, credential)
	}
	return all
}
