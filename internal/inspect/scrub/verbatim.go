package scrub

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"
)

const (
	// previewBytes of a compressed body are searched before its headers are passed on,
	// while it can still be sent decoded and masked.
	previewBytes = 1 << 20
	// lagBytes is more than a decoder keeps to itself of what it has read: a window of
	// deflate, or a block of zstd.
	lagBytes     = 160 << 10
	maxHeldBytes = 2 * previewBytes
)

var (
	errCodedSecret = errors.New("the compressed response has a secret in a place where it cannot be overwritten")
	errNoOutput    = errors.New("over 2 MiB of the compressed response decode to next to nothing")
)

// isStored tells an object, whose compressed bytes matter, from what may be a stream, which must not wait.
func isStored(r *http.Response) bool {
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if mediaType == "text/event-stream" {
		return false
	}
	for name := range r.Header {
		if isChecksum(name, objectChecksums) || name == "Etag" || name == "Last-Modified" || name == "Content-Disposition" {
			return true
		}
	}
	subtype := strings.TrimPrefix(strings.TrimPrefix(mediaType, "application/"), "x-")
	return r.ContentLength >= 0 || slices.Contains([]string{"gzip", "tar", "gtar", "zstd", "octet-stream"}, subtype) ||
		(r.Request.URL != nil && slices.Contains([]string{".gz", ".tgz", ".br", ".zst"}, path.Ext(r.Request.URL.Path)))
}

// verbatim passes on compressed bytes as they came, each once what it decodes to has been searched.
type verbatim struct {
	source  io.Reader
	decoded io.Reader
	search  stream
	chunk   []byte
	// held has been read and not passed on. Its first safe bytes may be.
	held bytes.Buffer
	safe int
	// The next marked bytes are safe once the search has passed markedUntil.
	marked                 int
	markedUntil, plainSize int64
	err                    error
}

func newVerbatim(secrets Secrets, source io.Reader, decode func(io.Reader) io.Reader) *verbatim {
	v := &verbatim{source: source, search: stream{secrets: secrets}, chunk: make([]byte, pieceBytes)}
	v.decoded = decode(readerFunc(v.feed))
	return v
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// feed is the decoder's source. A decoder asks for more only when it has used what it had.
func (v *verbatim) feed(p []byte) (int, error) {
	if v.held.Len() > maxHeldBytes {
		return 0, errNoOutput
	}
	if v.marked == 0 {
		v.marked, v.markedUntil = v.held.Len()-v.safe, v.plainSize+lagBytes
	}
	n, err := v.source.Read(p)
	v.held.Write(p[:n])
	return n, err
}

// advance searches one more chunk.
func (v *verbatim) advance() {
	var n int
	n, v.err = v.decoded.Read(v.chunk)
	v.plainSize += int64(n)
	ended := errors.Is(v.err, io.EOF)
	v.search.push(v.chunk[:n], ended)
	switch {
	case v.search.found:
		v.err = errCodedSecret
	case ended:
		v.safe = v.held.Len()
	case v.plainSize-int64(len(v.search.pending)) >= v.markedUntil:
		v.safe, v.marked = v.safe+v.marked, 0
	}
}

// preview searches the start of the body, and passes nothing on.
func (v *verbatim) preview() error {
	for v.err == nil && v.held.Len() < previewBytes && v.plainSize < 16*previewBytes {
		v.advance()
	}
	if errors.Is(v.err, io.EOF) {
		return nil
	}
	return v.err
}

func (v *verbatim) Read(p []byte) (int, error) {
	for v.safe == 0 && v.err == nil {
		v.advance()
	}
	if v.safe == 0 {
		return 0, v.err
	}
	n := copy(p, v.held.Next(min(len(p), v.safe)))
	v.safe -= n
	return n, nil
}
