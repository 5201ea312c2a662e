package demo

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/mission"
)

// agent is an ordinary HTTP client that has a proxy, a CA and no real secret.
type agent struct{ client *http.Client }

// reply is an upstream's answer, or the gateway's refusal.
type reply struct {
	status int
	body   string
	reason mission.Reason
}

func (r reply) Error() string { return r.String() }

func (r reply) String() string {
	if r.reason != "" {
		return fmt.Sprintf("%d %s: %s", r.status, r.reason, r.body)
	}
	return fmt.Sprintf("%d %s", r.status, r.body)
}

func newAgent(proxyURL string, caPEM []byte) (*agent, error) {
	proxy, err := url.Parse(proxyURL)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(caPEM)
	return &agent{&http.Client{Timeout: time.Minute, Transport: &http.Transport{
		Proxy: http.ProxyURL(proxy), TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
		OnProxyConnectResponse: func(_ context.Context, _ *url.URL, _ *http.Request, response *http.Response) error {
			if response.StatusCode == http.StatusOK {
				return nil
			}
			refused, err := readReply(response)
			return errors.Join(refused, err)
		},
	}}}, nil
}

func (a *agent) do(ctx context.Context, method, target, body string) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, target, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	if request.Host == erpHost || request.Host == chatHost {
		request.Header.Set("Authorization", "Bearer placeholder")
	}
	if body != "" {
		request.Header.Set("Content-Type", map[string]string{http.MethodPost: "application/x-www-form-urlencoded", http.MethodPut: "text/plain"}[method])
	}
	response, err := a.client.Do(request)
	if refused, ok := errors.AsType[reply](err); ok {
		return refused, nil
	}
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	return readReply(response)
}

func readReply(response *http.Response) (reply, error) {
	body, err := io.ReadAll(response.Body)
	if err != nil || response.Header.Get("Proxy-Status") == "" {
		return reply{status: response.StatusCode, body: string(body)}, err
	}
	var problem struct {
		Reason mission.Reason
		Detail string
	}
	err = json.Unmarshal(body, &problem)
	cause, _, _ := strings.Cut(strings.TrimPrefix(problem.Detail, "egress-pep: "), ". ")
	return reply{response.StatusCode, cause, problem.Reason}, err
}
