package admin

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/record/evidence"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	connectWait = 10 * time.Second
	// answerWait is above the longest lease, which a revocation may wait out.
	answerWait = 2 * time.Minute
	// maxAnswerBytes is above the view of the largest request that can be held.
	maxAnswerBytes  = 2 << 30
	maxProblemBytes = 1 << 20

	retryPause = 500 * time.Millisecond
	retryFor   = time.Minute
)

// ClientOptions configures a Client.
type ClientOptions struct {
	// URL is https, or http on loopback.
	URL   string
	Token string
	// Roots, in PEM, replace the system's unless they are nil.
	Roots []byte
	// OnRetry is called when a server that had answered stops answering. It may be nil.
	OnRetry func(error)
}

// Client calls an admin API. It follows no redirect and no proxy variable, so its token
// goes to the server that was named and to no other. Its errors are a *mission.Refusal
// where the Authority's would be. It is not safe for concurrent use.
type Client struct {
	options ClientOptions
	base    *url.URL
	http    *http.Client
	// reached is set once the server has answered.
	reached bool
}

// NewClient checks the options, and makes no request.
func NewClient(options ClientOptions) (*Client, error) {
	base, err := parseServer(options.URL)
	if err != nil {
		return nil, err
	}
	if len(options.Token) > maxValueBytes || strings.ContainsFunc(options.Token, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return nil, errors.New("the admin token has a space, a line break or too much text in it; give only what `egress-pep admin token create` printed")
	}
	security := &tls.Config{MinVersion: tls.VersionTLS12}
	if options.Roots != nil {
		if security.RootCAs = x509.NewCertPool(); !security.RootCAs.AppendCertsFromPEM(options.Roots) {
			return nil, errors.New("--server-ca holds no certificate; name a PEM file")
		}
	}
	return &Client{options: options, base: base, http: newHTTPClient(security)}, nil
}

// parseServer does not repeat the text, which may hold a password.
func parseServer(text string) (*url.URL, error) {
	base, err := url.Parse(strings.TrimRight(text, "/"))
	if err != nil || (base.Scheme != "https" && base.Scheme != "http") || base.Hostname() == "" || base.User != nil || strings.ContainsAny(text, "?#") {
		return nil, errors.New("the server's URL is not valid; write it as https://gateway.example.com:3129, with no password or query")
	}
	if base.Scheme == "https" {
		return base, nil
	}
	// A resolver could send the name elsewhere.
	if strings.EqualFold(base.Hostname(), "localhost") {
		base.Host = "127.0.0.1" + base.Host[len("localhost"):]
	}
	if address, _ := netip.ParseAddr(base.Hostname()); !address.IsLoopback() {
		return nil, errors.New("http:// would send the admin token in the clear; use https://, or a loopback address such as 127.0.0.1")
	}
	return base, nil
}

func newHTTPClient(security *tls.Config) *http.Client {
	return &http.Client{
		Transport:     &http.Transport{TLSClientConfig: security, TLSHandshakeTimeout: connectWait, DialContext: (&net.Dialer{Timeout: connectWait}).DialContext},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// apiRequest is a request to the API. Its path is escaped.
type apiRequest struct {
	method, path string
	query        url.Values
	header       http.Header
	body         []byte
	// wait replaces answerWait.
	wait time.Duration
}

// unreachableError is a failure to get an answer at all.
type unreachableError struct{ error }

func (o unreachableError) Unwrap() error { return o.error }

// send returns only a success, whose body the caller closes.
func (c *Client) send(ctx context.Context, q apiRequest) (*http.Response, error) {
	target := c.base.String() + q.path
	if len(q.query) > 0 {
		target += "?" + q.query.Encode()
	}
	request, err := http.NewRequestWithContext(ctx, q.method, target, bytes.NewReader(q.body))
	if err != nil {
		return nil, err
	}
	if maps.Copy(request.Header, q.header); c.options.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.options.Token)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unanswered(q, err)
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, c.failure(response)
	}
	c.reached = true
	return response, nil
}

