package custody

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/egress-pep/egress-pep/internal/inspect/scrub"
)

var errNotUserPassword = errors.New("the secret is not user:password; set the credential's username")

// static sends the secret itself, as Bearer or Basic.
type static struct {
	*entry
	// last caches the header, since the secret seldom changes.
	last *atomic.Pointer[staticInjection]
}

type staticInjection struct {
	secret, basicUser string
	Injection
}

func newStatic(e *entry) static { return static{e, &atomic.Pointer[staticInjection]{}} }

func (s static) prepare(ctx context.Context, use Use) (*Injection, error) {
	secret, err := s.secret.read(ctx)
	if err != nil {
		return nil, err
	}
	last := s.last.Load()
	if last == nil || last.secret != secret || last.basicUser != use.BasicUser {
		made, err := s.inject(secret, use)
		if err != nil {
			return nil, err
		}
		last = &staticInjection{secret, use.BasicUser, *made}
		s.last.Store(last)
	}
	return new(last.Injection), nil
}

func (s static) inject(secret string, use Use) (*Injection, error) {
	if s.Type != Basic {
		return s.bearer(secret, use), nil
	}
	user, password := s.Username, secret
	if user == "" {
		var paired bool
		if user, password, paired = strings.Cut(secret, ":"); !paired {
			return nil, errNotUserPassword
		}
		// Some services put the key in the name, beside a password that is a fixed word.
		isDummy := len(password) < scrub.MinBytes || password == "x-oauth-basic" || password == "api_token"
		if !isDummy {
			s.known.learn("password", password)
		}
		if isDummy || len(user) >= minKeyLength {
			s.known.learn("user", user)
		}
	}
	return s.inHeader("Basic", s.basic(user, password)), nil
}

// minKeyLength is the length from which a user name is taken for an API key.
const minKeyLength = 20

func (e *entry) bearer(token string, use Use) *Injection {
	if e.Query != "" || len(e.Paths) > 0 {
		return e.inURL(token)
	}
	if use.BasicUser == "" {
		return e.inHeader("Bearer", token)
	}
	field := "Basic " + e.basic(use.BasicUser, token)
	return &Injection{apply: func(r *http.Request, _ [sha256.Size]byte) error {
		r.Header.Set("Authorization", field)
		return nil
	}}
}

// basic returns the Basic form of a pair, which is as secret as the password.
func (e *entry) basic(user, password string) string {
	encoded := base64.StdEncoding.EncodeToString([]byte(user + ":" + password))
	e.known.learn("basic", encoded)
	return encoded
}

// inHeader sends a value in the credential's header and format, or else under the scheme.
func (e *entry) inHeader(scheme, value string) *Injection {
	field := strings.ReplaceAll(cmp.Or(e.Format, scheme+" "+SecretMark), SecretMark, value)
	return &Injection{apply: func(r *http.Request, _ [sha256.Size]byte) error {
		r.Header[e.Header] = []string{field}
		return nil
	}}
}

// supplied is static for a secret that belongs to one Mission. It keeps nothing, so that the secret ends with that.
type supplied struct{ *entry }

func (s supplied) prepare(_ context.Context, use Use) (*Injection, error) {
	if use.Supplied == nil {
		return nil, errors.New("it is supplied with a Mission, and this request has none")
	}
	secret, err := use.Supplied(s.name)
	if err != nil {
		return nil, err
	}
	return s.inject(secret, use)
}

func (s supplied) inject(secret string, use Use) (*Injection, error) {
	own := &entry{Credential: s.Credential, name: s.name, vault: s.vault, known: &knownSecrets{}}
	own.known.learn("secret", secret)
	injection, err := static{entry: own}.inject(secret, use)
	if err == nil {
		injection.secrets = own.known.matcher.Load()
	}
	return injection, err
}
