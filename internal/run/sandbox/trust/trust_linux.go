// Package trust makes the certificate stores of the clients that read neither a CA
// variable nor the system's bundle: Java, Chromium and Mono. It only reads the host's.
package trust

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"github.com/egress-pep/egress-pep/internal/run/sandbox/mounts"
)

// Stores is what the sandbox shows in place of the host's stores.
type Stores struct {
	Files []mounts.File
	NSS   mounts.Directory
}

// Request describes the CA, and where the command will look for its programs.
type Request struct {
	// CACert is the gateway's certificate, and Bundle has the system's roots too. Both are PEM.
	CACert, Bundle []byte
	Env            map[string]string
	Command        []string
}

// NewStores returns no stores if there is no CA.
func NewStores(req Request) (Stores, error) {
	block, _ := pem.Decode(req.CACert)
	if block == nil {
		return Stores{}, nil
	}
	ca, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return Stores{}, fmt.Errorf("read the gateway's CA: %w", err)
	}
	java, javaErr := javaStores(req)
	mono, monoErr := monoStore(ca, req.Env)
	policies, policyErr := chromiumPolicies(ca)
	nss, nssErr := nssDatabase(ca, req.Env)
	if err := errors.Join(javaErr, monoErr, policyErr, nssErr); err != nil {
		return Stores{}, fmt.Errorf("make the sandbox's trust stores: %w", err)
	}
	return Stores{Files: append(append(java, mono...), policies...), NSS: nss}, nil
}
