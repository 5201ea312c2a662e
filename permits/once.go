package permits

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/internal/state/store"
	"github.com/egress-pep/egress-pep/mission"
)

var errRepeated = errors.New("the creation has been made")

// enterOnce is enter, unless the proposal's name has been used. replaced is the id of
// the Mission that it succeeds, if any.
func (a *Authority) enterOnce(ctx context.Context, p Proposal, replaced string, place func(*change, *draft) error) (Created, error) {
	occasion := "create"
	if replaced != "" {
		occasion = "replace"
	}
	if p.Once == "" {
		return a.enter(ctx, p, occasion, place)
	}
	asked := store.Once{
		Name:    evidence.DigestBytes([]byte(p.Once)),
		Request: evidence.DigestBytes(fmt.Appendf(nil, "%q %q %q %q %q", p.File, p.Parent, p.Source, p.Token, replaced)),
	}
	// Asked first as well, since a file that was admitted then may not compile now.
	if created, err := a.repeat(ctx, asked); !errors.Is(err, ErrNotFound) {
		return created, err
	}
	created, err := a.enter(ctx, p, occasion, func(c *change, d *draft) error {
		if _, err := c.Once(asked.Name); err == nil {
			return errRepeated
		} else if !errors.Is(err, ErrNotFound) {
			return err
		}
		d.once = asked
		return place(c, d)
	})
	if errors.Is(err, errRepeated) {
		return a.repeat(ctx, asked)
	}
	return created, err
}

func (a *Authority) repeat(ctx context.Context, asked store.Once) (Created, error) {
	made, err := a.store.Once(asked.Name)
	if err != nil {
		return Created{}, err
	}
	if made.Request != asked.Request {
		return Created{}, mission.Refuse(mission.IdempotencyConflict, "the key made the Mission %s from another request; use a new key", made.Mission)
	}
	// The first call may have ended before the gateways had confirmed it.
	revision, err := a.store.Revision()
	if err == nil {
		err = a.settle(ctx, revision)
	}
	if err != nil {
		return Created{}, err
	}
	row, err := a.store.Mission(made.Mission)
	if err != nil {
		return Created{}, err
	}
	record, err := a.describe(row)
	return Created{Record: record, Repeated: true}, err
}

// givenToken needs no escape in a proxy URL, and fits SOCKS5's password.
var givenToken = lazy.Regexp(`^[A-Za-z0-9_.~-]{32,255}$`)

// ValidToken reports whether a Proposal may bring this token.
func ValidToken(token string) bool { return givenToken().MatchString(token) }

// tokenSource returns what gives a Mission its token. A creation that may be repeated
// derives it, so that the store need hold no more than its digest.
func (a *Authority) tokenSource(p Proposal) (func(missionID string) string, error) {
	token := p.Token
	switch {
	case token != "" && !ValidToken(token):
		return nil, errors.New("a token must be 32 to 255 letters, digits or any of _.~-; make one with `openssl rand -hex 32`")
	case token == "" && p.Once == "":
		token = evidence.NewID("pep_") + evidence.NewID("")
	case token == "":
		key, err := a.loadPermitKey()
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
func (c *change) bindToken(d *draft) error {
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
	c.settle = true
	return nil
}
