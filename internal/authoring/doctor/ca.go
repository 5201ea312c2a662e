package doctor

import (
	"crypto/x509"
	"fmt"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/custody"
	"github.com/egress-pep/egress-pep/internal/proxy/config"
	"github.com/egress-pep/egress-pep/mission"
)

const (
	checkCA       = "ca"
	expiryWarning = 30 * 24 * time.Hour
	// probeHost is only written into a certificate.
	probeHost mission.Host = "doctor.example.com"
)

// CA loads the interception CA, and verifies one of its certificates as a client would.
func CA(loaded *config.Config, stateDir string) Finding {
	if loaded.WouldCreateCA(stateDir) {
		return Passed(checkCA, "one will be created on first use")
	}
	ca, err := loaded.OpenCA(stateDir, nil)
	if err != nil {
		return Failure(checkCA, err, "make the CA's files readable by this user")
	}
	expires, err := verifyLeaf(ca)
	if err != nil {
		return Finding{checkCA, Failed, fmt.Sprintf("clients would not accept its certificates: %v", err),
			"supply a CA that may sign server certificates, or remove ca from the config for an automatic one"}
	}
	day := expires.UTC().Format(time.DateOnly)
	if time.Until(expires) < expiryWarning {
		return Finding{checkCA, Warning, "it expires on " + day, "renew it, and have sandboxes trust both until then"}
	}
	return Passed(checkCA, "it signs certificates that verify, until %s", day)
}

// verifyLeaf returns when the first certificate of the CA's chain expires.
func verifyLeaf(ca *custody.CA) (expires time.Time, err error) {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM(ca.PEM())
	leaf, err := ca.Leaf(probeHost)
	if err != nil {
		return expires, err
	}
	for _, der := range leaf.Certificate[1:] {
		issuer, err := x509.ParseCertificate(der)
		if err != nil {
			return expires, err
		}
		if options.Intermediates.AddCert(issuer); expires.IsZero() || issuer.NotAfter.Before(expires) {
			expires = issuer.NotAfter
		}
		// A CA that is limited to some domains is tried on one of them.
		if len(issuer.PermittedDNSDomains) > 0 && leaf.Leaf.DNSNames[0] == string(probeHost) {
			if leaf, err = ca.Leaf(mission.Host("doctor." + strings.TrimPrefix(issuer.PermittedDNSDomains[0], "."))); err != nil {
				return expires, err
			}
		}
	}
	options.DNSName = leaf.Leaf.DNSNames[0]
	_, err = leaf.Leaf.Verify(options)
	return expires, err
}
