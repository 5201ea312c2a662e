package upstream

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/dnsguard"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	maxAnswerBytes = 64 << 10
	maxPDPConns    = 64
	maxBackoff     = 5 * time.Minute
	defaultBackoff = time.Second
)

// PDP carries questions to the operator's external policy decision point.
type PDP struct {
	config.DecisionPoint
	client *Client
	vault  *custody.Vault
	dialer *dnsguard.Dialer

	// mu guards the rest.
	mu sync.Mutex
	// transport presents certificate, and is replaced when that is renewed.
	transport   *http.Transport
	certificate *tls.Certificate
	// backoffUntil is when a PDP that said 429 may be asked again.
	backoffUntil time.Time
}

// NewPDP takes a config that has a decision_point.
func NewPDP(c *config.Config, client *Client, vault *custody.Vault) *PDP {
	// It is usually on a private address, which need not be opened to agents for that.
	upstream := c.Upstream
	upstream.AllowPrivate = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}
	dialer := dnsguard.NewDialer(upstream)
	dialer.Logger = client.Logger
	return &PDP{DecisionPoint: *c.DecisionPoint, client: client, vault: vault, dialer: dialer}
}

// Ask returns the body of the answer. Its error is for the operator, and quotes
// nothing that the decision point said.
func (p *PDP) Ask(ctx context.Context, evaluationID string, question []byte) (answer []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	response, again, err := p.send(ctx, evaluationID, question)
	if again {
		_ = response.Body.Close()
		response, _, err = p.send(ctx, evaluationID, question)
	}
	if err == nil {
		defer response.Body.Close()
		answer, err = p.read(response)
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("it did not answer within %s, which is decision_point.timeout", p.Timeout)
	}
	return answer, err
}

// send reports again if the decision point wants its nonce in the proof.
func (p *PDP) send(ctx context.Context, evaluationID string, question []byte) (_ *http.Response, again bool, err error) {
	out, err := http.NewRequestWithContext(ctx, http.MethodPost, p.URL.String(), bytes.NewReader(question))
	if err != nil {
		return nil, false, err
	}
	out.Header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"egress-pep"}, "X-Request-Id": {evaluationID}}
	// This has net/http ask again when a kept connection turns out to be closed. It is not sent.
	out.Header["Idempotency-Key"] = nil
	credential := &custody.Injection{}
	if p.Credential != "" {
		if credential, err = p.vault.Prepare(ctx, p.Credential, custody.Use{To: p.URL.Origin, Live: ctx.Err}); err != nil {
			return nil, false, err
		}
	}
	transport, err := p.transportFor(credential.Certificate())
	if err == nil {
		err = credential.Apply(out, sha256.Sum256(question))
	}
	if err != nil {
		return nil, false, err
	}
	response, err := transport.RoundTrip(out)
	if err != nil {
		return nil, false, explainFault(p.URL.Origin, err)
	}
	return response, credential.Observe(response), nil
}

func (p *PDP) transportFor(certificate *tls.Certificate) (*http.Transport, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if wait := time.Until(p.backoffUntil); wait > 0 {
		return nil, fmt.Errorf("it asked to be left alone for another %s", wait.Round(time.Second))
	}
	if p.transport == nil || p.certificate != certificate {
		p.certificate = certificate
		p.transport = newTransport(p.client.TLS(), certificate, func(ctx context.Context) (net.Conn, error) {
			return p.dialer.Dial(ctx, p.URL.Host, p.URL.Port, true)
		})
		p.transport.MaxConnsPerHost = maxPDPConns
	}
	return p.transport, nil
}

func (p *PDP) read(response *http.Response) ([]byte, error) {
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	switch status := response.StatusCode; {
	case status == http.StatusTooManyRequests:
		p.backOff(response.Header.Get("Retry-After"))
		return nil, errors.New("it is overloaded, and answered 429")
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return nil, fmt.Errorf("it answered %d; check decision_point.credential", status)
	case status != http.StatusOK:
		return nil, fmt.Errorf("it answered %d; check decision_point.url", status)
	case err != nil:
		return nil, errors.New("its answer broke off")
	case len(answer) > maxAnswerBytes:
		return nil, errors.New("its answer is larger than 64 KiB")
	}
	return answer, nil
}

func (p *PDP) backOff(retryAfter string) {
	wait := defaultBackoff
	if seconds, err := strconv.ParseUint(retryAfter, 10, 32); err == nil {
		wait = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(retryAfter); err == nil {
		wait = time.Until(date)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.backoffUntil = time.Now().Add(min(wait, maxBackoff))
}

// AskOnce is Ask for a process that has no gateway.
func AskOnce(ctx context.Context, c *config.Config, stateDir string, question []byte) ([]byte, error) {
	client := &Client{Dialer: dnsguard.NewDialer(c.Upstream), TLS: func() *tls.Config { return Trusting(c.UpstreamRoots) }, Logger: zap.NewNop()}
	vault := custody.NewVault(custody.VaultOptions{
		Credentials: c.Credentials, KeysDir: c.KeysDir(stateDir), TLS: client.TLS,
		Dial: func(ctx context.Context, to mission.Origin) (net.Conn, error) {
			return client.Dialer.Dial(ctx, to.Host, to.Port, true)
		},
	})
	defer vault.Close()
	return NewPDP(c, client, vault).Ask(ctx, "doctor", question)
}
