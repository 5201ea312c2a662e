package trust

import (
	"context"
	"crypto/md5"
	"crypto/sha1"
	"crypto/x509"
	"database/sql"
	"encoding/asn1"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	_ "modernc.org/sqlite" // the driver

	"github.com/egress-pep/egress-pep/internal/base/exists"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/mounts"
)

// chromiumPolicies reach a full browser whatever its home directory is. The headless
// shell, which Playwright starts by default, reads no policy.
func chromiumPolicies(ca *x509.Certificate) (files []mounts.File, err error) {
	policy, err := json.Marshal(map[string][][]byte{"CACertificates": {ca.Raw}})
	for _, dir := range []string{"/etc/chromium", "/etc/opt/chrome", "/etc/opt/chrome_for_testing", "/etc/opt/edge"} {
		// A new entry in /etc itself would take a mount for each of the others.
		if exists.Target(dir) || filepath.Dir(dir) != "/etc" && exists.Target(filepath.Dir(dir)) {
			files = append(files, mounts.File{Path: dir + "/policies/managed/zz-egress-pep.json", Content: policy, Optional: true})
		}
	}
	return files, err
}

// nssDatabase stands in for the user's, which also holds their client certificates' keys.
func nssDatabase(ca *x509.Certificate, env map[string]string) (mounts.Directory, error) {
	var dir mounts.Directory
	for _, place := range [][2]string{{"HOME", ".pki/nssdb"}, {"HOME", ".local/share/pki/nssdb"}, {"XDG_DATA_HOME", "pki/nssdb"}} {
		if root := env[place[0]]; filepath.IsAbs(root) {
			dir.Paths = append(dir.Paths, filepath.Join(root, place[1]))
		}
	}
	objects, err := nssObjects(ca)
	if err != nil {
		return dir, err
	}
	database, err := encodeNSS(objects)
	// NSS makes the other files itself.
	dir.Files = []mounts.File{{Path: "cert9.db", Content: database}}
	return dir, err
}

// nssObject maps PKCS #11 attributes to their values.
type nssObject map[uint32][]byte

// The attributes and values, from pkcs11t.h and NSS's pkcs11n.h.
const (
	attrClass, attrToken, attrPrivate, attrLabel, attrValue = 0x0, 0x1, 0x2, 0x3, 0x11
	attrType, attrIssuer, attrSerial, attrSubject, attrID   = 0x80, 0x81, 0x82, 0x101, 0x102

	attrServerAuth, attrClientAuth, attrCodeSigning, attrEmail = 0xce536358, 0xce536359, 0xce53635a, 0xce53635b
	attrStepUp, attrSHA1, attrMD5                              = 0xce536360, 0xce5363b4, 0xce5363b5

	classCertificate, classTrust, typeX509 = 0x1, 0xce534353, 0x0
	trustedAsIssuer, notTrusted            = 0xce534352, 0xce534353
)

// nssColumns are the ranges of attributes that NSS may ask of a certificate or its trust.
var nssColumns = [][2]uint32{
	{0x0, 0x3}, {0x10, 0x12}, {0x80, 0x8b}, {0x90, 0x90}, {0x100, 0x102}, {0x170, 0x170},
	{0xce534351, 0xce534358}, {0xce536351, 0xce536360}, {attrSHA1, attrMD5},
}

func nssObjects(ca *x509.Certificate) ([]nssObject, error) {
	number := func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
	yes, no, label := []byte{1}, []byte{0}, []byte("egress-pep")
	serial, err := asn1.Marshal(ca.SerialNumber)
	// The digests only tie the second object to the first.
	bySHA1, byMD5 := sha1.Sum(ca.Raw), md5.Sum(ca.Raw)
	return []nssObject{{
		attrClass: number(classCertificate), attrToken: yes, attrPrivate: no, attrLabel: label, attrIssuer: ca.RawIssuer, attrSerial: serial,
		attrType: number(typeX509), attrValue: ca.Raw, attrSubject: ca.RawSubject, attrID: bySHA1[:],
	}, {
		attrClass: number(classTrust), attrToken: yes, attrPrivate: no, attrLabel: label, attrIssuer: ca.RawIssuer, attrSerial: serial,
		attrServerAuth: number(trustedAsIssuer), attrClientAuth: number(notTrusted), attrCodeSigning: number(notTrusted), attrEmail: number(notTrusted),
		attrStepUp: no, attrSHA1: bySHA1[:], attrMD5: byMD5[:],
	}}, err
}

// encodeNSS returns an SQLite file with a row for each object, and a column for each attribute.
func encodeNSS(objects []nssObject) (file []byte, err error) {
	columns, rows := "id PRIMARY KEY UNIQUE ON CONFLICT ABORT", ""
	for _, span := range nssColumns {
		for attribute := span[0]; attribute <= span[1]; attribute++ {
			columns += fmt.Sprintf(", a%x", attribute)
		}
	}
	for i, object := range objects {
		var names, values strings.Builder
		for attribute, value := range object {
			fmt.Fprintf(&names, ", a%x", attribute)
			fmt.Fprintf(&values, ", x'%x'", value)
		}
		rows += fmt.Sprintf("INSERT INTO nssPublic (id%s) VALUES (%d%s);", &names, i+1, &values)
	}

	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, "CREATE TABLE nssPublic ("+columns+");"+rows); err != nil {
		return nil, err
	}
	err = conn.Raw(func(driver any) (err error) {
		serializer, ok := driver.(interface{ Serialize() ([]byte, error) })
		if !ok {
			return errors.ErrUnsupported
		}
		file, err = serializer.Serialize()
		return err
	})
	return file, err
}
