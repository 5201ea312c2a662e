package custody

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
)

const automaticCAYears = 10

// signer is a CA's key and its chain, from the signing certificate up.
type signer struct {
	key      crypto.PrivateKey
	chain    []*x509.Certificate
	notAfter time.Time
}

// loadAutomatic keeps key and certificate in one file, so that processes which
// race to create them cannot end up with one of each.
func loadAutomatic(path string, now time.Time) (*signer, error) {
	both, err := keyfile.LoadOrCreate(path, func() ([]byte, error) { return generateCA(now) })
	if err != nil {
		return nil, err
	}
	s, err := parseSigner(both, both, now)
	if err != nil {
		return nil, fmt.Errorf("the CA in %s %w; delete the file to get a new one, and have sandboxes trust that", path, err)
	}
	return s, nil
}

func loadSupplied(certFile, keyFile string, now time.Time) (*signer, error) {
	chain, certErr := os.ReadFile(certFile)
	key, keyErr := os.ReadFile(keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, fmt.Errorf("cannot read the CA: %w; check ca.cert_file and ca.key_file", err)
	}
	s, err := parseSigner(chain, key, now)
	if err != nil {
		return nil, fmt.Errorf("the CA in %s %w; supply another, or remove ca from the config for an automatic one", certFile, err)
	}
	return s, nil
}

// parseSigner refuses at start-up what strict clients would refuse later.
func parseSigner(chainPEM, keyPEM []byte, now time.Time) (*signer, error) {
	pair, err := tls.X509KeyPair(chainPEM, keyPEM)
	if err != nil {
		return nil, fmt.Errorf("does not load (%w)", err)
	}
	s := &signer{key: pair.PrivateKey, notAfter: pair.Leaf.NotAfter}
	for i, der := range pair.Certificate {
		cert, err := x509.ParseCertificate(der)
		switch {
		case err != nil:
			return nil, fmt.Errorf("does not load (%w)", err)
		case !cert.IsCA || cert.KeyUsage&x509.KeyUsageCertSign == 0:
			return nil, errors.New("lacks CA:TRUE or the keyCertSign usage")
		case len(cert.SubjectKeyId) == 0:
			return nil, errors.New("has no subject key identifier")
		case now.Before(cert.NotBefore) || !now.Before(cert.NotAfter):
			return nil, fmt.Errorf("has expired, or is not valid yet (check the clock first: it says %s)", now.UTC().Format(time.DateOnly))
		case i > 0 && s.chain[i-1].CheckSignatureFrom(cert) != nil:
			return nil, errors.New("is not a chain from the signing certificate up")
		}
		if s.chain = append(s.chain, cert); cert.NotAfter.Before(s.notAfter) {
			s.notAfter = cert.NotAfter
		}
	}
	return s, nil
}

func generateCA(now time.Time) ([]byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// A name of its own keeps two gateways' CAs apart in one trust store.
		Subject:               pkix.Name{Organization: []string{"egress-pep"}, CommonName: "egress-pep CA " + rand.Text()[:8]},
		NotBefore:             now.Add(-backdating),
		NotAfter:              now.AddDate(automaticCAYears, 0, 0),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA:                  true,
		MaxPathLenZero:        true,
		BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyPEM, err := encodeKey(key)
	return append(encodeCertificate(cert), keyPEM...), err
}

func encodeKey(key *ecdsa.PrivateKey) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

func encodeCertificate(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}
