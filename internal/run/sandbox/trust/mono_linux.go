package trust

import (
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"fmt"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/mounts"
)

// monoRoots is the machine's store, wherever Mono itself is installed.
const monoRoots = "/usr/share/.mono/new-certs/Trust"

func monoStore(ca *x509.Certificate, env map[string]string) ([]mounts.File, error) {
	if !exists.Target(monoRoots) && programs("mono", env, nil) == nil {
		return nil, nil
	}
	hash, err := subjectHash(ca)
	content := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Raw})
	return []mounts.File{{Path: fmt.Sprintf("%s/%08x.0", monoRoots, hash), Content: content, Optional: true}}, err
}

// subjectHash is the name under which OpenSSL and BoringSSL look for a certificate in a
// directory. It is taken over the subject in UTF-8, with case and spacing folded.
func subjectHash(ca *x509.Certificate) (uint32, error) {
	var subject pkix.RDNSequence
	if _, err := asn1.Unmarshal(ca.RawSubject, &subject); err != nil {
		return 0, err
	}
	digest := sha1.New()
	for _, part := range subject {
		for i, attribute := range part {
			if text, ok := attribute.Value.(string); ok {
				part[i].Value = asn1.RawValue{Tag: asn1.TagUTF8String, Bytes: []byte(foldASCII(text))}
			}
		}
		encoded, err := asn1.Marshal(part)
		if err != nil {
			return 0, err
		}
		digest.Write(encoded)
	}
	return binary.LittleEndian.Uint32(digest.Sum(nil)), nil
}

func foldASCII(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n\v\f\r", r) })
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, strings.Join(words, " "))
}
