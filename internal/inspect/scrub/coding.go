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

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

// windowBytes is the most that brotli may refer back to, and twice what HTTP allows zstd (RFC 9659).
const windowBytes = 16 << 20

// decoderBytes has the codings that can be read, with the memory that is reserved for each.
var decoderBytes = map[string]int64{"gzip": 0, "x-gzip": 0, "deflate": 0, "br": windowBytes, "zstd": windowBytes}

// plainCodings compress nothing. Object stores send back whatever an uploader put in the header.
var plainCodings = []string{"identity", "aws-chunked", "utf-8", "utf8", "binary", "none"}

func codingsOf(r *http.Response) []string {
	return slices.DeleteFunc(tokens(r.Header["Content-Encoding"]), func(c string) bool { return slices.Contains(plainCodings, c) })
}

// objectChecksums are of a body as it was compressed.
var objectChecksums = []string{"Content-Md5", "Content-Digest", "Repr-Digest", "Digest", "X-Goog-Hash"}

func isChecksum(name string, names []string) bool {
	return slices.Contains(names, name) || strings.HasPrefix(name, "X-Amz-Checksum-")
}

// dropChecksums removes the named headers, and S3's checksums.
func dropChecksums(header http.Header, names ...string) {
	for name := range header {
		if isChecksum(name, names) {
			delete(header, name)
		}
	}
}

// decode returns what source decodes to, within the limits.
func decode(source io.Reader, coding string, limits Limits) io.Reader {
	var codedSize, plainSize int64
	d := &decoder{coding: coding, coded: bufio.NewReader(readerFunc(func(p []byte) (int, error) {
		n, err := source.Read(p)
		codedSize += int64(n)
		return n, err
	}))}
	return readerFunc(func(p []byte) (int, error) {
		if err := limits.CheckInflation(codedSize, plainSize); err != nil {
			return 0, err
		}
		n, err := d.Read(p)
		plainSize += int64(n)
		return n, err
	})
}

// decoder starts at its first read, since the format's header may be slow to come.
type decoder struct {
	coded  *bufio.Reader
	coding string
	plain  io.Reader
}

func (d *decoder) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil && len(p) > 0 {
		if d.plain == nil {
			// This also reads the coded body to its own end, where the trailers are.
			next, err := d.coded.Peek(1)
			if err != nil {
				return 0, err
			}
			// BSD's tar pads an archive with zeros after its last member.
			if next[0] == 0 && strings.HasSuffix(d.coding, "gzip") {
				_, _ = d.coded.Discard(1) // it is buffered
				continue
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
	switch d.coding {
	case "br":
		return brotli.NewReader(d.coded), nil
	case "zstd":
		// With a concurrency of one it starts no goroutine, and so needs no closing.
		return zstd.NewReader(d.coded, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(windowBytes))
	case "gzip", "x-gzip":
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
