// Package evidence defines the audit log's records and the digests in them.
// Member names follow the Mission drafts. No record has a place for a body, a
// query, a parameter's value or a secret.
package evidence

import (
	"crypto/rand"
	"encoding/json"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/egress-pep/egress-pep/internal/base/digest"
)

// NewID returns prefix followed by 130 random bits. An id never starts with a
// dash, which a command line would take for a flag.
func NewID(prefix string) string {
	const alphabet = "abcdefghijklmnopqrstuvwxyz234567"
	var letters [26]byte
	_, _ = rand.Read(letters[:]) // it never fails
	for i, random := range letters {
		letters[i] = alphabet[int(random)%len(alphabet)]
	}
	return prefix + string(letters[:])
}

// IsWholeID reports an id that is as long as NewID makes them, after a prefix such as "msn_".
func IsWholeID(id string) bool { return len(id) >= len("msn_")+26 }

// DigestJSON digests the RFC 8785 form of a JSON text.
func DigestJSON(text []byte) (string, error) {
	value := jsontext.Value(text).Clone()
	if err := value.Canonicalize(); err != nil {
		return "", err
	}
	return digest.Of(value), nil
}

// Digest is DigestJSON for a value's JSON encoding.
func Digest[T any](value T) (string, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return "", err
	}
	return DigestJSON(text)
}

// The kinds of value that DigestTyped is used for.
const (
	AuthoritySet   = "mission-authority-set"
	AuthorityEntry = "mission-authority-entry"
	PolicyView     = "mission-policy-view"
)

// DigestTyped digests a value together with its kind and issuer, so that the
// digest cannot stand for anything else.
func DigestTyped[T any](kind, issuer string, value T) (string, error) {
	return Digest(struct {
		Kind   string `json:"typ"`
		Issuer string `json:"iss"`
		Value  T      `json:"value"`
	}{kind, issuer, value})
}

// NewMissionRef returns how records name a Mission. file is what was approved.
func NewMissionRef(issuer, id, authorityHash string, file []byte) (*MissionRef, error) {
	view, err := DigestTyped(PolicyView, issuer, NewView(id, authorityHash, file))
	return &MissionRef{ID: id, Issuer: issuer, AuthorityHash: authorityHash, PolicyViewID: view}, err
}
