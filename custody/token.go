package custody

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/egress-pep/egress-pep/internal/base/stall"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	// mintWait leaves part of a permit's life for the send.
	mintWait = 20 * time.Second
	// assumedLifetime is for a token that comes without one.
	assumedLifetime = 5 * time.Minute
	// rejectionPause keeps an agent that can provoke 401s from minting in a loop.
	rejectionPause = 10 * time.Second
)

// token is an access token, with its times on the wall clock, which advances while the machine sleeps.
type token struct {
	value string
	// A new one is fetched from renewAt on, and this one is not sent from staleAt on.
	renewAt, staleAt time.Time
}

func newToken(value string, asked, expires time.Time) (*token, error) {
	asked = asked.Round(0)
	if expires.IsZero() {
		expires = asked.Add(assumedLifetime)
	}
	life := expires.Round(0).Sub(asked)
	switch {
	case value == "" || len(value) > maxSecretBytes || strings.ContainsFunc(value, unicode.IsControl):
		return nil, errors.New("the token endpoint gave no usable token")
	case life <= 0:
		return nil, errors.New("the token endpoint gave a token that has expired; check this machine's clock")
	}
	return &token{value, asked.Add(life - min(life/4, 5*time.Minute)), asked.Add(life - min(life/10, 30*time.Second))}, nil
}

// tokenCache mints only when a request needs a token, and concurrent requests share one mint.
type tokenCache struct {
	*entry
	// kind tells apart the caches of one credential.
	kind string
	mint func(ctx context.Context) (*token, error)

	// mu guards the rest.
	mu      sync.Mutex
	current *token
	// attempt is the last attempt to mint, which may be under way.
	attempt    *mintAttempt
	rejectedAt time.Time
}

type mintAttempt struct {
	done chan struct{}
	// waiters says, for each request that waits, whether its Mission is still active.
	waiters []func() error
	// These are set before done closes, under the cache's mu.
	token   *token
	err     error
	endedAt time.Time
}

func (c *tokenCache) get(ctx context.Context, live func() error) (*token, error) {
	current, attempt := c.currentOrAttempt(time.Now(), live)
	if current != nil {
		return current, nil
	}
	select {
	case <-attempt.done:
		return attempt.token, attempt.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// currentOrAttempt starts a renewal if one is due. It returns the current token
// while that is good, so that a renewal ahead of expiry delays no request.
func (c *tokenCache) currentOrAttempt(now time.Time, live func() error) (*token, *mintAttempt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil && !now.Before(c.current.staleAt) {
		c.current = nil
	}
	last := c.attempt
	busy := last != nil && (last.endedAt.IsZero() || (last.err != nil && !errors.Is(last.err, errNoActiveMission) && now.Sub(last.endedAt) < retryPause))
	if !busy && (c.current == nil || !now.Before(c.current.renewAt)) {
		attempt := &mintAttempt{done: make(chan struct{})}
		c.attempt = attempt
		c.vault.minting.Go(func() { c.runMint(attempt) })
	}
	// A renewal ahead of expiry delays no request, so it records only the one that started it.
	if c.attempt.endedAt.IsZero() && (c.current == nil || c.attempt.waiters == nil) {
		c.attempt.waiters = append(c.attempt.waiters, live)
	}
	return c.current, c.attempt
}

// stillActiveKey is the context key of a func() bool that reports whether any waiter's
// Mission is active. The token client calls it before each connection.
type stillActiveKey struct{}

var errNoActiveMission = errors.New("no Mission that asked for the token is still active")

// runMint uses no request's context, because one that is cancelled must not fail the others.
func (c *tokenCache) runMint(attempt *mintAttempt) {
	defer close(attempt.done)
	ctx, cancel := stall.WithTimeout(context.Background(), mintWait, context.DeadlineExceeded)
	defer cancel()
	minted, err := c.mint(context.WithValue(ctx, stillActiveKey{}, func() bool {
		c.mu.Lock()
		waiters := attempt.waiters
		c.mu.Unlock()
		return slices.ContainsFunc(waiters, func(live func() error) bool { return live() == nil })
	}))
	if err == nil {
		c.known.learn("access token "+c.kind, minted.value)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	attempt.token, attempt.err, attempt.endedAt = minted, err, time.Now()
	if err == nil {
		c.current = minted
	} else if c.current != nil {
		c.warn("cannot renew a token; the old one is used while it lasts", err)
	}
}

// dropIfRejected has the next request mint, if the upstream no longer takes the
// token. This request is not repeated: its permit is spent.
func (c *tokenCache) dropIfRejected(sent *token, response *http.Response) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if response.StatusCode == http.StatusUnauthorized && c.current == sent && time.Since(c.rejectedAt) > rejectionPause {
		c.current, c.rejectedAt = nil, time.Now()
	}
}

// asBearer sends a token like a static secret.
func (c *tokenCache) asBearer(sent *token, use Use) *Injection {
	injection := c.bearer(sent.value, use)
	injection.observe = func(response *http.Response) bool {
		c.dropIfRejected(sent, response)
		return false
	}
	return injection
}

// tokenClient reaches the credential's token endpoint, and nothing else.
func (e *entry) tokenClient(certificate *tls.Certificate) *http.Client {
	config := e.vault.options.TLS().Clone()
	if certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }
	}
	return &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			TLSClientConfig: config, DisableKeepAlives: true, MaxResponseHeaderBytes: maxSecretBytes,
			DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
				endpoint, err := mission.ParseURL(e.TokenURL)
				if err != nil {
					return nil, err
				}
				if stillActive, asked := ctx.Value(stillActiveKey{}).(func() bool); !asked || !stillActive() {
					return nil, errNoActiveMission
				}
				return e.vault.options.Dial(ctx, endpoint.Origin)
			},
		},
	}
}

// unreachable explains a failed token request. It leaves out the error's own text
// unless that is known not to quote the server, which may echo a secret.
func unreachable(err error) error {
	if errors.Is(err, errNoActiveMission) {
		return errNoActiveMission
	}
	if refusal, ok := errors.AsType[*mission.Refusal](err); ok {
		return fmt.Errorf("cannot reach the token endpoint: %s", refusal.Detail)
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("the token endpoint's certificate cannot be verified; add its CA to upstream.ca_files")
	}
	if failure, ok := errors.AsType[*url.Error](err); ok && failure.Timeout() {
		return fmt.Errorf("the token endpoint did not answer in %s", mintWait)
	}
	return errors.New("the token endpoint broke off, or gave no valid answer; check its URL and any client certificate")
}
