package bundle

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"testing"

	"github.com/go-jose/go-jose/v4"
)

// releasedKeySet was printed by the release. Each key has a coordinate that starts with a zero byte.
const releasedKeySet = `{"keys":[` +
	`{"kty":"EC","crv":"P-256","alg":"ES256","use":"sig","kid":"key-43","x":"mGriUG8f8QTQQjCGHY9LSY9LxMbQCbMPdUTcEpuC0o0","y":"ADzMwKZGDgrjKKTZfTx7YdhvxiicGJ8lJREMRBuwfpc"},` +
	`{"kty":"EC","crv":"P-256","alg":"ES256","use":"sig","kid":"key-379","x":"AFVDiUrz0A7X10Cr29dclrBod7eH219w7qeLkKjXwAo","y":"u0yFo9jqKe-q-iRAaRLdhNWxTcMr9lbvbGvVil2UP5I"}]}`

func TestAKeySetIsPrintedAsTheReleasePrintedIt(t *testing.T) {
	keys, err := ParseKeys([]byte(releasedKeySet))
	must(t, err)
	set, err := keys.JWKSet()
	must(t, err)
	if printed, err := json.Marshal(set); err != nil || string(printed) != releasedKeySet {
		t.Errorf("got %s, %v", printed, err)
	}
}

func TestOnlyThePublicPartsOfP256KeysAreRead(t *testing.T) {
	wanted, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	otherCurve, err := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	must(t, err)
	file, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{
		{Key: &otherCurve.PublicKey}, {Key: []byte("symmetric")}, {Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}, {Key: wanted},
	}})
	must(t, err)
	if keys, err := ParseKeys(file); err != nil || len(keys) != 1 || !keys[0].Public.Equal(&wanted.PublicKey) || keys[0].Private != nil {
		t.Errorf("got %v, %v", keys, err)
	}
}
