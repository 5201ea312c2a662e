// Package digest spells SHA-256 hashes as the Mission drafts do.
package digest

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
)

// Append adds a hash to text.
func Append(text []byte, hash [sha256.Size]byte) []byte {
	return base64.RawURLEncoding.AppendEncode(append(text, "sha-256:"...), hash[:])
}

// Of digests raw bytes.
func Of(data []byte) string { return string(Append(make([]byte, 0, 64), sha256.Sum256(data))) }

// Printf digests formatted text.
func Printf(format string, args ...any) string { return Of(fmt.Appendf(nil, format, args...)) }
