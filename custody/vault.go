// Package custody keeps every secret: the credentials that are added to
// permitted requests, and the CA that intercepts TLS. No error or log line of
// this package holds a secret.
package custody

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/visible"
	"github.com/egress-pep/egress-pep/mission"
)

// Type is how a credential is presented.
type Type string

// The types of credential.
const (
	Bearer Type = "bearer"
	Basic  Type = "basic"
)

// SecretMark stands for the secret in a Credential's Format.
const SecretMark = "{secret}"

// Credential says where a secret comes from, where it may go, and in what form.
type Credential struct {
	Type      Type
	Hosts     []Audience
	AllowHTTP bool
	Source    Source
	// Header and Format default to the Authorization header of the Type.
	Header, Format string
	// Username goes with Basic. Without it, the secret is "user:password".
	Username string
	// DropHeaders and DropQuery name more places where the agent's own
	// credentials could ride.
	DropHeaders, DropQuery []string
}

// Audience is a host that a credential may go to. Port 0 is any port.
type Audience struct {
	Host mission.HostPattern
	Port uint16
}

// Source is where a secret is read. Exactly one of Env, File and Command is set.
type Source struct {
	Env     string
	File    string
	Command []string
	// Dir is where Command runs, and Refresh how long its output is reused.
	Dir     string
	Refresh time.Duration
}

// Allows reports whether the credential may go to every URL of a grant.
func (c *Credential) Allows(url mission.Pattern) error {
	return c.allows(url.Scheme, url.Port, url.Host.String(), url.Host.Within)
}

func (c *Credential) allows(scheme string, port uint16, host string, within func(mission.HostPattern) bool) error {
	if !slices.ContainsFunc(c.Hosts, func(a Audience) bool { return within(a.Host) && (a.Port == 0 || a.Port == port) }) {
		return fmt.Errorf("the credential is not for %s:%d; add the host to its hosts in the config", host, port)
	}
	if scheme != "https" && !c.AllowHTTP {
		return fmt.Errorf("the credential would go to %s unencrypted; use https, or set its allow_http in the config", host)
	}
	return nil
}

// Vault hands out credentials. It is safe for concurrent use.
type Vault struct {
	entries map[string]*entry
	logger  *zap.Logger
}

type entry struct {
	Credential
	secret *secretSource
}

// NewVault reads no secret until a permitted request needs it.
func NewVault(credentials map[string]Credential, logger *zap.Logger) *Vault {
	v := &Vault{entries: map[string]*entry{}, logger: logger}
	for name, c := range credentials {
		c.Header = http.CanonicalHeaderKey(cmp.Or(c.Header, "Authorization"))
		switch {
		case c.Format != "":
		case c.Type == Basic:
			c.Format = "Basic " + SecretMark
		default:
			c.Format = "Bearer " + SecretMark
		}
		v.entries[name] = &entry{c, &secretSource{Source: c.Source}}
	}
	return v
}

// Injection is a credential that is ready for one request.
type Injection struct {
	header, value string
}

// Prepare fetches a credential for an origin. Its error is a *mission.Refusal.
func (v *Vault) Prepare(ctx context.Context, name string, to mission.Origin) (*Injection, error) {
	e, err := v.bound(name, to)
	if err != nil {
		return nil, err
	}
	secret, err := e.secret.read(ctx)
	if err == nil && e.Type == Basic {
		secret, err = e.basic(secret)
	}
	if err != nil {
		// The cause names the operator's files and variables, so the agent gets less.
		v.logger.Warn("a credential's secret is not available", zap.String("credential", name), zap.Error(err))
		return nil, mission.Refuse(mission.CredentialInvalid, "the gateway cannot get the secret of the credential %s", visible.Quote(name)).
			At("credential").WithStatus(http.StatusServiceUnavailable)
	}
	return &Injection{e.Header, strings.ReplaceAll(e.Format, SecretMark, secret)}, nil
}

func (v *Vault) bound(name string, to mission.Origin) (*entry, error) {
	e := v.entries[name]
	if e == nil {
		return nil, mission.Refuse(mission.CredentialInvalid, "the gateway's config has no credential %s", visible.Quote(name)).At("credential")
	}
	if err := e.allows(to.Scheme, to.Port, to.Host.String(), func(p mission.HostPattern) bool { return p.Matches(to.Host) }); err != nil {
		return nil, mission.Refuse(mission.CredentialInvalid, "%s", err).At("credential")
	}
	return e, nil
}

func (e *entry) basic(secret string) (string, error) {
	if e.Username != "" {
		secret = e.Username + ":" + secret
	} else if !strings.Contains(secret, ":") {
		return "", errNoUsername
	}
	return base64.StdEncoding.EncodeToString([]byte(secret)), nil
}

// Apply adds the credential to a request.
func (i *Injection) Apply(r *http.Request) { r.Header[i.header] = []string{i.value} }
