package custody

import (
	"bytes"
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
)

const (
	proofHeader    = "Dpop"
	nonceHeader    = "Dpop-Nonce"
	nonceChallenge = "use_dpop_nonce"
	maxNonceBytes  = 4096
	maxNonces      = 1024
)

// dpop binds tokens to a key that never leaves the gateway (RFC 9449).
type dpop struct {
	*entry
	tokens *tokenCache

	// mu guards the rest.
	mu  sync.Mutex
	key *proofKey
	// nonces holds the last nonce of each server.
	nonces map[string]string
}

func newDPoP(e *entry) *dpop {
	d, client := &dpop{entry: e, nonces: map[string]string{}}, newOAuthClient(e)
	d.tokens = &tokenCache{entry: e, mint: func(ctx context.Context) (*token, error) {
		if _, err := d.loadKey(); err != nil {
			return nil, err
		}
		withProofs := e.tokenClient(nil)
		withProofs.Transport = proofTransport{d, withProofs.Transport}
		return client.mint(ctx, withProofs, "DPoP")
	}}
	return d
}

func (d *dpop) prepare(ctx context.Context, use Use) (*Injection, error) {
	current, err := d.tokens.get(ctx, use.Live)
	if err != nil {
		return nil, err
	}
	var server string
	return &Injection{
		apply: func(r *http.Request, _ [sha256.Size]byte) error {
			server = "resource " + r.URL.Host
			r.Header.Set("Authorization", "DPoP "+current.value)
			return d.prove(r, server, current.value)
		},
		observe: func(response *http.Response) bool {
			challenged := response.StatusCode == http.StatusUnauthorized &&
				strings.Contains(strings.Join(response.Header["Www-Authenticate"], ","), nonceChallenge)
			if !challenged {
				d.tokens.dropIfRejected(current, response)
			}
			return d.takeNonce(response, server) && challenged
		},
	}, nil
}

// takeNonce keeps a response's nonce for the next proof, and reports whether it had one.
func (d *dpop) takeNonce(response *http.Response, server string) bool {
	nonce := response.Header.Get(nonceHeader)
	if delete(response.Header, nonceHeader); nonce == "" || len(nonce) > maxNonceBytes {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.nonces) >= maxNonces {
		clear(d.nonces)
	}
	d.nonces[server] = nonce
	return true
}

// prove signs a fresh proof for a request. accessToken is empty at the token endpoint.
func (d *dpop) prove(r *http.Request, server, accessToken string) error {
	key, err := d.loadKey()
	if err != nil {
		return err
	}
	d.mu.Lock()
	nonce := d.nonces[server]
	d.mu.Unlock()
	proof := jwt.NewWithClaims(jwt.SigningMethodES256, newProofClaims(r, accessToken, nonce, time.Now()))
	proof.Header["typ"], proof.Header["jwk"] = "dpop+jwt", key.public
	signed, err := proof.SignedString(key.private)
	r.Header.Set(proofHeader, signed)
	return err
}

type proofClaims struct {
	jwt.RegisteredClaims
	Method    string `json:"htm"`
	URL       string `json:"htu"`
	TokenHash string `json:"ath,omitempty"`
	Nonce     string `json:"nonce,omitempty"`
}

func newProofClaims(r *http.Request, accessToken, nonce string, now time.Time) proofClaims {
	claims := proofClaims{
		RegisteredClaims: jwt.RegisteredClaims{ID: rand.Text(), IssuedAt: jwt.NewNumericDate(now)},
		Method:           r.Method, URL: r.URL.Scheme + "://" + cmp.Or(r.Host, r.URL.Host) + r.URL.EscapedPath(), Nonce: nonce,
	}
	if accessToken != "" {
		claims.TokenHash = thumbprint([]byte(accessToken))
	}
	return claims
}

// thumbprint is the hash of a token in ath, and of a certificate in x5t#S256.
func thumbprint(data []byte) string {
	digest := sha256.Sum256(data)
	return base64.RawURLEncoding.EncodeToString(digest[:])
}

// proofTransport adds proofs to token requests, and answers one nonce challenge.
type proofTransport struct {
	*dpop
	next http.RoundTripper
}

func (t proofTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	const server = "token endpoint"
	for retried := false; ; retried = true {
		attempt := r.Clone(r.Context())
		var err error
		if attempt.Body, err = r.GetBody(); err == nil {
			err = t.prove(attempt, server, "")
		}
		if err != nil {
			return nil, err
		}
		response, err := t.next.RoundTrip(attempt)
		if err != nil || !t.takeNonce(response, server) || retried || response.StatusCode < http.StatusBadRequest {
			return response, err
		}
		body, err := io.ReadAll(io.LimitReader(response.Body, maxSecretBytes))
		_ = response.Body.Close() // it has been read
		if err != nil {
			return nil, err
		}
		if response.Body = io.NopCloser(bytes.NewReader(body)); !bytes.Contains(body, []byte(nonceChallenge)) {
			return response, nil
		}
	}
}

type proofKey struct {
	private *ecdsa.PrivateKey
	public  jose.JSONWebKey
}

// loadKey makes the credential's key on first use.
func (d *dpop) loadKey() (*proofKey, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.key != nil {
		return d.key, nil
	}
	path := d.keyFilePath("dpop", ".pem", d.name)
	content, err := keyfile.LoadOrCreate(path, func() ([]byte, error) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return nil, err
		}
		return encodeKey(key)
	})
	if err != nil {
		return nil, err
	}
	private, err := jwt.ParseECPrivateKeyFromPEM(content)
	if err != nil || private.Curve != elliptic.P256() {
		return nil, fmt.Errorf("%s is not a P-256 key; restore it, or delete it to get a new one", path)
	}
	d.key = &proofKey{private, jose.JSONWebKey{Key: &private.PublicKey}}
	return d.key, nil
}
