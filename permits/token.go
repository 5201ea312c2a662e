package permits

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state"
	"github.com/egress-pep/egress-pep/mission"
)

// givenToken needs no escape in a proxy URL, and fits SOCKS5's password.
var givenToken = lazy.Regexp(`^[A-Za-z0-9_.~-]{32,255}$`)

// ValidToken reports whether a Proposal may bring this token.
func ValidToken(token string) bool { return givenToken().MatchString(token) }

// tokenSource returns what gives a Mission its token. A creation that may be repeated
// derives it, so that the store need keep no more than its digest.
func (a *admission) tokenSource(p Proposal) (func(missionID string) string, error) {
	token := p.Token
	switch {
	case token != "" && !ValidToken(token):
		return nil, errors.New("a token must be 32 to 255 letters, digits or any of _.~-; make one with `openssl rand -hex 32`")
	case token == "" && p.Once == "":
		token = evidence.NewID("pep_") + evidence.NewID("")
	case token == "":
		key, err := a.db.Keys.Permit()
		return func(missionID string) string {
			mac := hmac.New(sha256.New, key)
			// No JWT has a space, so this input is never a permit's.
			fmt.Fprintf(mac, "mission token %s %q", missionID, p.Once)
			return "pep_" + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
		}, err
	}
	return func(string) string { return token }, nil
}

// bindToken keeps a given token to one live Mission.
func bindToken(c *state.Change, d *draft) error {
	if d.Token == "" {
		return nil
	}
	holder, err := c.MissionByToken(d.row.TokenDigest)
	switch {
	case errors.Is(err, ErrNotFound):
		return nil
	case err != nil:
		return err
	case !holder.State.Ended():
		return mission.Refuse(mission.MissionReferenceConflict, "the token belongs to the Mission %s; end that one first", holder.ID)
	}
	// Gateways remember whose a token was.
	c.AwaitAcks = true
	return nil
}
