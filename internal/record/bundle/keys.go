package bundle

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

const pemType = "PUBLIC KEY"

var (
	errNoKeys = errors.New("it holds no P-256 public key as a JWK, a JWK Set or PEM; ask the gateway's operator for the output of `egress-pep audit keys`")
	errBadKey = errors.New("wrong key")
)

// Keys are the public keys that a reviewer trusts. A key from PEM has no id.
type Keys []audit.SigningKey

func (keys Keys) verify(id, input string, signature []byte) error {
	tried := false
	for _, key := range keys {
		if key.ID == id || key.ID == "" {
			if tried = true; es256.Verify(input, signature, key.Public) == nil {
				return nil
			}
		}
	}
	if !tried {
		return fmt.Errorf("%w: the key file lacks the key %s that signed this; ask the gateway's operator for the current output of `egress-pep audit keys`", errBadKey, safetext.Quote(id))
	}
	return fmt.Errorf("%w, or a forged envelope: the signature in the name of the key %s does not verify", errBadKey, safetext.Quote(id))
}

// JWK is a public key in the form of RFC 7517. It fixes the order in which the members
// are printed, which differs from go-jose's.
type JWK struct {
	KeyType   string `json:"kty"`
	Curve     string `json:"crv"`
	Algorithm string `json:"alg"`
	Use       string `json:"use"`
	ID        string `json:"kid"`
	X         string `json:"x"`
	Y         string `json:"y"`
}

// JWKSet is a list of public keys in the form of RFC 7517.
type JWKSet struct {
	Keys []JWK `json:"keys"`
}

// JWKSet returns the keys' public parts.
func (keys Keys) JWKSet() (set JWKSet, err error) {
	for _, key := range keys {
		var ordered JWK
		encoded, err := jose.JSONWebKey{Key: key.Public, KeyID: key.ID, Algorithm: es256.Alg(), Use: "sig"}.MarshalJSON()
		if err := cmp.Or(err, json.Unmarshal(encoded, &ordered)); err != nil {
			return JWKSet{}, err
		}
		set.Keys = append(set.Keys, ordered)
	}
	return set, nil
}

// PEM returns the keys' public parts, each below a line with its id. OpenSSL
// skips such a line, but would refuse a header inside the block.
func (keys Keys) PEM() (text []byte, err error) {
	for _, key := range keys {
		der, err := x509.MarshalPKIXPublicKey(key.Public)
		if err != nil {
			return nil, err
		}
		text = fmt.Appendf(text, "kid: %s\n%s", safetext.Line(key.ID), pem.EncodeToMemory(&pem.Block{Type: pemType, Bytes: der}))
	}
	return text, nil
}

// ParseKeys reads a JWK Set, one JWK or PEM, and passes over keys of other kinds.
// Its error quotes nothing, since the file may be a private key given by mistake.
func ParseKeys(content []byte) (Keys, error) {
	parse := parsePEM
	if bytes.HasPrefix(bytes.TrimSpace(content), []byte("{")) {
		parse = parseJWKs
	}
	if keys := parse(content); len(keys) > 0 {
		return keys, nil
	}
	return nil, errNoKeys
}

func parseJWKs(content []byte) (keys Keys) {
	// Each key is decoded alone, so that one of an unknown kind does not spoil the set.
	var set struct {
		Keys []jsontext.Value `json:"keys"`
	}
	if json.Unmarshal(content, &set) != nil {
		return nil
	}
	for _, encoded := range append(set.Keys, content) {
		var key jose.JSONWebKey
		err := key.UnmarshalJSON(encoded)
		if public, ok := key.Public().Key.(*ecdsa.PublicKey); err == nil && ok && public.Curve == elliptic.P256() {
			keys = append(keys, audit.SigningKey{ID: key.KeyID, Public: public})
		}
	}
	return keys
}

func parsePEM(content []byte) (keys Keys) {
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		parsed, err := x509.ParsePKIXPublicKey(block.Bytes)
		if public, ok := parsed.(*ecdsa.PublicKey); err == nil && ok && public.Curve == elliptic.P256() {
			keys = append(keys, audit.SigningKey{Public: public})
		}
	}
	return keys
}
