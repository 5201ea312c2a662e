package permits

import (
	"context"
	"crypto/sha256"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/egress-pep/egress-pep/internal/record/evidence"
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

// appendBound adds what a permit and an approval are bound to, as JSON in the form of
// RFC 8785. It is written in that form from the start, since each request needs it twice.
func (a *Action) appendBound(text []byte) []byte {
	text = evidence.AppendSum(append(text, `{"body":"`...), a.Body.SHA256)
	content := make([]field, 0, 4)
	for name, values := range a.Header {
		if strings.HasPrefix(name, "Content-") {
			content = append(content, field{strings.ToLower(name), values})
		}
	}
	text = appendFields(append(text, `","headers":`...), content)
	text = appendText(append(text, `,"method":`...), a.Method)
	if len(a.Trailer) > 0 {
		var trailers []field
		for name, values := range a.Trailer {
			trailers = append(trailers, field{name, values})
		}
		text = appendFields(append(text, `,"trailers":`...), trailers)
	}
	return append(appendText(append(text, `,"url":`...), a.URL.String()), '}')
}

type field struct {
	name   string
	values []string
}

func appendFields(text []byte, fields []field) []byte {
	// Names are ASCII, so the order of bytes is that of UTF-16.
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	text = append(text, '{')
	for i, f := range fields {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(appendText(text, f.name), ":["...)
		for j, value := range f.values {
			if j > 0 {
				text = append(text, ',')
			}
			text = appendText(text, value)
		}
		text = append(text, ']')
	}
	return append(text, '}')
}

func appendText(text []byte, value string) []byte {
	text, _ = jsontext.AppendQuote(text, value) // an Action is in UTF-8
	return text
}

// digest is the parameter_digest.
func (a *Action) digest() string { return evidence.DigestBytes(a.appendBound(make([]byte, 0, 384))) }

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
