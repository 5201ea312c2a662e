package trust

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/egress-pep/egress-pep/custody"
)

// OpenSSL named the system's roots, whose subjects have many kinds of string.
func TestSubjectHashAgreesWithOpenSSL(t *testing.T) {
	paths, _ := filepath.Glob("/etc/ssl/certs/????????.0")
	if len(paths) == 0 {
		t.Skip("the system has no hashed directory of roots")
	}
	for _, path := range paths {
		content, _ := os.ReadFile(path) // a dangling link has no block
		block, _ := pem.Decode(content)
		if block == nil {
			continue
		}
		root, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			continue
		}
		if hash, err := subjectHash(root); err != nil || !strings.HasSuffix(path, fmt.Sprintf("/%08x.0", hash)) {
			t.Errorf("%s: got %08x, %v", path, hash, err)
		}
	}
}

func BenchmarkNewStores(b *testing.B) {
	ca, err := custody.OpenCA(custody.CAOptions{KeysDir: b.TempDir()})
	if err != nil {
		b.Fatal(err)
	}
	roots, _ := os.ReadFile("/etc/ssl/certs/ca-certificates.crt") // without them, it is only faster
	req := Request{CACert: ca.PEM(), Bundle: append(roots, ca.PEM()...), Env: map[string]string{"HOME": b.TempDir(), "PATH": os.Getenv("PATH")}}
	for b.Loop() {
		if _, err := NewStores(req); err != nil {
			b.Fatal(err)
		}
	}
}
