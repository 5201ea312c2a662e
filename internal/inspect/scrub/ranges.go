package scrub

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

const (
	// A range is widened by enough for a secret whose every byte takes marginPerByte to spell.
	marginPerByte = 32
	marginStep    = 4 << 10
	// noEnd is past the end of any object, and leaves room to add a margin.
	noEnd = math.MaxInt64 / 2
)

var (
	oneRange     = lazy.Regexp(`^(?i:bytes)=[ \t]*(\d*)-(\d*)$`)
	contentRange = lazy.Regexp(`^(?i:bytes)[ =](\d+)-(\d+)/(\d+|\*)$`)

	errPart = errors.New("the response is a part whose edges cannot be searched for secrets; ask for the whole, or for one range in a Range header")
)

// byteRange is what the client asked for. The upstream is asked for a margin more on each
// side, so that a secret which crosses an edge is seen whole.
type byteRange struct {
	// first and last are inclusive. A negative first counts from the end.
	first, last, margin int64
}

// margin is 0 if there is no secret. It comes in steps, so that it does not tell a secret's length.
func (secrets Secrets) margin() (margin int64) {
	for _, matcher := range secrets() {
		margin = max(margin, int64(matcher.longest*marginPerByte+marginStep-1)/marginStep*marginStep)
	}
	return margin
}

// position reads digits, and gives noEnd for none or too many.
func position(digits string) int64 {
	n, err := strconv.ParseInt(digits, 10, 64)
	if err != nil {
		return noEnd
	}
	return min(n, noEnd)
}

// widen rewrites a request's range. It removes a list of ranges or a malformed one, which any
// server may ignore, and leaves other units alone, since APIs use them for paging.
func widen(r *http.Request, margin int64, fromStart, openEnded bool) (asked *byteRange, rewritten bool) {
	name := "Range"
	// Azure's storage has a header of its own, which wins.
	if r.Method == http.MethodGet && r.Header["X-Ms-Range"] != nil {
		r.Header.Del(name)
		name = "X-Ms-Range"
	}
	value := strings.Join(r.Header[name], ",")
	if (r.Method != http.MethodGet && r.Method != http.MethodPost) || !strings.Contains(strings.ToLower(value), "bytes") {
		return nil, false
	}
	r.Header.Del(name)
	ends := oneRange().FindStringSubmatch(value)
	if ends == nil || ends[1]+ends[2] == "" {
		return nil, true
	}
	asked = &byteRange{position(ends[1]), position(ends[2]), margin}
	if ends[1] == "" && asked.last > 0 {
		asked.first, asked.last = -asked.last, noEnd
	}
	switch {
	case asked.last < asked.first:
		return nil, true
	case fromStart, openEnded && asked.first < 0:
		value = "0-"
	case asked.first < 0:
		value = fmt.Sprint(asked.first - asked.margin)
	case asked.last == noEnd || openEnded:
		value = fmt.Sprintf("%d-", max(0, asked.first-asked.margin))
	default:
		value = fmt.Sprintf("%d-%d", max(0, asked.first-asked.margin), asked.last+asked.margin)
	}
	r.Header.Set(name, "bytes="+value)
	return asked, true
}

// part is the bytes of an object that a response has. An unknown size is noEnd.
type part struct{ first, last, size int64 }

func (p part) isWhole() bool { return p.first == 0 && p.last == p.size-1 }

func partOf(r *http.Response) (p part, stated bool) {
	numbers := contentRange().FindStringSubmatch(r.Header.Get("Content-Range"))
	if numbers == nil || (r.StatusCode != http.StatusPartialContent && r.StatusCode != http.StatusOK) {
		return p, false
	}
	return part{position(numbers[1]), position(numbers[2]), position(numbers[3])}, true
}

// isByteRange reports whether a response has bytes of an object between edges that the agent chose.
func isByteRange(r *http.Response) bool {
	// The parts of an S3 object were fixed when it was stored.
	if r.StatusCode != http.StatusPartialContent || (r.Header["X-Amz-Mp-Parts-Count"] != nil && r.Request.URL.Query().Has("partNumber")) {
		return false
	}
	unit := strings.ToLower(r.Header.Get("Content-Range"))
	return strings.Contains(unit, "bytes") || (unit == "" && r.Request.Header["Range"] != nil) ||
		strings.Contains(strings.ToLower(r.Header.Get("Content-Type")), "byteranges")
}

// trim cuts the margins from scrubbed content, and makes the headers describe what is left.
func (asked byteRange) trim(r *http.Response, got part, content io.Reader) (io.Reader, error) {
	first, last, size := asked.first, min(asked.last, got.last), "*"
	if got.size != noEnd {
		size = strconv.FormatInt(got.size, 10)
	}
	if first < 0 {
		first = max(0, got.size+first)
	}
	// A server may send less than it was asked for, and then the client gets less too.
	if got.last != got.size-1 {
		last = min(last, got.last-asked.margin)
	}
	if first != got.first || last != got.last {
		dropChecksums(r.Header, "Content-Md5", "Content-Digest", "X-Ms-Content-Crc64")
	}
	switch {
	case first >= got.size:
		r.StatusCode, last, content = http.StatusRequestedRangeNotSatisfiable, first-1, http.NoBody
		r.Header.Del("Content-Encoding")
		r.Header.Set("Content-Range", "bytes */"+size)
	case got.first > max(0, first-asked.margin) || last < first:
		return nil, errPart
	default:
		r.StatusCode = http.StatusPartialContent
		content = &trimmed{source: content, skip: first - got.first, left: last - first + 1, drain: got.last-last <= asked.margin}
		r.Header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%s", first, last, size))
	}
	r.ContentLength = last - first + 1
	r.Header.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	return content, nil
}

type trimmed struct {
	source     io.Reader
	skip, left int64
	// drain says that little follows, so reading it is cheaper than a new connection.
	drain bool
}

func (t *trimmed) Read(p []byte) (int, error) {
	skipped, err := io.CopyN(io.Discard, t.source, t.skip)
	if t.skip -= skipped; err != nil {
		return 0, io.ErrUnexpectedEOF
	}
	if t.left == 0 {
		return 0, io.EOF
	}
	n, err := t.source.Read(p[:min(int64(len(p)), t.left)])
	if t.left -= int64(n); t.left > 0 && errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if t.left == 0 && t.drain {
		_, _ = io.CopyN(io.Discard, t.source, maxHeldBytes) // the client has all that it asked for
	}
	return n, err
}
