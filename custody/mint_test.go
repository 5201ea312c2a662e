package custody

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/egress-pep/egress-pep/mission"
)

const mintedToken = "minted-token-0123456789"

func oauthCredential(kind Type) Credential {
	return Credential{Type: kind, TokenURL: tokenURL, ClientID: "gateway"}
}

func givesToken(tokenType string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"token_type":%q,"refresh_token":"rotated-refresh-token","expires_in":3600}`, mintedToken, tokenType)
	}
}

func TestNothingIsMintedForAMissionThatHasEnded(t *testing.T) {
	for kind, tokenType := range map[Type]string{OAuth2: "Bearer", DPoP: "DPoP"} {
		f := newFixture(t, oauthCredential(kind), givesToken(tokenType))
		revoked := useAt(t, apiURL)
		revoked.Live = func() error { return mission.Refuse(mission.MissionInactive, "revoked") }
		_, err := f.Prepare(t.Context(), "c", revoked)
		if dials, _ := f.seen(); dials != 0 || reasonOf(err) != mission.MissionInactive {
			t.Errorf("%s: dialled %d times, and got %v", kind, dials, err)
		}
		if request, _ := f.send(t, useAt(t, apiURL)); request.Header.Get("Authorization") != tokenType+" "+mintedToken {
			t.Errorf("%s: another Mission then sent %q", kind, request.Header.Get("Authorization"))
		}
	}
}

func TestNothingIsMintedForAnotherHost(t *testing.T) {
	f := newFixture(t, oauthCredential(OAuth2), givesToken("Bearer"))
	_, err := f.Prepare(t.Context(), "c", useAt(t, "https://other.test"))
	if dials, _ := f.seen(); dials != 0 || reasonOf(err) != mission.CredentialInvalid {
		t.Errorf("dialled %d times, and got %v", dials, err)
	}
}

func TestEverySecretOfATokenExchangeIsScrubbed(t *testing.T) {
	credential := oauthCredential(OAuth2)
	credential.RefreshToken = secretFile(t, "first-refresh-token")
	f := newFixture(t, credential, givesToken("Bearer"))
	_, sent := f.send(t, useAt(t, apiURL))
	requireScrubbed(t, f.Scrubber("api.test", sent, true, false), mintedToken, testSecret, "first-refresh-token", "rotated-refresh-token")
}

func TestAnUnfitAnswerGivesNoTokenAndIsNotLogged(t *testing.T) {
	answers := func(status int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}
	for name, c := range map[string]struct {
		kind     Type
		endpoint http.HandlerFunc
	}{
		"a token that is not bound": {DPoP, givesToken("Bearer")},
		"a redirect":                {OAuth2, answers(http.StatusTemporaryRedirect, "{}")},
		"an echo of the secret":     {OAuth2, answers(http.StatusBadRequest, `{"error":"`+testSecret+`"}`)},
		"an echo that is malformed": {OAuth2, func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, testSecret+"\r\n\r\n")
				_ = conn.Close()
			}
		}},
		"a token of two lines": {OAuth2, answers(http.StatusOK, `{"access_token":"a\r\nb"}`)},
		"an expired token":     {OAuth2, answers(http.StatusOK, `{"access_token":"token","expires_in":-86400}`)},
	} {
		f := newFixture(t, oauthCredential(c.kind), c.endpoint)
		_, err := f.Prepare(t.Context(), "c", useAt(t, apiURL))
		if _, requests := f.seen(); reasonOf(err) != mission.CredentialInvalid || len(requests) != 1 {
			t.Errorf("%s: got %v after %d requests", name, err, len(requests))
		}
		if logs := f.logs.All(); len(logs) != 1 || strings.Contains(fmt.Sprint(logs[0].ContextMap(), err), testSecret) {
			t.Errorf("%s: logged %v", name, logs)
		}
	}
}

func TestEachRequestGetsAFreshProofAndTheNonceStaysWithUs(t *testing.T) {
	f := newFixture(t, oauthCredential(DPoP), givesToken("DPoP"))
	var ids []string
	for _, wantNonce := range []string{"", "nonce-1"} {
		request, sent := f.send(t, useAt(t, apiURL))
		proof, err := jose.ParseSignedCompact(request.Header.Get(proofHeader), []jose.SignatureAlgorithm{jose.ES256})
		must(t, err)
		key := proof.Signatures[0].Protected.JSONWebKey
		payload, err := proof.Verify(key)
		must(t, err)
		var claims proofClaims
		must(t, json.Unmarshal(payload, &claims))
		if !key.IsPublic() || claims.URL != apiURL || claims.TokenHash != thumbprint([]byte(mintedToken)) || claims.Nonce != wantNonce {
			t.Errorf("got %s", payload)
		}
		ids = append(ids, claims.ID)
		response := &http.Response{StatusCode: http.StatusOK, Header: http.Header{nonceHeader: {"nonce-1"}}}
		if sent.Observe(response) || response.Header[nonceHeader] != nil {
			t.Error("a request that succeeded would be repeated, or the agent would get the nonce")
		}
	}
	if ids[0] == ids[1] {
		t.Error("a proof was used twice")
	}
}

func TestAGitHubTokenIsNarrowedAndNeverWidened(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	credential := Credential{
		Type: GitHubApp, TokenURL: tokenURL, ClientID: "1", Repositories: []string{"widgets", "gears"}, Permissions: map[string]string{"contents": "read"},
		Source: secretFile(t, string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))),
	}
	// The token is the request's body, which shows what it was minted for.
	f := newFixture(t, credential, func(w http.ResponseWriter, r *http.Request) {
		asked, _ := io.ReadAll(r.Body)
		w.WriteHeader(http.StatusCreated)
		fmt.Fprintf(w, `{"token":%q,"expires_at":%q}`, asked, time.Now().Add(time.Hour).Format(time.RFC3339))
	})
	use := useAt(t, apiURL)
	for repository, want := range map[string]string{"": `"widgets","gears"`, "acme/widgets": `"widgets"`, "acme/gears": `"gears"`} {
		use.Repository = repository
		if request, _ := f.send(t, use); request.Header.Get("Authorization") != `Bearer {"repositories":[`+want+`],"permissions":{"contents":"read"}}` {
			t.Errorf("%q: sent %s", repository, request.Header.Get("Authorization"))
		}
	}
	use.Repository = "acme/secrets"
	_, err = f.Prepare(t.Context(), "c", use)
	_, requests := f.seen()
	if reasonOf(err) != mission.CredentialInvalid || len(requests) != 3 {
		t.Fatalf("got %v after %d requests", err, len(requests))
	}
	requireScrubbed(t, f.Scrubber("api.test", &Injection{}, false, false), strings.TrimPrefix(requests[0].Header.Get("Authorization"), "Bearer "))
}
