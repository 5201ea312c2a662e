package permits

import (
	"context"
	"crypto/sha256"
	"io"
	"strings"

	"github.com/egress-pep/egress-pep/internal/evidence"
	"github.com/egress-pep/egress-pep/mission"
)

// Action is a whole request, as it would be sent before custody adds to it.
type Action struct {
	Method string
	URL    mission.URL
	// Header and Trailer have canonical names, and values in UTF-8.
	Header, Trailer map[string][]string
	Body            Body
	// Ask, if set, POSTs a question of the gateway's own to the URL, with the grant's
	// credential. A profile that checks ids needs it.
	Ask func(ctx context.Context, grant *mission.Grant, question []byte) ([]byte, error)
}

// Body is content that has been read to its end, and can no longer change.
type Body struct {
	Data   io.ReaderAt
	Size   int64
	SHA256 [sha256.Size]byte
}

func (a *Action) isWrite() bool { return !mission.IsReadMethod(a.Method) || a.Body.Size > 0 }

// bound is the part of an Action that a permit and an approval are bound to.
type bound struct {
	Method   string              `json:"method"`
	URL      string              `json:"url"`
	Headers  map[string][]string `json:"headers"`
	Body     string              `json:"body"`
	Trailers map[string][]string `json:"trailers,omitempty"`
}

func (a *Action) bound() bound {
	content := map[string][]string{}
	for name, values := range a.Header {
		if strings.HasPrefix(name, "Content-") {
			content[strings.ToLower(name)] = values
		}
	}
	return bound{a.Method, a.URL.String(), content, evidence.Sum(a.Body.SHA256), a.Trailer}
}

// digest is the parameter_digest.
func (a *Action) digest() (string, error) { return evidence.Digest(a.bound()) }

// envelopeAllowance is the size of an ordinary client's path and headers.
const envelopeAllowance = 1024

// egressBytes is what budget.egress_bytes is charged. The envelope counts past
// its allowance, or it would carry what the body may not.
func (a *Action) egressBytes() int64 {
	envelope := len(a.URL.Path())
	for _, fields := range []map[string][]string{a.Header, a.Trailer} {
		for name, values := range fields {
			for _, value := range values {
				envelope += len(name) + len(value)
			}
		}
	}
	return a.Body.Size + int64(len(a.URL.Query)+max(0, envelope-envelopeAllowance))
}