func (c *Client) unanswered(q apiRequest, err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%s is not trusted: %w; use a name that its certificate has, and give a private CA with --server-ca", c.base, err)
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return fmt.Errorf("%s does not speak TLS; set admin.cert_file there, or use http:// on loopback", c.base)
	}
	remedy := "is `egress-pep serve` running there, with that listen.admin?"
	if failed, ok := errors.AsType[*net.OpError](err); q.method != http.MethodGet && (!ok || failed.Op != "dial") {
		remedy = "it may have acted all the same, so look before you go on"
	}
	return unreachableError{fmt.Errorf("no answer from %s: %w; %s", c.base, err, remedy)}
}

func (c *Client) failure(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxProblemBytes)) // a partial body fails to parse
	var problem Problem
	remedy := "check that --server names a gateway's admin listener"
	switch status := response.StatusCode; {
	case response.Header.Get("Proxy-Status") != "":
		remedy = "that is a proxy's port, so name the admin listener's"
	case status < http.StatusBadRequest:
		remedy = "no redirect is followed, so name the admin listener itself"
	case response.Header.Get("Content-Type") == problemMediaType && json.Unmarshal(body, &problem) == nil && problem.Detail != "":
		return problem.asError()
	case bytes.Contains(body, []byte("HTTP request to an HTTPS server")):
		remedy = "it speaks TLS, so use https://"
	case status >= http.StatusInternalServerError:
		return unreachableError{fmt.Errorf("%s is not ready (status %d); its log says why", c.base, status)}
	}
	return fmt.Errorf("%s answered with status %d; %s", c.base, response.StatusCode, remedy)
}

func (p *Problem) asError() error {
	if p.Decision == evidence.Deny {
		return &mission.Refusal{Reason: mission.Reason(p.Reason), Detail: p.Detail}
	}
	return p
}

// retry repeats a read while a server that had answered is away, as in a restart.
func (c *Client) retry(ctx context.Context, read func() (progressed bool, err error)) error {
	for since := (time.Time{}); ; {
		progressed, err := read()
		_, away := errors.AsType[unreachableError](err)
		if problem, ok := errors.AsType[*Problem](err); ok {
			away = problem.Status == http.StatusServiceUnavailable
		}
		if !away || !c.reached || ctx.Err() != nil {
			return err
		}
		if progressed || since.IsZero() {
			if since = time.Now(); c.options.OnRetry != nil {
				c.options.OnRetry(err)
			}
		} else if time.Since(since) > retryFor {
			return err
		}
		select {
		case <-time.After(retryPause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// ask returns the answer's body and header.
func ask[T any](ctx context.Context, c *Client, q apiRequest) (value T, header http.Header, err error) {
	ctx, cancel := context.WithTimeout(ctx, max(q.wait, answerWait))
	defer cancel()
	response, err := c.send(ctx, q)
	if err != nil {
		return value, nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes))
	if err != nil {
		return value, nil, c.unanswered(q, err)
	}
	if mediaType := response.Header.Get("Content-Type"); mediaType != jsonMediaType || json.Unmarshal(body, &value) != nil {
		return value, nil, fmt.Errorf("%s answered with %s that is not the admin API's; check --server", c.base, safetext.Quote(mediaType))
	}
	return value, response.Header, nil
}

func get[T any](ctx context.Context, c *Client, path string, query url.Values) (value T, err error) {
	err = c.retry(ctx, func() (bool, error) {
		value, _, err = ask[T](ctx, c, apiRequest{method: http.MethodGet, path: path, query: query})
		return false, err
	})
	return value, err
}

// post sends a JSON body, or none for nil.
func post[T any](ctx context.Context, c *Client, path string, body []byte) (T, error) {
	value, _, err := ask[T](ctx, c, apiRequest{method: http.MethodPost, path: path, body: body, header: http.Header{"Content-Type": {jsonMediaType}}})
	return value, err
}

// Ready asks /readyz, which needs no token.
func (c *Client) Ready(ctx context.Context) error {
	response, err := c.send(ctx, apiRequest{method: http.MethodGet, path: "/readyz"})
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// Probe is Ready for a listener of this machine, at an address that its certificate
// need not have.
func Probe(ctx context.Context, address string, secure bool) error {
	// Nothing secret is sent, and only a status is believed.
	c := &Client{base: &url.URL{Scheme: "http", Host: address}, http: newHTTPClient(&tls.Config{InsecureSkipVerify: true})}
	if secure {
		c.base.Scheme = "https"
	}
	return c.Ready(ctx)
}
