package custody

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/egress-pep/egress-pep/mission"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func verify(leaf *tls.Certificate, rootPEM []byte, host string, at time.Time) error {
	options := x509.VerifyOptions{DNSName: host, CurrentTime: at, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM(rootPEM)
	for _, der := range leaf.Certificate[1:] {
		options.Intermediates.AppendCertsFromPEM(encodeCertificate(der))
	}
	_, err := leaf.Leaf.Verify(options)
	return err
}

func TestLeavesSuitStrictClientsAndAreRenewedEarly(t *testing.T) {
	ca, err := OpenCA(CAOptions{KeysDir: t.TempDir()})
	must(t, err)
	now := time.Now()
	ca.now = func() time.Time { return now }
	for _, host := range []mission.Host{"api.test", "10.1.2.3", "2001:db8::1"} {
		for range 20 {
			leaf, err := ca.Leaf(host)
			must(t, err)
			must(t, verify(leaf, ca.PEM(), string(host), now.Add(72*time.Hour)))
			if len(leaf.Leaf.AuthorityKeyId) == 0 || leaf.Leaf.IsCA {
				t.Fatalf("the leaf for %s lacks an authority key id, or is a CA", host)
			}
			now = now.Add(24 * time.Hour)
		}
	}
}

type testCA struct {
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

func newTestCA(t *testing.T, parent *testCA, change func(*x509.Certificate)) *testCA {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	ca := &testCA{&x509.Certificate{
		Subject: pkix.Name{CommonName: rand.Text()}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, key}
	if change != nil {
		change(ca.cert)
	}
	if parent == nil {
		parent = ca
	}
	der, err := x509.CreateCertificate(rand.Reader, ca.cert, parent.cert, key.Public(), parent.key)
	must(t, err)
	ca.cert, err = x509.ParseCertificate(der)
	must(t, err)
	return ca
}

func supply(t *testing.T, dir string, keyOf *testCA, chain ...*testCA) CAOptions {
	t.Helper()
	options := CAOptions{CertFile: filepath.Join(dir, "chain.pem"), KeyFile: filepath.Join(dir, "key.pem")}
	var certificates []byte
	for _, ca := range chain {
		certificates = append(certificates, encodeCertificate(ca.cert.Raw)...)
	}
	key, err := x509.MarshalPKCS8PrivateKey(keyOf.key)
	must(t, err)
	must(t, os.WriteFile(options.CertFile, certificates, 0o600))
	must(t, os.WriteFile(options.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	return options
}

func TestAnIntermediateIsRenewedWithoutARestart(t *testing.T) {
	dir, root := t.TempDir(), newTestCA(t, nil, nil)
	brief := newTestCA(t, root, func(c *x509.Certificate) { c.NotAfter = time.Now().Add(time.Hour) })
	options := supply(t, dir, brief, brief, root)
	core, warnings := observer.New(zap.WarnLevel)
	options.Logger = zap.New(core)
	ca, err := OpenCA(options)
	must(t, err)
	leaf, err := ca.Leaf("api.test")
	must(t, err)
	must(t, verify(leaf, encodeCertificate(root.cert.Raw), "api.test", time.Now()))
	if warnings.FilterMessageSnippet("expires soon").Len() != 1 {
		t.Errorf("warnings: %v", warnings.All())
	}

	later := time.Now().Add(2 * time.Hour)
	ca.now = func() time.Time { return later }
	if _, err := ca.Leaf("api.test"); err == nil {
		t.Error("an expired CA still serves a leaf")
	}
	renewed := newTestCA(t, root, nil)
	supply(t, dir, renewed, renewed, root)
	later = later.Add(time.Minute)
	leaf, err = ca.Leaf("api.test")
	must(t, err)
	must(t, verify(leaf, ca.PEM(), "api.test", later))
}

func TestAnUnfitCAIsRefusedAtTheStart(t *testing.T) {
	good, stranger := newTestCA(t, nil, nil), newTestCA(t, nil, nil)
	noUsage := newTestCA(t, nil, func(c *x509.Certificate) { c.KeyUsage = 0 })
	expired := newTestCA(t, nil, func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) })
	for problem, options := range map[string]CAOptions{
		"keyCertSign":    supply(t, t.TempDir(), noUsage, noUsage),
		"has expired":    supply(t, t.TempDir(), expired, expired),
		"does not match": supply(t, t.TempDir(), stranger, good),
		"is not a chain": supply(t, t.TempDir(), good, good, stranger),
	} {
		if _, err := OpenCA(options); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("got %v, want %q", err, problem)
		}
	}
}
