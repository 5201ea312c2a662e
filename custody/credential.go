package custody

import (
	"fmt"
	"slices"
	"time"

	"github.com/egress-pep/egress-pep/mission"
)

// Type is how a credential is obtained and presented.
type Type string

// The types of credential.
const (
	Bearer    Type = "bearer"
	Basic     Type = "basic"
	OAuth2    Type = "oauth2"
	DPoP      Type = "dpop"
	MTLS      Type = "mtls"
	GitHubApp Type = "github_app"
	AWSSigV4  Type = "aws_sigv4"
)

// SecretMark stands for the secret in a Credential's Format.
const SecretMark = "{secret}"

// Credential says where a secret comes from, where it may go, and in what form.
// docs/reference/credentials.md says which fields each Type uses.
type Credential struct {
	Type      Type
	Hosts     []Audience
	AllowHTTP bool
	// Source is the token, password, client secret, app key or AWS secret key.
	Source Source
	// Supplied takes the place of Source, for Bearer and Basic: each Mission brings its own secret.
	Supplied bool
	// Header and Format default to the Authorization header of the Type.
	Header, Format string
	// Query, the name of a parameter, or Paths takes the place of Header for Bearer and OAuth2.
	// Each of Paths is how a path may start, and ends in SecretMark.
	Query string
	Paths []string
	// DropHeaders and DropQuery name more places where the agent's own
	// credentials could be sent.
	DropHeaders, DropQuery []string

	// Username goes with Basic. Without it, the secret is "user:password".
	Username string

	// TokenURL is where OAuth2, DPoP, GitHubApp and, if it is set, MTLS get tokens.
	TokenURL string
	// ClientID is the OAuth client or the GitHub App.
	ClientID string
	// SecretInBody sends the client secret as a form field instead of by Basic.
	SecretInBody bool
	Scopes       []string
	TokenParams  map[string]string
	// TokenType is a token_type that the endpoint may give in place of Bearer. DPoP takes none.
	TokenType string
	// RefreshToken, if set, replaces the client credentials grant.
	RefreshToken Source

	// CertFile and KeyFile are the client certificate of MTLS.
	CertFile, KeyFile string

	// Repositories and Permissions narrow a GitHubApp's tokens.
	Repositories []string
	Permissions  map[string]string

	// These go with AWSSigV4. Without an AccessKeyID, Source is the JSON of a
	// credential_process.
	Region, Service           string
	AccessKeyID, SessionToken Source
}

// Audience is a host that a credential may go to. Port 0 is any port.
type Audience struct {
	Host mission.HostPattern
	Port uint16
}

func (a Audience) String() string {
	if a.Port == 0 {
		return a.Host.String()
	}
	return fmt.Sprintf("%s:%d", a.Host, a.Port)
}

// Source is where a secret is read. At most one of Env, File and Command is set.
type Source struct {
	// Env lists variables, of which the first that is set counts.
	Env     []string
	File    string
	Command []string
	// Dir is where Command runs, and Refresh how long its output is reused.
	Dir     string
	Refresh time.Duration
}

// IsSet reports a Source that names a place.
func (s Source) IsSet() bool { return len(s.Env) > 0 || s.File != "" || len(s.Command) > 0 }

// Sources lists every place that the credential reads a secret from.
func (c *Credential) Sources() []Source {
	return slices.DeleteFunc([]Source{c.Source, c.RefreshToken, c.AccessKeyID, c.SessionToken, {File: c.KeyFile}}, func(s Source) bool { return !s.IsSet() })
}

// Allows reports whether the credential may go to every URL of a grant.
func (c *Credential) Allows(url mission.Pattern) error {
	return c.allows(url.Scheme, url.Port, url.Host.String(), url.Host.Within)
}

func (c *Credential) allows(scheme string, port uint16, host string, within func(mission.HostPattern) bool) error {
	switch {
	case !slices.ContainsFunc(c.Hosts, func(a Audience) bool { return within(a.Host) && (a.Port == 0 || a.Port == port) }):
		return fmt.Errorf("the credential is not for %s:%d; add the host to its hosts in the config", host, port)
	case scheme != "https" && c.Type == MTLS:
		return fmt.Errorf("a client certificate cannot go to %s without TLS; use https", host)
	case scheme != "https" && !c.AllowHTTP:
		return fmt.Errorf("the credential would go to %s unencrypted; use https, or set its allow_http in the config", host)
	}
	return nil
}
