package pipeline

import (
	"context"
	"errors"

	"github.com/golang-jwt/jwt/v5"

	"github.com/egress-pep/egress-pep/internal/decide"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

const permitType = "mission-permit+jwt"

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

// Issue decides a request that the agent will send later, and returns the permit that it must
// present. Budgets are charged, and a person is asked, when it is sent.
func (e *Evaluation) Issue(ctx context.Context, input Input, lookUp LookUpFunc) (string, error) {
	input.Permit = ""
	plan, err := e.DryRun(ctx, input, true, lookUp)
	if denial, denied := errors.AsType[*decide.Denial](err); denied {
		// The harness asked, so the agent has violated nothing.
		denial.Violated = nil
	}
	if err != nil {
		return "", err
	}
	key, err := e.pipeline.permitKey()
	if err != nil {
		return "", err
	}
	t := &plan.Terms
	token := jwt.NewWithClaims(permitMethod, permitClaims{
		RegisteredClaims: jwt.RegisteredClaims{ID: e.ID(), Issuer: e.pipeline.db.Issuer, Subject: t.MissionID, ExpiresAt: jwt.NewNumericDate(t.ValidUntil)},
		Version:          t.Version, Grant: t.Grant, Digest: t.Digest, Header: plan.Request.Header,
	})
	token.Header["typ"] = permitType
	signed, err := token.SignedString(key)
	if err != nil {
		return "", err
	}
	e.updateRecord()
	return signed, e.record.Issue(ctx, plan)
}

// readPermit returns the zero Terms for a token that this store's gateways did not sign.
func (p *Pipeline) readPermit(token string) (*decide.Terms, error) {
	key, err := p.permitKey()
	if err != nil {
		return nil, err
	}
	// Expiry is left to package decide, which checks inline permits too.
	parser := jwt.NewParser(jwt.WithValidMethods([]string{permitMethod.Alg()}), jwt.WithStrictDecoding(), jwt.WithoutClaimsValidation())
	var claims permitClaims
	parsed, err := parser.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return key, nil })
	terms := &decide.Terms{}
	if err == nil && parsed.Header["typ"] == permitType && claims.Issuer == p.db.Issuer && claims.ExpiresAt != nil {
		*terms = decide.Terms{
			PresentedID: claims.ID, MissionID: claims.Subject, Version: claims.Version, Grant: claims.Grant,
			Digest: claims.Digest, ValidUntil: claims.ExpiresAt.Time, Header: claims.Header,
		}
	}
	return terms, nil
}

func checkUnspent(r store.Reader, terms *decide.Terms) error {
	if terms.PresentedID == "" {
		return nil
	}
	spent, err := r.PermitSpent(terms.PresentedID)
	if spent {
		return consumed()
	}
	return err
}

func consumed() error {
	return mission.Refuse(mission.PermitConsumed, "the permit has been used").At("permit")
}
