// Package custody keeps every secret: the credentials that are added to permitted
// requests, the keys that tokens are bound to, and the CA that intercepts TLS. It
// also keeps them from coming back in responses. No error or log line of this
// package holds a secret.
package custody

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"reflect"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/inspect/scrub"
	"github.com/egress-pep/egress-pep/mission"
)

// VaultOptions configures a Vault.
type VaultOptions struct {
	Credentials map[string]Credential
	// Withheld names those that were incomplete at the start, and must stay unused.
	Withheld []string
	// KeysDir keeps DPoP keys and rotated refresh tokens.
	KeysDir string
	// Dial and TLS reach token endpoints.
	Dial   func(ctx context.Context, to mission.Origin) (net.Conn, error)
	TLS    func() *tls.Config
	Logger *zap.Logger
}

// Vault hands out credentials. It is safe for concurrent use.
type Vault struct {
	options VaultOptions
	entries map[string]*entry
	// minting is shared with the vaults that With makes.
	minting *sync.WaitGroup
}

// entry is a credential with its state.
type entry struct {
	Credential
	name     string
	vault    *Vault
	secret   *secretSource
	provider provider
	known    *knownSecrets
}

// provider is what differs between the types of credential.
type provider interface {
	prepare(ctx context.Context, use Use) (*Injection, error)
}

// NewVault reads no secret, and mints no token, until a permitted request needs it.
func NewVault(options VaultOptions) *Vault {
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	return (&Vault{options: options, minting: &sync.WaitGroup{}}).With(options.Credentials)
}

// With returns a Vault for other credentials. One that is unchanged keeps its tokens,
// and one that has changed still has its earlier secrets scrubbed.
func (v *Vault) With(credentials map[string]Credential) *Vault {
	next := &Vault{options: v.options, entries: map[string]*entry{}, minting: v.minting}
	next.options.Credentials = credentials
	for name, credential := range credentials {
		earlier := v.entries[name]
		if earlier != nil && reflect.DeepEqual(v.options.Credentials[name], credential) {
			next.entries[name] = earlier
			continue
		}
		e := &entry{Credential: credential, name: name, vault: next, known: &knownSecrets{}}
		if earlier != nil {
			e.known = earlier.known
		}
		e.Header = http.CanonicalHeaderKey(cmp.Or(e.Header, "Authorization"))
		e.secret = e.source("secret", e.Source)
		e.provider, next.entries[name] = e.newProvider(), e
	}
	return next
}

func (e *entry) newProvider() provider {
	if slices.Contains(e.vault.options.Withheld, e.name) {
		return withheld{}
	}
	switch e.Type {
	case Bearer, Basic:
		if e.Supplied {
			return supplied{e}
		}
		return newStatic(e)
	case OAuth2:
		return newOAuthBearer(newOAuthClient(e), nil)
	case DPoP:
		return newDPoP(e)
	case MTLS:
		return &mutualTLS{entry: e, client: newOAuthClient(e)}
	case GitHubApp:
		return newGitHubApp(e)
	case AWSSigV4:
		return newSigV4(e)
	}
	return nil
}

type withheld struct{}

func (withheld) prepare(context.Context, Use) (*Injection, error) {
	return nil, errors.New("one of its files was missing at the start; create that, and start again")
}

// Close waits for token requests under way. Abandoning one could lose a
// refresh token that the server has already rotated.
func (v *Vault) Close() { v.minting.Wait() }

// Injection is a credential that is ready for one request. The zero value is no
// credential.
type Injection struct {
	apply       func(r *http.Request, body [sha256.Size]byte) error
	observe     func(*http.Response) (again bool)
	certificate *tls.Certificate
	// secrets matches the values that this request is sent with, even after they are rotated.
	secrets *scrub.Matcher
}

// Apply adds the credential to a request, given the hash of its body.
func (i *Injection) Apply(r *http.Request, body [sha256.Size]byte) error {
	if i.apply == nil {
		return nil
	}
	return i.apply(r, body)
}

// Observe must see each response. It reports whether the upstream did not act, and
// asks for the same request with a fresh Apply.
func (i *Injection) Observe(r *http.Response) (again bool) { return i.observe != nil && i.observe(r) }

// Certificate returns the client certificate that the connection must present, or
// nil. It is the same pointer until the files change, so it can key a pool.
func (i *Injection) Certificate() *tls.Certificate { return i.certificate }

// Use is what one request wants of a credential.
type Use struct {
	To mission.Origin
	// BasicUser, if set, has a bearer token sent as this user's Basic password.
	BasicUser string
	// Repository, if set, is the only one that a GitHubApp's token is minted for.
	Repository string
	// Live reports whether the request's Mission is still active. No token is asked
	// for unless it is.
	Live func() error
	// Supplied returns the secret that came with the request's Mission. It may be nil.
	Supplied func(name string) (string, error)
}

// Prepare fetches a credential for a request. Its error is a *mission.Refusal.
func (v *Vault) Prepare(ctx context.Context, name string, use Use) (*Injection, error) {
	e, to := v.entries[name], use.To
	if e == nil || e.provider == nil {
		return nil, mission.Refuse(mission.CredentialInvalid, "the gateway's config has no credential %s", safetext.Quote(name)).At("credential")
	}
	if err := e.allows(to.Scheme, to.Port, to.Host.String(), func(p mission.HostPattern) bool { return p.Matches(to.Host) }); err != nil {
		return nil, mission.Refuse(mission.CredentialInvalid, "%s", err).At("credential")
	}
	injection, err := e.provider.prepare(ctx, use)
	if err == nil {
		injection.secrets = cmp.Or(injection.secrets, e.known.matcher.Load())
		return injection, nil
	}
	if err := use.Live(); err != nil {
		return nil, err
	}
	// The cause names the operator's files and variables, so it is logged and not returned.
	if !errors.Is(err, context.Canceled) {
		e.warn("a credential is not available", err)
	}
	return nil, mission.Refuse(mission.CredentialInvalid, "the gateway cannot get the secret of the credential %s", safetext.Quote(name)).
		At("credential").WithStatus(http.StatusServiceUnavailable)
}

func (e *entry) warn(message string, err error) {
	e.vault.options.Logger.Warn(message, zap.String("credential", e.name), zap.Error(err))
}
