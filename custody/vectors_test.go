package custody

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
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
	key := publicJWK{"P-256", "EC", "l8tFrhx-34tV3hRICRDY9zCkDlpBhF42UQUfWVAWBFs", "9VE4jf_Ok_o64zbTTlcuNJajHmt6v9TDVrU0CdvGRDA"}
	if got := key.thumbprint(); got != "0ZcOCORZNYy-DWpqq30jZyJGHTN0d2HglBV3uiguA4I" {
		t.Errorf("the jkt of the RFC's key is %s", got)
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
