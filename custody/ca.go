package custody

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/egress-pep/egress-pep/mission"
)

const (
	leafLifetime = 7 * 24 * time.Hour
	// backdating allows for a sandbox whose clock is behind.
	backdating    = 24 * time.Hour
	expiryWarning = 30 * 24 * time.Hour
	reloadEvery   = 5 * time.Second
	maxLeaves     = 4096
	rsaKeyBits    = 2048
)

// CAOptions says where the interception CA is.
type CAOptions struct {
	// KeysDir holds the automatic CA, which is made on first use.
	KeysDir string
	// CertFile and KeyFile supply a CA instead. CertFile holds its chain, from the
	// signing certificate up.
	CertFile, KeyFile string
	Logger            *zap.Logger
}

// CA signs certificates for the hosts that agents connect to. It follows changes
// to its files, so a CA can be renewed without a restart.
type CA struct {
	options CAOptions
	now     func() time.Time
	// One key of each kind serves every leaf, and never leaves this process. The RSA key is slow
	// to make, so that waits until a client needs it.
	leafKey *ecdsa.PrivateKey
	rsaKey  func() (*rsa.PrivateKey, error)

	// mu guards the rest.
	mu       sync.Mutex
	signer   *signer
	loadedAt time.Time
	warnedAt time.Time
	leaves   map[leafID]*tls.Certificate
}

type leafID struct {
	host mission.Host
	rsa  bool
}

// OpenCA loads and checks the CA.
func OpenCA(options CAOptions) (*CA, error) {
	options.Logger = cmp.Or(options.Logger, zap.NewNop())
	leafKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	ca := &CA{options: options, now: time.Now, leafKey: leafKey}
	ca.rsaKey = sync.OnceValues(func() (*rsa.PrivateKey, error) { return rsa.GenerateKey(rand.Reader, rsaKeyBits) })
	return ca, ca.reload(ca.now())
}

func (ca *CA) reload(now time.Time) (err error) {
	ca.loadedAt = now
	var loaded *signer
	if ca.options.CertFile == "" {
		loaded, err = loadAutomatic(filepath.Join(ca.options.KeysDir, "ca.pem"), now)
	} else {
		loaded, err = loadSupplied(ca.options.CertFile, ca.options.KeyFile, now)
	}
	if err != nil {
		return err
	}
	if ca.signer == nil || !ca.signer.chain[0].Equal(loaded.chain[0]) {
		ca.leaves = map[leafID]*tls.Certificate{}
	}
	if ca.signer = loaded; loaded.notAfter.Sub(now) < expiryWarning && now.Sub(ca.warnedAt).Abs() > time.Hour {
		ca.warnedAt = now
		ca.options.Logger.Warn("the CA expires soon; renew it, and have sandboxes trust both until then", zap.Time("expires", loaded.notAfter))
	}
	return nil
}

// PEM returns the certificate that clients must trust.
func (ca *CA) PEM() []byte {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return encodeCertificate(ca.signer.chain[len(ca.signer.chain)-1].Raw)
}

// Leaf returns a certificate for one host, with its chain.
func (ca *CA) Leaf(host mission.Host) (*tls.Certificate, error) {
	return ca.leaf(leafID{host: host}, ca.leafKey)
}

// RSALeaf is Leaf for a client that cannot use an ECDSA certificate.
func (ca *CA) RSALeaf(host mission.Host) (*tls.Certificate, error) {
	key, err := ca.rsaKey()
	if err != nil {
		return nil, err
	}
	return ca.leaf(leafID{host: host, rsa: true}, key)
}

func (ca *CA) leaf(id leafID, key crypto.Signer) (*tls.Certificate, error) {
	now := ca.now().Round(0)
	ca.mu.Lock()
	defer ca.mu.Unlock()
	if now.Sub(ca.loadedAt).Abs() > reloadEvery {
		if err := ca.reload(now); err != nil {
			ca.options.Logger.Warn("cannot reload the CA; the one in memory stays", zap.Error(err))
		}
	}
	if !now.Before(ca.signer.notAfter) {
		return nil, fmt.Errorf("the CA expired at %s; check the clock, or renew it", ca.signer.notAfter.Format(time.RFC3339))
	}
	if leaf := ca.leaves[id]; leaf != nil && ca.isFresh(leaf.Leaf, now) {
		return leaf, nil
	}
	leaf, err := ca.sign(id.host, key, now)
	if err != nil {
		return nil, err
	}
	if len(ca.leaves) >= maxLeaves {
		clear(ca.leaves)
	}
	ca.leaves[id] = leaf
	return leaf, nil
}

// isFresh reports a leaf that has over half its life left, or that expires with the CA,
// in which case a new one would last no longer.
func (ca *CA) isFresh(leaf *x509.Certificate, now time.Time) bool {
	return now.After(leaf.NotBefore) && (leaf.NotAfter.Sub(now) > leafLifetime/2 || leaf.NotAfter.Equal(ca.signer.notAfter))
}

func (ca *CA) sign(host mission.Host, key crypto.Signer, now time.Time) (*tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{Organization: []string{"egress-pep"}},
		NotBefore:             now.Add(-backdating),
		NotAfter:              now.Add(min(leafLifetime, ca.signer.notAfter.Sub(now))),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true,
	}
	if addr, isAddr := host.Addr(); isAddr {
		template.IPAddresses = []net.IP{addr.AsSlice()}
	} else {
		template.DNSNames = []string{string(host)}
	}
	if _, isRSA := key.(*rsa.PrivateKey); isRSA {
		// RSA key exchange needs it.
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.signer.chain[0], key.Public(), ca.signer.key)
	if err != nil {
		return nil, err
	}
	leaf := &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
	for _, issuer := range ca.signer.chain {
		leaf.Certificate = append(leaf.Certificate, issuer.Raw)
	}
	leaf.Leaf, err = x509.ParseCertificate(der)
	return leaf, err
}

// HasLeaf reports whether the CA keeps a certificate for the host, so that Leaf is cheap.
func (ca *CA) HasLeaf(host mission.Host) bool { return ca.has(leafID{host: host}) }

// HasRSALeaf is HasLeaf for RSALeaf.
func (ca *CA) HasRSALeaf(host mission.Host) bool { return ca.has(leafID{host: host, rsa: true}) }

func (ca *CA) has(id leafID) bool {
	ca.mu.Lock()
	defer ca.mu.Unlock()
	return ca.leaves[id] != nil
}
