package test

import (
	"crypto"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
)

const (
	tokenURL     = "https://other.test/token"
	resourceURL  = "https://api.test/resource"
	clientSecret = "client/secret+5e1f0c9a"
)

// authServer is an OAuth server and its resource. It checks proofs with another
// JOSE library than the gateway's, and certificates by the TLS handshake.
type authServer struct {
	mu sync.Mutex
	// demandsNonces makes both endpoints want a nonce, and unbound has DPoP ignored.
	demandsNonces, unbound bool
	nonces                 map[string]string
	lifetime               int
	// refreshToken is the one that is valid. Any other one ends the grant.
	refreshToken string

	// bindings holds each access token's key or certificate thumbprint, or "".
	bindings map[string]string
	newest   string
	proofIDs map[string]bool
	effects  int
}

func (w *world) authServer() *authServer {
	s := &authServer{nonces: map[string]string{"/token": "n1", "/resource": "n2"}, lifetime: 3600, bindings: map[string]string{}, proofIDs: map[string]bool{}}
	w.upstream.routes.HandleFunc("POST /token", s.issue)
	w.upstream.routes.HandleFunc("/resource", s.serveResource)
	w.write("client.secret", clientSecret)
	return s
}

func (s *authServer) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
}

func (s *authServer) counts() (mints, effects int) {
	s.change(func() { mints, effects = len(s.bindings), s.effects })
	return mints, effects
}

func hashOf(data []byte) string {
	digest := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(digest[:])
}

var errNonce = errors.New("use_dpop_nonce")

// checkProof makes the checks of RFC 9449 section 4.3, and returns the key's thumbprint.
func (s *authServer) checkProof(r *http.Request, accessToken string, now time.Time) (string, error) {
	proof, err := jose.ParseSignedCompact(strings.Join(r.Header["Dpop"], ","), []jose.SignatureAlgorithm{jose.ES256})
	if err != nil {
		return "", err
	}
	header := proof.Signatures[0].Protected
	if header.ExtraHeaders["typ"] != "dpop+jwt" || header.JSONWebKey == nil || !header.JSONWebKey.IsPublic() {
		return "", errors.New("wrong header")
	}
	payload, err := proof.Verify(header.JSONWebKey)
	if err != nil {
		return "", err
	}
	var claims struct {
		Jti, Htm, Htu, Ath, Nonce string
		Iat                       int64
	}
	switch err := json.Unmarshal(payload, &claims); {
	case err != nil, claims.Htm != r.Method, claims.Htu != "https://"+r.Host+r.URL.Path, now.Sub(time.Unix(claims.Iat, 0)).Abs() > patience:
		return "", errors.New("the proof is for another request")
	case len(claims.Jti) < 16, s.proofIDs[claims.Jti], accessToken != "" && claims.Ath != hashOf([]byte(accessToken)):
		return "", errors.New("the proof is replayed, or for another token")
	case s.demandsNonces && claims.Nonce != s.nonces[r.URL.Path]:
		return "", errNonce
	}
	s.proofIDs[claims.Jti] = true
	thumbprint, err := header.JSONWebKey.Thumbprint(crypto.SHA256)
	return base64.RawURLEncoding.EncodeToString(thumbprint), err
}

func certificateOf(r *http.Request) string {
	if len(r.TLS.PeerCertificates) == 0 {
		return ""
	}
	return hashOf(r.TLS.PeerCertificates[0].Raw)
}

