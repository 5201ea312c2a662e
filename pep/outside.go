package pep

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

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/dnsguard"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
)

const (
	// decisionHeader tells an upstream which outside permit a request has.
	decisionHeader = "Mission-Decision"

	maxAnswerBytes     = 64 << 10
	maxOutsideConns    = 64
	maxOutsideRestFor  = 5 * time.Minute
	defaultOutsideRest = time.Second
)

// outsidePoint carries questions to the operator's own decision point.
type outsidePoint struct {
	config.DecisionPoint
	settings *settings
	dialer   *dnsguard.Dialer

	// mu guards the rest.
	mu sync.Mutex
	// transport presents certificate, and is replaced when that is renewed.
	transport   *http.Transport
	certificate *tls.Certificate
	// restUntil is when a decision point that said 429 may be asked again.
	restUntil time.Time
}

func newOutsidePoint(s *settings) *outsidePoint {
	// It is usually on a private address, which need not be opened to agents for that.
	upstream := s.config.Upstream
	upstream.AllowPrivate = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}
	dialer := dnsguard.NewDialer(upstream)
	dialer.Logger = s.dialer.Logger
	return &outsidePoint{DecisionPoint: *s.config.DecisionPoint, settings: s, dialer: dialer}
}

// ask returns the body of the answer. Its error is for the operator, and quotes
// nothing that the decision point said.
func (o *outsidePoint) ask(ctx context.Context, evaluationID string, question []byte) (answer []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, o.Timeout)
	defer cancel()
	response, again, err := o.send(ctx, evaluationID, question)
	if again {
		_ = response.Body.Close()
		response, _, err = o.send(ctx, evaluationID, question)
	}
	if err == nil {
		defer response.Body.Close()
		answer, err = o.read(response)
	}
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, fmt.Errorf("it did not answer within %s, which is decision_point.timeout", o.Timeout)
	}
	return answer, err
}

// send reports again if the decision point wants its nonce in the proof.
func (o *outsidePoint) send(ctx context.Context, evaluationID string, question []byte) (_ *http.Response, again bool, err error) {
	out, err := http.NewRequestWithContext(ctx, http.MethodPost, o.URL.String(), bytes.NewReader(question))
	if err != nil {
		return nil, false, err
	}
	out.Header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"egress-pep"}, "X-Request-Id": {evaluationID}}
	// This has net/http ask again when a kept connection turns out to be closed. It is not sent.
	out.Header["Idempotency-Key"] = nil
	credential := &custody.Injection{}
	if o.Credential != "" {
		if credential, err = o.settings.vault.Prepare(ctx, o.Credential, custody.Use{To: o.URL.Origin, Live: ctx.Err}); err != nil {
			return nil, false, err
		}
	}
	transport, err := o.transportFor(credential.Certificate())
	if err == nil {
		err = credential.Apply(out, sha256.Sum256(question))
	}
	if err != nil {
		return nil, false, err
	}
	response, err := transport.RoundTrip(out)
	if err != nil {
		return nil, false, explainFault(o.URL.Origin, err)
	}
	return response, credential.Observe(response), nil
}

func (o *outsidePoint) transportFor(certificate *tls.Certificate) (*http.Transport, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if rest := time.Until(o.restUntil); rest > 0 {
		return nil, fmt.Errorf("it asked to be left alone for another %s", rest.Round(time.Second))
	}
	if o.transport == nil || o.certificate != certificate {
		o.certificate = certificate
		o.transport = o.settings.newTransport(certificate, func(ctx context.Context) (net.Conn, error) {
			return o.dialer.Dial(ctx, o.URL.Host, o.URL.Port, true)
		})
		o.transport.MaxConnsPerHost = maxOutsideConns
	}
	return o.transport, nil
}

func (o *outsidePoint) read(response *http.Response) ([]byte, error) {
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	switch status := response.StatusCode; {
	case status == http.StatusTooManyRequests:
		o.rest(response.Header.Get("Retry-After"))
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

func (o *outsidePoint) rest(retryAfter string) {
	rest := defaultOutsideRest
	if seconds, err := strconv.ParseUint(retryAfter, 10, 32); err == nil {
		rest = time.Duration(seconds) * time.Second
	} else if date, err := http.ParseTime(retryAfter); err == nil {
		rest = time.Until(date)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.restUntil = time.Now().Add(min(rest, maxOutsideRestFor))
}
