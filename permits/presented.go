package permits

import (
	"context"
	"crypto/rand"
	"encoding/pem"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	permitType = "mission-permit+jwt"
	// The label carries the key file's format version.
	permitKeyLabel = "EGRESS-PEP PERMIT KEY V1"
	permitKeyBytes = 32
)

// Only gateways verify a permit, and they share the key, so a MAC will do.
var permitMethod = jwt.SigningMethodHS256

type permitClaims struct {
	jwt.RegisteredClaims
	Version int64  `json:"mission_state_version"`
	Grant   string `json:"grant"`
	Digest  string `json:"parameter_digest"`
	// Header is all that the request goes out with.
	Header map[string][]string `json:"headers"`
}

func (a *Authority) loadPermitKey() ([]byte, error) {
	path := filepath.Join(a.options.KeysDir, "permit.pem")
	content, err := keyfile.LoadOrCreate(path, func() ([]byte, error) {
		key := make([]byte, permitKeyBytes)
		_, err := rand.Read(key)
		return pem.EncodeToMemory(&pem.Block{Type: permitKeyLabel, Bytes: key}), err
	})
	if err != nil {
		return nil, err
	}
	block, _ := pem.Decode(content)
	if block == nil || block.Type != permitKeyLabel || len(block.Bytes) != permitKeyBytes {
		return nil, fmt.Errorf("%s is not a permit key; delete it, and a new one is made", path)
	}
	return block.Bytes, nil
}

// Issue is Decide for a request that the agent will send later, and returns the
// permit that it must present. Budgets are charged, and approval is asked, then.
func (e *Evaluation) Issue(ctx context.Context, action Action) (string, error) {
	if _, err := e.Rehearse(ctx, action); err != nil {
		// The harness asked, so the agent has violated nothing.
		e.violated = nil
		return "", err
	}
	key, err := e.point.permitKey()
	if err != nil {
		return "", err
	}
	t := e.freshTerms()
	t.presentedID = e.id
	token := jwt.NewWithClaims(permitMethod, permitClaims{
		RegisteredClaims: jwt.RegisteredClaims{
			ID: t.presentedID, Issuer: e.point.authority.issuer, Subject: t.missionID, ExpiresAt: jwt.NewNumericDate(t.validUntil),
		},
		Version: t.version, Grant: t.grant, Digest: t.digest, Header: action.Header,
	})
	token.Header["typ"] = permitType
	signed, err := token.SignedString(key)
	if err != nil {
		return "", err
	}
	return signed, e.point.log.Commit(ctx, event(evidence.TypeDecision, t.missionID, e.permitRecord(t)))
}

// acceptPresented returns the terms of a permit that fits the request, and
// narrows the request to the headers in it. It returns nil if none is needed
// and none was given.
func (e *Evaluation) acceptPresented(token string) (*terms, error) {
	if e.probe {
		return nil, nil
	}
	if token == "" {
		if i := slices.IndexFunc(e.grants, func(g *mission.Grant) bool { return g.Presented }); i >= 0 {
			return nil, mission.Refuse(mission.PolicyDenied, "the grant %s needs a permit from the harness in the Mission-Permit header",
				safetext.Quote(e.grants[i].Name)).At("permit")
		}
		return nil, nil
	}
	key, err := e.point.permitKey()
	if err != nil {
		return nil, err
	}
	// Expiry is left to terms.hold, which inline permits pass too.
	parser := jwt.NewParser(jwt.WithValidMethods([]string{permitMethod.Alg()}), jwt.WithStrictDecoding(), jwt.WithoutClaimsValidation())
	var claims permitClaims
	parsed, err := parser.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return key, nil })
	if err != nil || parsed.Header["typ"] != permitType || claims.Issuer != e.point.authority.issuer || claims.ID == "" || claims.ExpiresAt == nil {
		return nil, mission.Refuse(mission.TokenInvalid, "the Mission-Permit header is not a permit of this gateway").At("permit")
	}
	t := &terms{
		presentedID: claims.ID, missionID: claims.Subject, version: claims.Version, grant: claims.Grant,
		digest: claims.Digest, validUntil: claims.ExpiresAt.Time,
	}
	if time.Until(t.validUntil) > permitLifetime+store.ClockSkew {
		return nil, mission.Refuse(mission.PermitExpired, "the permit is dated ahead of the gateway's clock, so its age cannot be told").At("permit")
	}
	// Checked here as well as in Spend, so that a bad permit troubles no approver.
	if err := t.hold(e, e.digest); err != nil {
		return nil, err
	}
	e.action.Header = claims.Header
	return t, t.unspent(e.point.store.Reader)
}
