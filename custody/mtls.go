package custody

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"sync"
	"time"
)

// mutualTLS presents a client certificate and, if it has a token endpoint, a token
// that is bound to it (RFC 8705).
type mutualTLS struct {
	*entry
	client *oauthClient

	mu      sync.Mutex
	current *identity
}

// identity is one certificate, with the tokens that were issued to it.
type identity struct {
	certPEM, keyPEM string
	certificate     tls.Certificate
	// bearer is nil when the certificate is the whole credential.
	bearer provider
}

func (m *mutualTLS) prepare(ctx context.Context, use Use) (injection *Injection, err error) {
	id, err := m.load()
	if err != nil {
		return nil, err
	}
	if id.bearer == nil {
		injection = &Injection{}
	} else if injection, err = id.bearer.prepare(ctx, use); err != nil {
		return nil, err
	}
	injection.certificate = &id.certificate
	return injection, nil
}

// load reads the files each time, so that a renewed certificate needs no restart.
func (m *mutualTLS) load() (*identity, error) {
	certPEM, certErr := readSecretFile(m.CertFile)
	keyPEM, keyErr := readSecretFile(m.KeyFile)
	if err := cmp.Or(certErr, keyErr); err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.current == nil || m.current.certPEM != certPEM || m.current.keyPEM != keyPEM {
		certificate, err := tls.X509KeyPair([]byte(certPEM), []byte(keyPEM))
		if err != nil {
			return nil, fmt.Errorf("%s and %s are not a certificate and its key; check both", m.CertFile, m.KeyFile)
		}
		m.current = &identity{certPEM: certPEM, keyPEM: keyPEM, certificate: certificate}
		if m.TokenURL != "" {
			m.current.bearer = newOAuthBearer(m.client, &m.current.certificate)
		} else if m.Source.IsSet() {
			m.current.bearer = newStatic(m.entry)
		}
	}
	if expired := m.current.certificate.Leaf.NotAfter; time.Now().After(expired) {
		return nil, fmt.Errorf("the certificate in %s expired at %s; renew it", m.CertFile, expired.Format(time.RFC3339))
	}
	return m.current, nil
}
