package admin

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/net/netutil"

	"github.com/egress-pep/egress-pep/internal/base/accept"
	"github.com/egress-pep/egress-pep/internal/base/regularfile"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
)

const (
	// maxConnections keeps unauthenticated clients from using up the descriptors that agents need.
	maxConnections = 1024
	maxPEMBytes    = 1 << 20
)

// Guard readies a listener for the API. certificate may be nil on loopback only.
func Guard(listener net.Listener, certificate *Certificate) (net.Listener, error) {
	limited := netutil.LimitListener(listener, maxConnections)
	if certificate != nil {
		return tls.NewListener(limited, &tls.Config{
			MinVersion: tls.VersionTLS12, NextProtos: []string{"h2", "http/1.1"},
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate.current(), nil },
		}), nil
	}
	if !accept.AddrPort(listener.Addr()).Addr().IsLoopback() {
		return nil, fmt.Errorf("listen.admin: %s is beyond loopback; set admin.cert_file and admin.key_file", listener.Addr())
	}
	return limited, nil
}

// Certificate is the admin listener's. It follows its files, and keeps the last good
// pair while they are broken or half renewed.
type Certificate struct {
	files  func() config.Admin
	logger *zap.Logger

	mu              sync.Mutex
	pair            *tls.Certificate
	certPEM, keyPEM []byte
	// lastWarning is the last one logged.
	lastWarning string
}

// OpenCertificate loads the pair that files names now.
func OpenCertificate(files func() config.Admin, logger *zap.Logger) (*Certificate, error) {
	c := &Certificate{files: files, logger: logger}
	return c, c.refresh()
}

// current reads the files each time, which costs less than the handshake that asks.
func (c *Certificate) current() *tls.Certificate {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refresh(); err == nil {
		c.lastWarning = ""
	} else if err.Error() != c.lastWarning {
		c.lastWarning = err.Error()
		c.logger.Warn("the admin listener keeps its old certificate", zap.Error(err))
	}
	return c.pair
}

// Covers reports whether the certificate that is being served has a name.
func (c *Certificate) Covers(name string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pair.Leaf != nil && c.pair.Leaf.VerifyHostname(name) == nil
}

func (c *Certificate) refresh() error {
	files := c.files()
	certPEM, err := regularfile.Read(files.CertFile, maxPEMBytes)
	if err != nil {
		return fmt.Errorf("admin.cert_file: %w; name a certificate chain in PEM", err)
	}
	keyPEM, err := regularfile.Read(files.KeyFile, maxPEMBytes)
	if err != nil {
		return fmt.Errorf("admin.key_file: %w; name a private key in PEM", err)
	}
	if c.pair != nil && bytes.Equal(certPEM, c.certPEM) && bytes.Equal(keyPEM, c.keyPEM) {
		return nil
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return fmt.Errorf("admin.cert_file and admin.key_file: %w; name a certificate and its key, in PEM", err)
	}
	c.pair, c.certPEM, c.keyPEM = &pair, certPEM, keyPEM
	return nil
}
