package admin

import (
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

// Caller is who made a request. The zero value may do nothing.
type Caller struct {
	// Name is the actor on record.
	Name           string            `json:"name"`
	Role           permits.Role      `json:"role"`
	ExpiresAt      time.Time         `json:"expires_at,omitzero"`
	Templates      permits.Templates `json:"templates,omitempty"`
	NoSelfApproval bool              `json:"no_self_approval,omitempty"`
}

// Authenticator says who made a request, or fails with Unauthenticated. It must not
// read the body. An open stream asks it again and again, and ends at its first error.
type Authenticator func(*http.Request) (Caller, error)

// Unauthenticated is an Authenticator's refusal. The detail names the remedy.
func Unauthenticated(detail string) *Problem {
	return NewProblem(http.StatusUnauthorized, "unauthenticated", "%s", detail)
}

// Bearer accepts the Authority's admin tokens, in the Authorization header.
func Bearer(authority *permits.Authority) Authenticator {
	return func(r *http.Request) (Caller, error) {
		values := r.Header.Values("Authorization")
		scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if len(values) != 1 || !strings.EqualFold(scheme, "Bearer") {
			return Caller{}, Unauthenticated("this needs an admin token; send one header, Authorization: Bearer TOKEN, with a token from `egress-pep admin token create`")
		}
		token, err := authority.CheckAdminToken(r.Context(), strings.TrimSpace(secret))
		if refusal, ok := errors.AsType[*mission.Refusal](err); ok && refusal.Reason == mission.TokenInvalid {
			return Caller{}, Unauthenticated(refusal.Detail)
		}
		return Caller{Name: token.Name, Role: token.Role, ExpiresAt: token.ExpiresAt, Templates: token.Templates, NoSelfApproval: token.NoSelfApproval}, err
	}
}

func lacksRole(caller Caller, needed permits.Role) error {
	return NewProblem(http.StatusForbidden, "role_insufficient", "this needs the role %s, and %s has the role %s; use a token that has it",
		needed, safetext.Quote(caller.Name), caller.Role)
}
