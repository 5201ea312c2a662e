package permits

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

// adminTokens is the part of an Authority that keeps the admin API's tokens.
type adminTokens struct{ db *state.DB }

// Role is what the holder of an admin token may do.
type Role string

// Each role may do all that those before it may.
const (
	Viewer   Role = "viewer"
	Approver Role = "approver"
	Admin    Role = "admin"
)

// Launcher stands apart from the others. It starts Missions from its templates, and sees and ends its own.
const Launcher Role = "launcher"

// Templates are names with commas between, so that a token stays comparable. They are a list in JSON.
type Templates string

// Names returns nil for none.
func (t Templates) Names() []string {
	return strings.FieldsFunc(string(t), func(r rune) bool { return r == ',' })
}

// MarshalJSON writes a list.
func (t Templates) MarshalJSON() ([]byte, error) { return json.Marshal(t.Names()) }

// UnmarshalJSON reads a list.
func (t *Templates) UnmarshalJSON(text []byte) error {
	var names []string
	err := json.Unmarshal(text, &names)
	*t = Templates(strings.Join(names, ","))
	return err
}

var roles = []Role{Viewer, Approver, Admin}

// Includes reports whether r may do what other may. An unknown role includes none,
// and is included in none.
func (r Role) Includes(other Role) bool {
	needed := slices.Index(roles, other)
	return needed >= 0 && slices.Index(roles, r) >= needed
}

