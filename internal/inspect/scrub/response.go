package scrub

import (
	"bufio"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
)

// Restrict takes from a request whatever would let the response come in a form
// that Response cannot read. It adds nothing that the client did not accept.
func Restrict(header http.Header) {
	header.Del("Sec-WebSocket-Extensions")
	accepted, stated := header["Accept-Encoding"]
	if !stated {
		return
	}
	// A range of compressed bytes cannot be decoded on its own.
	if header.Set("Accept-Encoding", "identity"); header["Range"] == nil && slices.Contains(tokens(accepted), "gzip") {
		header.Set("Accept-Encoding", "gzip")
	}
}

// tokens splits a list header, dropping each item's parameters.
func tokens(values []string) (all []string) {
	for item := range strings.SplitSeq(strings.Join(values, ","), ",") {
		if item, _, _ = strings.Cut(item, ";"); strings.TrimSpace(item) != "" {
			all = append(all, strings.ToLower(strings.TrimSpace(item)))
		}
	}
	return all
}

var errOpaque = errors.New("the response is compressed in a way that cannot be searched for secrets")

// Response scrubs a response's headers now, and its body and trailers as they are
// read. A compressed body is decoded, and stays so. The named fields are dropped.
func (secrets Secrets) Response(r *http.Response, dropped ...string) error {
	secrets.fields(r.Header, dropped)
	// The announced names are passed on before the trailers arrive.
	secrets.fields(r.Trailer, dropped)
	if socket, upgraded := r.Body.(io.ReadWriteCloser); upgraded && r.StatusCode == http.StatusSwitchingProtocols {
		if r.Header.Get("Sec-WebSocket-Extensions") != "" {
			return errOpaque
		}
		r.Body = struct {
			io.Reader
			io.WriteCloser
		}{secrets.frames(socket), socket}
		return nil
	}
	content, err := decode(r)
	if err != nil {
		return err
	}
	r.Body = &body{Reader: secrets.Reader(content), Closer: r.Body, atEnd: func() { secrets.fields(r.Trailer, dropped) }}
	return nil
}

func (secrets Secrets) fields(fields http.Header, dropped []string) {
	for name, values := range fields {
		if slices.Contains(dropped, name) || secrets.inName(name) {
			delete(fields, name)
		}
		for i := range values {
			values[i] = secrets.Text(values[i])
		}
	}
}

// inName ignores case, which HTTP does not keep in a field's name.
func (secrets Secrets) inName(name string) bool {
	for _, matcher := range secrets() {
		for i := 0; i+matcher.stride+MinBytes-1 <= len(name); i++ {
			for _, first := range []byte{name[i], name[i] ^ 0x20} {
				for _, text := range matcher.byFirst[first] {
					if i+len(text) <= len(name) && strings.EqualFold(name[i:i+len(text)], string(text)) {
						return true
					}
				}
			}
		}
	}
	return false
}

type body struct {
	io.Reader
	io.Closer
	atEnd func()
}

func (b *body) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if errors.Is(err, io.EOF) {
		b.atEnd()
	}
	return n, err
}

// encodingHeaders describe the body as it was compressed.
var encodingHeaders = []string{"Content-Encoding", "Content-Length", "Content-Md5", "Content-Digest", "Repr-Digest", "Digest", "Accept-Ranges"}

func decode(r *http.Response) (io.Reader, error) {
	codings := slices.DeleteFunc(tokens(r.Header["Content-Encoding"]), func(c string) bool { return c == "identity" || c == "aws-chunked" })
	bodiless := r.Request.Method == http.MethodHead || r.StatusCode == http.StatusNotModified || r.StatusCode == http.StatusNoContent
	if len(codings) == 0 || bodiless || r.ContentLength == 0 {
		return r.Body, nil
	}
	// One coding inside another could take any time to decode, and yield nothing.
	if len(codings) > 1 || r.StatusCode == http.StatusPartialContent {
		return nil, errOpaque
	}
	coding := codings[0]
	if coding != "gzip" && coding != "x-gzip" && coding != "deflate" {
		return nil, errOpaque
	}
	for name := range r.Header {
		if slices.Contains(encodingHeaders, name) || strings.HasPrefix(name, "X-Amz-Checksum-") {
			delete(r.Header, name)
		}
	}
	r.ContentLength = -1
	return &decoder{coded: bufio.NewReader(r.Body), deflate: coding == "deflate"}, nil
}

// decoder starts at its first read, since the format's header may be slow to come.
type decoder struct {
	coded   *bufio.Reader
	deflate bool
	plain   io.Reader
}

func (d *decoder) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if d.plain == nil {
			// This also reads the coded body to its own end, where the trailers are.
			if _, err := d.coded.Peek(1); err != nil {
				return 0, err
			}
			if d.plain, err = d.start(); err != nil {
				d.plain = nil
				return 0, err
			}
		}
		if n, err = d.plain.Read(p); errors.Is(err, io.EOF) {
			d.plain, err = nil, nil
		}
	}
	return n, err
}

func (d *decoder) start() (io.Reader, error) {
	if !d.deflate {
		// In multistream mode, gzip would delay a member's end until the next one starts.
		member, err := gzip.NewReader(d.coded)
		if err == nil {
			member.Multistream(false)
		}
		return member, err
	}
	// "deflate" means zlib, but some servers send the bare stream.
	const zlibMethod = 8
	head, err := d.coded.Peek(2)
	if err == nil && (head[0]&0x0f != zlibMethod || (int(head[0])<<8|int(head[1]))%31 != 0) {
		return flate.NewReader(d.coded), nil
	}
	return zlib.NewReader(d.coded)
}
