package audit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/egress-pep/egress-pep/internal/base/stall"
)

// checkpointType keeps anything else that the key signs from passing as a checkpoint.
const checkpointType = "audit-checkpoint+jwt"

// mark names a record and its place, so that one small read shows whether the
// log still has it. The zero mark names none.
type mark struct {
	Seq  uint64 `json:"seq"`
	MAC  string `json:"mac"`
	File uint64 `json:"file"` // the number in the file's name
	End  int64  `json:"end"`  // the offset just past the record's newline
}

type checkpointClaims struct {
	Version int `json:"v"`
	mark
	jwt.RegisteredClaims
}

func loadCheckpoint(ctx context.Context, o Options) (string, error) {
	ctx, cancel := stall.WithTimeout(ctx, anchorWait, context.DeadlineExceeded)
	defer cancel()
	signed, err := o.Anchor.LoadCheckpoint(ctx, o.Name)
	if err != nil {
		return "", fmt.Errorf("load the audit checkpoint: %w; check that the store is up", err)
	}
	return signed, nil
}

func saveCheckpoint(ctx context.Context, o Options, seq uint64, signed string) error {
	ctx, cancel := stall.WithTimeout(ctx, anchorWait, context.DeadlineExceeded)
	defer cancel()
	if err := o.Anchor.SaveCheckpoint(ctx, o.Name, seq, signed); err != nil {
		return fmt.Errorf("save the audit checkpoint: %w; check that the store is up", err)
	}
	return nil
}

func signCheckpoint(keys *keyring, log string, head mark, now time.Time) (string, error) {
	return keys.signToken(checkpointType, checkpointClaims{1, head, jwt.RegisteredClaims{Subject: log, IssuedAt: jwt.NewNumericDate(now)}})
}

func (k *keyring) signToken(tokenType string, claims jwt.Claims) (string, error) {
	key, err := k.privateKey()
	if err != nil {
		return "", err
	}
	token := jwt.NewWithClaims(jwt.SigningMethodES256, claims)
	token.Header["typ"], token.Header["kid"] = tokenType, k.set.CurrentSigning
	return token.SignedString(key)
}

func (k *keyring) parseToken(signed string, claims jwt.Claims) (*jwt.Token, error) {
	return jwt.ParseWithClaims(signed, claims, func(t *jwt.Token) (any, error) {
		id, _ := t.Header["kid"].(string)
		return k.publicKey(id)
	}, jwt.WithValidMethods([]string{jwt.SigningMethodES256.Alg()}))
}

// parseCheckpoint returns the zero mark for "". No claim is compared with the
// clock, which may have jumped.
func parseCheckpoint(keys *keyring, log, signed string) (mark, error) {
	if signed == "" {
		return mark{}, nil
	}
	var claims checkpointClaims
	token, err := keys.parseToken(signed, &claims)
	switch {
	case errors.Is(err, errUnknownKey):
		return mark{}, fmt.Errorf("the stored checkpoint is signed by an %w, one that is not in %s; %s", errUnknownKey, keys.path, keyRemedy)
	case err != nil || token.Header["typ"] != checkpointType || claims.Subject != log:
		return mark{}, fmt.Errorf("the stored checkpoint is forged, damaged or not that of the log %q; restore the store from a backup, or begin a new log in a new state directory", log)
	case claims.Version != 1:
		return mark{}, fmt.Errorf("the stored checkpoint is in format version %d; upgrade egress-pep", claims.Version)
	}
	return claims.mark, nil
}
