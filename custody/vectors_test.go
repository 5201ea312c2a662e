package custody

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
)

func TestProofsMatchRFC9449(t *testing.T) {
	request, err := http.NewRequest(http.MethodGet, "https://resource.example.org/protectedresource?left=out", nil)
	must(t, err)
	claims := newProofClaims(request, "Kz~8mXK1EalYznwH-LC-1fBAo.4Ljp~zsPE_NeO.gxU", "", time.Unix(1562262618, 0))
	claims.ID = "e1j3V_bKic8-LAEB"
	encoded, err := json.Marshal(claims)
	must(t, err)
	// The members of section 7.1's proof.
	const want = `{"iat":1562262618,"jti":"e1j3V_bKic8-LAEB","htm":"GET","htu":"https://resource.example.org/protectedresource",` +
		`"ath":"fUHyO2r2Z3DZ53EsNrWBb0xWXoaNy59IiKCAqksmQEo"}`
	if string(encoded) != want {
		t.Errorf("got %s", encoded)
	}
}

// The release gave these for the same key files. Each key has a coordinate that starts with a zero byte.
func TestAStoredDPoPKeyKeepsItsThumbprint(t *testing.T) {
	for scalar, want := range map[int64]string{43: "WZsjbh58q8kl1WsGShqtiycImZtCgGbukDn4RAacMig", 379: "7Yxe6c_3bAa6kiaK1G-BZmi9EeNsUmlcbdnrtLeuK4E"} {
		key, err := ecdsa.ParseRawPrivateKey(elliptic.P256(), big.NewInt(scalar).FillBytes(make([]byte, 32)))
		must(t, err)
		encoded, err := encodeKey(key)
		must(t, err)
		dir := t.TempDir()
		must(t, keyfile.Replace(filepath.Join(dir, "dpop", "fd2079a3096d5abb9bdf54cc5c80262e.pem"), encoded))
		vault := NewVault(VaultOptions{KeysDir: dir, Credentials: map[string]Credential{"c": {Type: DPoP}}})
		if binding, err := vault.Binding("c"); err != nil || binding.Thumbprint != want {
			t.Errorf("key %d: got %+v, %v", scalar, binding, err)
		}
	}
}

func TestCertificateThumbprintMatchesRFC8705(t *testing.T) {
	// Appendix A.
	der, err := base64.StdEncoding.DecodeString("MIIBBjCBrAIBAjAKBggqhkjOPQQDAjAPMQ0wCwYDVQQDDARtdGxzMB4XDTE4MTAxODEyMzcwOVoXDTIyMDUwMjEyMzcwOVowDzENMAsGA1UEAwwE" +
		"bXRsczBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABNcnyxwqV6hY8QnhxxzFQ03C7HKW9OylMbnQZjjJ/Au08/coZwxS7LfA4vOLS9WuneIXhbGGWvsDSb0tH6IxLm8w" +
		"CgYIKoZIzj0EAwIDSQAwRgIhAP0RC1E+vwJD/D1AGHGzuri+hlV/PpQEKTWUVeORWz83AiEA5x2eXZOVbUlJSGQgjwD5vaUaKlLR50Q2DmFfQj1L+SY=")
	must(t, err)
	if got := thumbprint(der); got != "A4DtL2JmUMhAsvJj5tKyn64SqzmuXbMrJa0n761y5v0" {
		t.Errorf("got %s", got)
	}
}

func TestSignatureMatchesTheS3ReferenceExample(t *testing.T) {
	request, err := http.NewRequest(http.MethodGet, "https://examplebucket.s3.amazonaws.com:443/test.txt", nil)
	must(t, err)
	request.Header.Set("Range", "bytes=0-9")
	signer := &sigV4{entry: &entry{Credential: Credential{Region: "us-east-1", Service: "s3"}}, now: func() time.Time { return time.Date(2013, 5, 24, 0, 0, 0, 0, time.UTC) }}
	must(t, signer.sign(request, sha256.Sum256(nil), aws.Credentials{AccessKeyID: "AKIAIOSFODNN7EXAMPLE", SecretAccessKey: "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"}))
	if got := request.Header.Get("Authorization"); !strings.HasSuffix(got, "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41") {
		t.Errorf("got %s", got)
	}
}
