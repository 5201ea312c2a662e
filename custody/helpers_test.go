package custody

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/egress-pep/egress-pep/mission"
)

const (
	testSecret = "custody-secret-0123456789"
	apiURL     = "https://api.test/v1"
	// tokenURL has a name that httptest's certificate covers. Every dial goes to the test's own server.
	tokenURL = "https://example.com/token"
)

func secretFile(t *testing.T, content string) Source {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return Source{File: path}
}

func audience(t *testing.T, host string, port uint16) []Audience {
	t.Helper()
	pattern, err := mission.ParseHostPattern(host)
	must(t, err)
	return []Audience{{pattern, port}}
}

func useAt(t *testing.T, url string) Use {
	t.Helper()
	parsed, err := mission.ParseURL(url)
	must(t, err)
	return Use{To: parsed.Origin, Live: func() error { return nil }}
}

// reasonOf is empty for no error.
func reasonOf(err error) mission.Reason {
	if refusal, ok := errors.AsType[*mission.Refusal](err); ok {
		return refusal.Reason
	} else if err != nil {
		return "not a refusal"
	}
	return ""
}

// fixture is a vault with the one credential "c", and the only server that it can reach.
type fixture struct {
	*Vault
	logs *observer.ObservedLogs

	mu       sync.Mutex
	dials    int
	requests []*http.Request
}

// newFixture fills in the credential's hosts and secret if they are unset.
func newFixture(t *testing.T, c Credential, endpoint http.HandlerFunc) *fixture {
	t.Helper()
	if c.Hosts == nil {
		c.Hosts = audience(t, "api.test", 0)
	}
	if !c.Source.IsSet() {
		c.Source = secretFile(t, testSecret)
	}
	core, logs := observer.New(zap.DebugLevel)
	f := &fixture{logs: logs}
	options := VaultOptions{Credentials: map[string]Credential{"c": c}, KeysDir: t.TempDir(), Logger: zap.New(core)}
	if endpoint != nil {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			f.mu.Lock()
			f.requests = append(f.requests, r.Clone(t.Context()))
			f.mu.Unlock()
			endpoint(w, r)
		}))
		t.Cleanup(server.Close)
		roots := x509.NewCertPool()
		roots.AddCert(server.Certificate())
		options.TLS = func() *tls.Config { return &tls.Config{RootCAs: roots} }
		options.Dial = func(ctx context.Context, _ mission.Origin) (net.Conn, error) {
			f.mu.Lock()
			f.dials++
			f.mu.Unlock()
			return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
		}
	}
	f.Vault = NewVault(options)
	t.Cleanup(f.Close)
	return f
}

// seen returns how often the vault has dialled, and what the server has received.
func (f *fixture) seen() (dials int, requests []*http.Request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.dials, f.requests
}

// send prepares the credential, and returns a request as it would be sent.
func (f *fixture) send(t *testing.T, use Use) (*http.Request, *Injection) {
	t.Helper()
	injection, err := f.Prepare(t.Context(), "c", use)
	must(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, apiURL, nil)
	must(t, err)
	request.Header.Set("Authorization", "the agent's own")
	must(t, injection.Apply(request, sha256.Sum256(nil)))
	return request, injection
}
