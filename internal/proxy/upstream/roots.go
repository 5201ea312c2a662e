package upstream

import (
	"crypto/tls"
	"crypto/x509"
)

// Trusting returns a client's TLS config with roots, in PEM, beside the system's.
func Trusting(roots []byte) *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if len(roots) > 0 {
		var err error
		if config.RootCAs, err = x509.SystemCertPool(); err != nil {
			config.RootCAs = x509.NewCertPool()
		}
		config.RootCAs.AppendCertsFromPEM(roots)
	}
	return config
}
