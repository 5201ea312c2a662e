package custody

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
)

// oauthClient makes token requests, for the types oauth2, dpop and mtls.
type oauthClient struct {
	*entry
	// refresh is nil under the client credentials grant.
	refresh *refreshTokens
}

func newOAuthClient(e *entry) *oauthClient {
	client := &oauthClient{entry: e}
	if e.RefreshToken.IsSet() {
		client.refresh = newRefreshTokens(e)
	}
	return client
}

// mint gets a token, and refuses one that is not of wantType: a Bearer token in answer
// to a DPoP request is not bound to the key.
func (c *oauthClient) mint(ctx context.Context, client *http.Client, wantType string) (*token, error) {
	config := clientcredentials.Config{
		ClientID: c.ClientID, TokenURL: c.TokenURL, Scopes: c.Scopes, EndpointParams: url.Values{},
		// Without an AuthStyle the library tries both, and so would send a refresh token twice.
		AuthStyle: oauth2.AuthStyleInParams,
	}
	for name, value := range c.TokenParams {
		config.EndpointParams.Set(name, value)
	}
	var err error
	if c.Source.IsSet() {
		if config.ClientSecret, err = c.secret.read(ctx); err != nil {
			return nil, err
		}
		if !c.SecretInBody {
			config.AuthStyle = oauth2.AuthStyleInHeader
		}
	}
	var answer *oauth2.Token
	var asked time.Time
	request := func() (err error) {
		asked = time.Now()
		if answer, err = config.Token(context.WithValue(ctx, oauth2.HTTPClient, client)); err != nil {
			return explainTokenError(err)
		}
		return nil
	}
	if c.refresh == nil {
		err = request()
	} else {
		err = c.refresh.exchange(ctx, func(current string) (string, error) {
			config.EndpointParams.Set("grant_type", "refresh_token")
			config.EndpointParams.Set("refresh_token", current)
			if err := request(); err != nil {
				return "", err
			}
			return answer.RefreshToken, nil
		})
	}
	if err != nil {
		return nil, err
	}
	alias := wantType == "Bearer" && strings.EqualFold(answer.Type(), c.TokenType)
	if !alias && !strings.EqualFold(answer.Type(), wantType) {
		return nil, fmt.Errorf("the token endpoint did not give a %s token; check the credential's type and token_type, and the client's registration", wantType)
	}
	return newToken(answer.AccessToken, asked, answer.Expiry)
}

// registeredErrors are safe to log. Any other text from the server might echo a secret.
var registeredErrors = []string{
	"invalid_request", "invalid_client", "invalid_grant", "unauthorized_client", "unsupported_grant_type",
	"invalid_scope", "invalid_target", "invalid_dpop_proof", "use_dpop_nonce", "access_denied", "temporarily_unavailable",
}

func explainTokenError(err error) error {
	refusal, answered := errors.AsType[*oauth2.RetrieveError](err)
	if !answered {
		return unreachable(err)
	}
	code := ""
	if slices.Contains(registeredErrors, refusal.ErrorCode) {
		code = " " + refusal.ErrorCode
	}
	return fmt.Errorf("the token endpoint answered %d%s; check the client's id, secret, scopes and refresh token", refusal.Response.StatusCode, code)
}

// oauthBearer sends an OAuth access token as Bearer.
type oauthBearer struct{ tokens *tokenCache }

// newOAuthBearer asks for its tokens with the certificate, if there is one.
func newOAuthBearer(client *oauthClient, certificate *tls.Certificate) oauthBearer {
	return oauthBearer{&tokenCache{entry: client.entry, mint: func(ctx context.Context) (*token, error) {
		return client.mint(ctx, client.tokenClient(certificate), "Bearer")
	}}}
}

func (o oauthBearer) prepare(ctx context.Context, use Use) (*Injection, error) {
	current, err := o.tokens.get(ctx, use.Live)
	if err != nil {
		return nil, err
	}
	return o.tokens.asBearer(current, use), nil
}
