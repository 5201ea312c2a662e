package custody

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"strings"
)

// static sends the secret itself, as Bearer or Basic.
type static struct{ *entry }

func (s static) prepare(ctx context.Context) (*Injection, error) {
	secret, err := s.secret.read(ctx)
	if err != nil {
		return nil, err
	}
	if s.Type != Basic {
		return s.inHeader("Bearer", secret), nil
	}
	user, password := s.Username, secret
	if user == "" {
		var paired bool
		if user, password, paired = strings.Cut(secret, ":"); !paired {
			return nil, errors.New("the secret is not user:password; set the credential's username")
		}
		// Some services put the key in the name, beside a dummy password.
		if len(password) >= len(user) || len(password) >= 8 {
			s.known.learn("password", password)
		} else {
			s.known.learn("password", user)
		}
	}
	return s.inHeader("Basic", s.basic(user, password)), nil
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
