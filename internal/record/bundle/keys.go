package bundle

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/egress-pep/egress-pep/audit"
	"github.com/egress-pep/egress-pep/internal/base/safetext"
)

const (
	pemType         = "PUBLIC KEY"
	coordinateBytes = 32
	// uncompressed starts a point in SEC 1 form.
	uncompressed = 4
)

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

// JWK is a public key in the form of RFC 7517.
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
		point, err := key.Public.Bytes()
		if err != nil {
			return JWKSet{}, err
		}
		x, y := point[1:1+coordinateBytes], point[1+coordinateBytes:]
		set.Keys = append(set.Keys, JWK{
			KeyType: "EC", Curve: "P-256", Algorithm: es256.Alg(), Use: "sig", ID: key.ID,
			X: base64URL.EncodeToString(x), Y: base64URL.EncodeToString(y),
		})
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
	var file struct {
		JWKSet
		JWK
	}
	if json.Unmarshal(content, &file) != nil {
		return nil
	}
	for _, key := range append(file.Keys, file.JWK) {
		x, xErr := base64URL.DecodeString(key.X)
		y, yErr := base64URL.DecodeString(key.Y)
		public, err := ecdsa.ParseUncompressedPublicKey(elliptic.P256(), slices.Concat([]byte{uncompressed}, x, y))
		if key.KeyType == "EC" && key.Curve == "P-256" && errors.Join(xErr, yErr, err) == nil {
			keys = append(keys, audit.SigningKey{ID: key.ID, Public: public})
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