// AdminToken describes a token for the admin API. It does not have the secret.
type AdminToken struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Role Role   `json:"role"`
	// State is active, expired or revoked.
	State     string    `json:"state"`
	CreatedBy string    `json:"created_by"`
	CreatedAt time.Time `json:"created_at"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
	// These are as in an AdminTokenRequest.
	Templates      Templates `json:"templates,omitempty"`
	NoSelfApproval bool      `json:"no_self_approval,omitempty"`
}

const (
	adminTokenPrefix = "pepadm_"
	maxTokenName     = 64

	tokenActive, tokenExpired, tokenRevoked = "active", "expired", "revoked"
)

func describeAdminToken(row store.AdminToken, now time.Time) AdminToken {
	at := func(millis int64) time.Time {
		if millis == 0 {
			return time.Time{}
		}
		return time.UnixMilli(millis).UTC()
	}
	token := AdminToken{
		ID: row.ID, Name: row.Name, Role: Role(row.Role), State: tokenActive, CreatedBy: row.CreatedBy,
		CreatedAt: at(row.CreatedAt), ExpiresAt: at(row.ExpiresAt), RevokedAt: at(row.RevokedAt),
		Templates: Templates(row.Templates), NoSelfApproval: row.NoSelfApproval,
	}
	if row.RevokedAt != 0 {
		token.State = tokenRevoked
	} else if row.ExpiresAt != 0 && !now.Before(token.ExpiresAt) {
		token.State = tokenExpired
	}
	return token
}

// AdminTokenRequest asks for an admin token.
type AdminTokenRequest struct {
	// Name is the actor on record for all that is done with the token.
	Name string
	Role Role
	// Lifetime is zero for a token that lasts until it is revoked.
	Lifetime time.Duration
	// Templates are those of a Launcher.
	Templates Templates
	// NoSelfApproval bars the holder from approving the requests of Missions that it made.
	NoSelfApproval bool
}

// Check says what is wrong with the request, if anything.
func (r AdminTokenRequest) Check() error {
	foreign := func(c rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789_.@+-", c)
	}
	switch {
	case r.Name == "" || len(r.Name) > maxTokenName || strings.ContainsFunc(r.Name, foreign):
		return fmt.Errorf("%s is not a name for a token; use 1 to %d lower-case letters, digits or any of _.@+-", safetext.Quote(r.Name), maxTokenName)
	case !r.Role.Includes(Viewer) && r.Role != Launcher:
		return fmt.Errorf("%s is not a role; choose viewer, approver or admin, or launcher", safetext.Quote(string(r.Role)))
	case (r.Role == Launcher) != (r.Templates != ""):
		return errors.New("a launcher needs a template, and no other role takes one; give both --role launcher and --template NAME")
	case r.Lifetime < 0:
		return errors.New("the token's lifetime is negative; leave it out for a token that does not expire")
	}
	return nil
}

// CreateAdminToken makes a token that works on every gateway of the store. Only the
// secret's digest is kept. No two active tokens have one name.
func (a *adminTokens) CreateAdminToken(ctx context.Context, r AdminTokenRequest, actor string) (token AdminToken, secret string, err error) {
	if err := r.Check(); err != nil {
		return token, "", err
	}
	if _, err := a.db.Log(); err != nil {
		return token, "", err
	}
	secret = evidence.NewID(adminTokenPrefix) + evidence.NewID("")
	err = a.db.Apply(ctx, func(c *state.Change) error {
		namesakes, err := c.AdminTokensNamed(r.Name)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(namesakes, func(t store.AdminToken) bool { return describeAdminToken(t, c.Now).State == tokenActive }) {
			return mission.Refuse(mission.PolicyDenied, "there is a token named %s; revoke it first, or choose another name", safetext.Quote(r.Name))
		}
		row := store.AdminToken{
			ID: evidence.NewID("adm_"), Name: r.Name, Role: string(r.Role), Digest: digest.Of([]byte(secret)),
			CreatedBy: actor, CreatedAt: c.Now.UnixMilli(), Templates: string(r.Templates), NoSelfApproval: r.NoSelfApproval,
		}
		if r.Lifetime > 0 {
			row.ExpiresAt = c.Now.Add(r.Lifetime).UnixMilli()
		}
		token = recordAdminToken(c, row, actor)
		return c.InsertAdminToken(row)
	})
	if errors.Is(err, ErrUnrecorded) {
		// Nobody gets its secret, so this only frees the name.
		_, _ = a.RevokeAdminToken(context.WithoutCancel(ctx), r.Name, "the gateway, for want of an audit record")
	}
	if err != nil {
		return AdminToken{}, "", err
	}
	return token, secret, nil
}

// RevokeAdminToken ends the token of that name. No request that starts after it has
// returned is accepted with the token. A repeat changes nothing, and succeeds.
func (a *adminTokens) RevokeAdminToken(ctx context.Context, name, actor string) (token AdminToken, err error) {
	err = a.db.Apply(ctx, func(c *state.Change) error {
		rows, err := c.AdminTokensNamed(name)
		if err == nil && len(rows) == 0 {
			return fmt.Errorf("the admin token %s was %w; `egress-pep admin token list` has the names", safetext.Quote(name), ErrNotFound)
		}
		// Expired ones too, which a clock that is set back would revive.
		for i := 0; err == nil && i < len(rows); i++ {
			if token = describeAdminToken(rows[i], c.Now); token.State != tokenRevoked {
				rows[i].RevokedAt = c.Now.UnixMilli()
				token, err = recordAdminToken(c, rows[i], actor), c.RevokeAdminToken(rows[i])
			}
		}
		return err
	})
	return token, err
}

func recordAdminToken(c *state.Change, row store.AdminToken, actor string) AdminToken {
	token := describeAdminToken(row, c.Now)
	c.Record(evidence.Event(evidence.TypeAdminToken, "", evidence.AdminToken{
		TokenID: token.ID, Name: token.Name, Role: row.Role, State: token.State, Actor: actor, ExpiresAt: token.ExpiresAt,
		Templates: token.Templates.Names(), NoSelfApproval: token.NoSelfApproval,
	}))
	return token
}

// AdminTokens lists every token that was ever made, oldest first.
func (a *adminTokens) AdminTokens(context.Context) ([]AdminToken, error) {
	rows, err := a.db.Store.AdminTokens()
	tokens := make([]AdminToken, len(rows))
	for i, row := range rows {
		tokens[i] = describeAdminToken(row, time.Now())
	}
	return tokens, err
}

// CheckAdminToken returns the active token that has this secret, or else refuses with
// TokenInvalid. It asks the store every time.
func (a *adminTokens) CheckAdminToken(_ context.Context, secret string) (AdminToken, error) {
	if !strings.HasPrefix(secret, adminTokenPrefix) {
		return AdminToken{}, mission.Refuse(mission.TokenInvalid, "this is not an admin token, which starts with %s; make one with `egress-pep admin token create`", adminTokenPrefix)
	}
	row, err := a.db.Store.AdminTokenByDigest(digest.Of([]byte(secret)))
	if errors.Is(err, ErrNotFound) {
		return AdminToken{}, mission.Refuse(mission.TokenInvalid, "the admin token is not known here; make one on this gateway with `egress-pep admin token create`")
	}
	if err != nil {
		return AdminToken{}, err
	}
	token := describeAdminToken(row, time.Now())
	if token.State != tokenActive {
		return AdminToken{}, mission.Refuse(mission.TokenInvalid, "the admin token %s is %s; ask for a new one", safetext.Quote(token.Name), token.State)
	}
	return token, nil
}
