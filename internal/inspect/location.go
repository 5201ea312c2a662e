package inspect

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/internal/base/lazy"
	"github.com/egress-pep/egress-pep/mission"
)

// Location is a request that a response has opened to a family: the target of a redirect, or
// a Git LFS transfer.
type Location struct {
	Family, Digest string
	// Method and Source are of the request that began the chain, and Grant is the root Mission's for it.
	Method, Source, Grant string
	// Hops is zero for a Git LFS transfer.
	Hops      int64
	ExpiresAt time.Time
	// Sealed is a redirect's target as the service spelled it, encrypted.
	Sealed string
}

// source returns a Location that comes from this request, and has no target yet.
func (p *Permitted) source() Location {
	return Location{Family: p.Family, Method: p.Request.Method, Source: p.Request.URL.Origin.String() + p.Request.URL.Path(), Grant: p.Root().Name}
}

var (
	unsendable = lazy.Regexp(`[^!-~]+`)
	escape     = lazy.Regexp(`%[[:xdigit:]]{2}`)
)

// resolveLocation returns the URL that a client asks for next.
func resolveLocation(from mission.URL, reference string) (location mission.URL, valid bool) {
	reference, _, _ = strings.Cut(reference, "#")
	next, err := url.Parse(from.String())
	if err == nil {
		next, err = next.Parse(unsendable().ReplaceAllStringFunc(reference, url.PathEscape))
	}
	if err == nil {
		location, err = mission.ParseURL(next.String())
	}
	return location, err == nil
}

// unescaped is the same for each client's spelling of a Location. curl writes a space as "+".
func unescaped(location mission.URL) string {
	return strings.ReplaceAll(escape().ReplaceAllStringFunc(location.String(), func(one string) string {
		one, _ = url.PathUnescape(one) // the pattern matches only valid ones
		return one
	}), "+", " ")
}

// LocationDigest is the Digest of a redirect to the URL.
func LocationDigest(family string, location mission.URL) string {
	return digest.Printf("%s location %s", family, unescaped(location))
}

// locationCipher takes its key from the URL, so the store tells a signed one only to those who have it.
func locationCipher(family string, location mission.URL) cipher.AEAD {
	key := sha256.Sum256(fmt.Appendf(nil, "%s key %s", family, unescaped(location)))
	block, _ := aes.NewCipher(key[:])              // the key has a valid size
	aead, _ := cipher.NewGCMWithRandomNonce(block) // the block is AES
	return aead
}

// sealLocation keeps the service's spelling. A signature may cover it, and the agent's could carry a message.
func sealLocation(family string, location mission.URL) string {
	return base64.StdEncoding.EncodeToString(locationCipher(family, location).Seal(nil, nil, []byte(location.String()), nil))
}

// Unseal returns a redirect's target, given any client's spelling of it.
func (l *Location) Unseal(asked mission.URL) (mission.URL, error) {
	text, err := base64.StdEncoding.DecodeString(l.Sealed)
	if err == nil {
		text, err = locationCipher(l.Family, asked).Open(nil, nil, text, nil)
	}
	if err != nil {
		return mission.URL{}, err
	}
	return mission.ParseURL(string(text))
}
