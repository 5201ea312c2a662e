package custody

import (
	"bytes"
	"context"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

// gitHubApp sends the installation tokens of a GitHub App.
type gitHubApp struct {
	*entry
	// tokens maps a repository, or "" for the config's own list, to its *tokenCache.
	tokens sync.Map
}

func newGitHubApp(e *entry) *gitHubApp {
	e.secret.multiline = true
	return &gitHubApp{entry: e}
}

// tokensFor never widens the config's own list of repositories.
func (a *gitHubApp) tokensFor(repository string) (*tokenCache, error) {
	repositories := a.Repositories
	if repository != "" {
		// GitHub takes the name without the owner, since an installation has only one.
		repository = path.Base(repository)
		if repositories != nil && !slices.ContainsFunc(repositories, func(r string) bool { return strings.EqualFold(r, repository) }) {
			return nil, fmt.Errorf("the repository %s is not among the credential's repositories; add it there", repository)
		}
		repositories = []string{repository}
	}
	tokens, _ := a.tokens.LoadOrStore(repository, &tokenCache{entry: a.entry, kind: repository, mint: func(ctx context.Context) (*token, error) {
		return a.mint(ctx, repositories)
	}})
	return tokens.(*tokenCache), nil
}

// gitPath is git's smart HTTP and LFS, which take Basic where the API takes Bearer.
var gitPath = lazy.Regexp(`^/[^/]+/[^/]+/(info/refs|git-upload-pack|git-receive-pack|info/lfs/.*)$`)

func (a *gitHubApp) prepare(ctx context.Context, use Use) (*Injection, error) {
	tokens, err := a.tokensFor(use.Repository)
	if err != nil {
		return nil, err
	}
	current, err := tokens.get(ctx, use.Live)
	if err != nil {
		return nil, err
	}
	injection := tokens.asBearer(current, use)
	asBearer := injection.apply
	injection.apply = func(r *http.Request, body [sha256.Size]byte) error {
		if gitPath().MatchString(r.URL.Path) {
			return a.inHeader("Basic", a.basic("x-access-token", current.value)).apply(r, body)
		}
		return asBearer(r, body)
	}
	return injection, nil
}

func (a *gitHubApp) mint(ctx context.Context, repositories []string) (*token, error) {
	request, err := a.tokenRequest(ctx, repositories)
	if err != nil {
		return nil, err
	}
	asked := time.Now()
	response, err := a.tokenClient(nil).Do(request)
	if err != nil {
		return nil, unreachable(err)
	}
	defer response.Body.Close()
	var answer struct {
		Token     string    `json:"token"`
		ExpiresAt time.Time `json:"expires_at"`
	}
	// The answer lists every repository of the token, in full.
	const maxAnswerBytes = 16 << 20
	if response.StatusCode != http.StatusCreated || json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&answer) != nil {
		return nil, fmt.Errorf("GitHub answered %d without a token; check app_id, installation_id, the key, repositories and permissions", response.StatusCode)
	}
	return newToken(answer.Token, asked, answer.ExpiresAt)
}

func parseAppKey(keyPEM string) (*rsa.PrivateKey, error) {
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(keyPEM))
	if err != nil {
		return nil, errors.New("the secret is not an RSA key in PEM; use the private key that GitHub made for the app")
	}
	return key, nil
}

func (a *gitHubApp) tokenRequest(ctx context.Context, repositories []string) (*http.Request, error) {
	keyPEM, err := a.secret.read(ctx)
	if err != nil {
		return nil, err
	}
	key, err := parseAppKey(keyPEM)
	if err != nil {
		return nil, err
	}
	// GitHub allows ten minutes, and advises a minute's allowance for clocks.
	now := time.Now()
	assertion, err := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.RegisteredClaims{
		Issuer: a.ClientID, IssuedAt: jwt.NewNumericDate(now.Add(-time.Minute)), ExpiresAt: jwt.NewNumericDate(now.Add(5 * time.Minute)),
	}).SignedString(key)
	if err != nil {
		return nil, err
	}
	a.known.learn("app assertion", assertion)
	body, err := json.Marshal(struct {
		Repositories []string          `json:"repositories,omitempty"`
		Permissions  map[string]string `json:"permissions,omitempty"`
	}{repositories, a.Permissions})
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, a.TokenURL, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{
		"Authorization": {"Bearer " + assertion}, "Accept": {"application/vnd.github+json"},
		"Content-Type": {"application/json"}, "User-Agent": {"egress-pep"},
	}
	return request, nil
}
