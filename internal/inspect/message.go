package inspect

import (
	"bytes"
	"crypto/sha256"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/mission"
)

// Message is a whole request, from any front end. A tcp:// connection has only a Method and a
// URL. Its maps are shared, so whoever changes one replaces it.
type Message struct {
	Method string
	URL    mission.URL
	// Header and Trailer have canonical names, and values in UTF-8.
	Header, Trailer map[string][]string
	Body            Body
}

// Connection returns the message that stands for opening a tcp:// connection.
func Connection(to mission.Origin) Message {
	to.Scheme = mission.SchemeTCP
	return Message{Method: mission.MethodTCP, URL: mission.URL{Origin: to}, Header: map[string][]string{}, Body: NewBody(nil)}
}

// Body is content that has been read to its end, and can no longer change.
type Body struct {
	Data   io.ReaderAt
	Size   int64
	SHA256 [sha256.Size]byte
}

// InMemory is a Body's Data that can be parsed and sent without a copy.
type InMemory struct{ Content []byte }

// ReadAt implements io.ReaderAt.
func (m *InMemory) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(m.Content).ReadAt(p, offset)
}

// NewBody returns a Body that is in memory.
func NewBody(content []byte) Body {
	return Body{Data: &InMemory{content}, Size: int64(len(content)), SHA256: sha256.Sum256(content)}
}

// Reader returns a reader with an offset of its own.
func (b Body) Reader() *io.SectionReader { return io.NewSectionReader(b.Data, 0, b.Size) }

// CheckSize refuses a body that is too large to be read into memory.
func (b Body) CheckSize(limit int64) error {
	if b.Size > limit {
		return mission.Refuse(mission.PolicyDenied, "the body is too large to check or to show: limits.parsed_body_bytes is %d", limit).
			WithStatus(http.StatusRequestEntityTooLarge)
	}
	return nil
}

// Bytes returns the content, if that is within the limit. The caller must not change it.
func (b Body) Bytes(limit int64) ([]byte, error) {
	if err := b.CheckSize(limit); err != nil {
		return nil, err
	}
	if memory, ok := b.Data.(*InMemory); ok {
		return slices.Clip(memory.Content), nil
	}
	content := make([]byte, b.Size)
	_, err := io.ReadFull(b.Reader(), content)
	return content, err
}

// IsWrite reports a message that its method or its body makes a write.
func (m *Message) IsWrite() bool { return !mission.IsReadMethod(m.Method) || m.Body.Size > 0 }

// HeadSize is the length of the path, the query, the headers and the trailers, less their framing.
func (m *Message) HeadSize() int64 {
	return int64(len(m.URL.Path()) + len(m.URL.Query) + FieldBytes(m.Header) + FieldBytes(m.Trailer))
}

// FieldBytes is the length of the names and values of headers or trailers.
func FieldBytes(fields map[string][]string) (size int) {
	for name, values := range fields {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	return size
}

// Digest is the parameter_digest, which binds a permit to the message.
func (m *Message) Digest() string { return digest.Of(m.AppendBound(make([]byte, 0, 384))) }

// AppendBound adds what Digest covers, as JSON in the form of RFC 8785. It is written in
// that form from the start, since each request needs it twice.
func (m *Message) AppendBound(text []byte) []byte {
	text = digest.Append(append(text, `{"body":"`...), m.Body.SHA256)
	content := make([]field, 0, 4)
	for name, values := range m.Header {
		if strings.HasPrefix(name, "Content-") {
			content = append(content, field{strings.ToLower(name), values})
		}
	}
	text = appendFields(append(text, `","headers":`...), content)
	text = appendText(append(text, `,"method":`...), m.Method)
	if len(m.Trailer) > 0 {
		var trailers []field
		for name, values := range m.Trailer {
			trailers = append(trailers, field{name, values})
		}
		text = appendFields(append(text, `,"trailers":`...), trailers)
	}
	return append(appendText(append(text, `,"url":`...), m.URL.String()), '}')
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
	text, _ = jsontext.AppendQuote(text, value) // a Message is in UTF-8
	return text
}