func (s *authServer) issue(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	fail := func(code string) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":%q,"error_description":%q}`, code, "you sent "+r.Header.Get("Authorization")+r.Form.Encode())
	}
	kind, binding := "Bearer", certificateOf(r)
	if r.Header["Dpop"] != nil && !s.unbound {
		var err error
		if binding, err = s.checkProof(r, "", time.Now()); err != nil {
			w.Header().Set("DPoP-Nonce", s.nonces["/token"])
			fail(err.Error())
			return
		}
		kind = "DPoP"
	}
	id, secret, inHeader := r.BasicAuth()
	if secret, _ = url.QueryUnescape(secret); !inHeader {
		id, secret = r.FormValue("client_id"), r.FormValue("client_secret")
	}
	switch grant := r.FormValue("grant_type"); {
	case id != "agent" || (secret != clientSecret && certificateOf(r) == "" && grant != "refresh_token"):
		fail("invalid_client")
		return
	case grant == "refresh_token" && r.FormValue("refresh_token") != s.refreshToken:
		s.refreshToken = "revoked"
		fail("invalid_grant")
		return
	case grant == "refresh_token":
		s.refreshToken = "refresh-" + rand.Text()
	}
	s.newest = "access-" + rand.Text()
	s.bindings[s.newest] = binding
	fmt.Fprintf(w, `{"access_token":%q,"token_type":%q,"expires_in":%d,"refresh_token":%q}`, s.newest, kind, s.lifetime, s.refreshToken)
}

func (s *authServer) serveResource(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	shown, err := certificateOf(r), error(nil)
	if scheme == "DPoP" {
		shown, err = s.checkProof(r, token, time.Now())
	}
	binding, issued := s.bindings[token]
	switch {
	case errors.Is(err, errNonce):
		w.Header().Set("DPoP-Nonce", s.nonces["/resource"])
		w.Header().Set("WWW-Authenticate", `DPoP error="use_dpop_nonce"`)
		w.WriteHeader(http.StatusUnauthorized)
	case err != nil || !issued || binding != shown:
		w.Header().Set("WWW-Authenticate", `Bearer error="invalid_token"`)
		w.WriteHeader(http.StatusUnauthorized)
	default:
		s.effects++
		fmt.Fprintf(w, "done with %s", token)
	}
}

func TestTheTestServerAcceptsTheProofOfRFC9449(t *testing.T) {
	// Section 7.1's request. A server that passes it checks what the RFC means.
	const (
		token = "Kz~8mXK1EalYznwH-LC-1fBAo.4Ljp~zsPE_NeO.gxU"
		proof = "eyJ0eXAiOiJkcG9wK2p3dCIsImFsZyI6IkVTMjU2IiwiandrIjp7Imt0eSI6IkVDIiwieCI6Imw4dEZyaHgtMzR0VjNoUklDUkRZOXpDa0RscEJoRjQyVVFVZldWQVdCRnMiLCJ5Ijoi" +
			"OVZFNGpmX09rX282NHpiVFRsY3VOSmFqSG10NnY5VERWclUwQ2R2R1JEQSIsImNydiI6IlAtMjU2In19.eyJqdGkiOiJlMWozVl9iS2ljOC1MQUVCIiwiaHRtIjoiR0VUIiwiaHR1Ijoi" +
			"aHR0cHM6Ly9yZXNvdXJjZS5leGFtcGxlLm9yZy9wcm90ZWN0ZWRyZXNvdXJjZSIsImlhdCI6MTU2MjI2MjYxOCwiYXRoIjoiZlVIeU8ycjJaM0RaNTNFc05yV0JiMHhXWG9hTnk1OUlp" +
			"S0NBcWtzbVFFbyJ9.2oW9RP35yRqzhrtNP86L-Ey71EOptxRimPPToA1plemAgR6pxHF8y6-yqyVnmcw6Fy1dqd-jfxSYoMxhAJpLjA"
	)
	s, then := &authServer{proofIDs: map[string]bool{}}, time.Unix(1562262618, 0)
	request := newRequest(http.MethodGet, "https://resource.example.org/protectedresource", "", "DPoP: "+proof)
	if _, err := s.checkProof(request, "another token", then); err == nil {
		t.Error("the proof passes for another token")
	}
	thumbprint, err := s.checkProof(request, token, then)
	must(t, err)
	equal(t, "jkt", thumbprint, "0ZcOCORZNYy-DWpqq30jZyJGHTN0d2HglBV3uiguA4I")
	if _, err := s.checkProof(request, token, then); err == nil {
		t.Error("the proof passes twice")
	}
}
