package scrub

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
)

// Exchange scrubs the response to one request.
type Exchange struct {
	Secrets Secrets
	// Credentialed says that the request has a credential of ours, and none of the agent's.
	Credentialed bool
	// Decoded asks for a plain body even if it has no secret.
	Decoded bool

	// asked is set if the range was widened, and rewritten also if it was removed.
	asked     *byteRange
	rewritten bool
	// Retry sets at most one of these.
	fromStart, openEnded, unwidened bool
}

// Limits bound the work of decoding a body.
type Limits interface {
	// CheckInflation is given the sizes so far, and stops the body with an error.
	CheckInflation(coded, plain int64) error
	// ReserveMemory is called at most once. The memory is in use until the exchange ends.
	ReserveMemory(bytes int64) error
	// Abort is told why a body that has begun cannot be finished.
	Abort(cause error)
}

// Unlimited sets no Limits.
type Unlimited struct{}

// CheckInflation allows any sizes.
func (Unlimited) CheckInflation(_, _ int64) error { return nil }

// ReserveMemory allows any amount.
func (Unlimited) ReserveMemory(int64) error { return nil }

// Abort does nothing.
func (Unlimited) Abort(error) {}

// Restrict takes from a request whatever would let the response come in a form that
// Response cannot search, and widens its range. It adds no coding that the client did not accept.
func (e *Exchange) Restrict(r *http.Request) {
	if margin := e.Secrets.margin(); margin > 0 && !e.unwidened {
		e.asked, e.rewritten = widen(r, margin, e.fromStart, e.openEnded)
	}
	header := r.Header
	header.Del("Sec-WebSocket-Extensions")
	accepted, stated := header["Accept-Encoding"]
	if !stated {
		return
	}
	// A range of compressed bytes cannot be decoded on its own.
	if header.Set("Accept-Encoding", "identity"); header["Range"] == nil && e.asked == nil && slices.Contains(tokens(accepted), "gzip") {
		header.Set("Accept-Encoding", "gzip")
	}
}

// Retry reports, at most once, that a read's range must be asked for in another way. The
// request must then be made anew, and go through Restrict again.
func (e *Exchange) Retry(r *http.Response) bool {
	if !e.rewritten || e.fromStart || e.openEnded || e.unwidened || r.Request.Method != http.MethodGet {
		return false
	}
	// The agent's signature may cover the range. Its own word for that would not do, since
	// a range that is not widened is searched less well.
	if e.unwidened = !e.Credentialed && (r.StatusCode == http.StatusUnauthorized || r.StatusCode == http.StatusForbidden); e.unwidened {
		e.asked = nil
		return true
	}
	// Some servers refuse a range that only ends past the object.
	if e.openEnded = r.StatusCode == http.StatusRequestedRangeNotSatisfiable && e.asked != nil && (e.asked.last != noEnd || e.asked.first < 0); e.openEnded {
		return true
	}
	// A compressed object can be decoded only from its start.
	got, stated := partOf(r)
	e.fromStart = stated && !got.isWhole() && len(codingsOf(r)) > 0 && !e.Decoded
	return e.fromStart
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

var (
	errOpaque      = errors.New("the response is compressed in a way that cannot be searched for secrets")
	errUndecodable = errors.New("the response cannot be searched for secrets, since it is cut short or does not decode as its Content-Encoding says")
)

// Response scrubs a response's headers now, and its body and trailers as they are
// read. A range is cut back to the one that the client asked for.
func (e *Exchange) Response(r *http.Response, limits Limits) error {
	e.fields(r.Header)
	// The announced names are passed on before the trailers arrive.
	e.fields(r.Trailer)
	if socket, upgraded := r.Body.(io.ReadWriteCloser); upgraded && r.StatusCode == http.StatusSwitchingProtocols {
		if r.Header.Get("Sec-WebSocket-Extensions") != "" {
			return errOpaque
		}
		r.Body = struct {
			io.Reader
			io.WriteCloser
		}{e.Secrets.frames(socket), socket}
		return nil
	}
	content, err := e.content(r, limits)
	if err != nil {
		return err
	}
	r.Body = &body{Reader: content, Closer: r.Body, atEnd: func() { e.fields(r.Trailer) }}
	return nil
}

// content returns the scrubbed body.
func (e *Exchange) content(r *http.Response, limits Limits) (io.Reader, error) {
	if r.Request.Method == http.MethodHead || r.StatusCode == http.StatusNotModified || r.StatusCode == http.StatusNoContent || r.ContentLength == 0 {
		return e.Secrets.Reader(r.Body), nil
	}
	got, stated := partOf(r)
	content, codings := io.Reader(r.Body), codingsOf(r)
	switch isPart := stated && !got.isWhole(); {
	// One coding inside another could take any time to decode, and yield nothing.
	case len(codings) > 1 || (len(codings) == 1 && isPart):
		return nil, errOpaque
	case isPart && e.unwidened:
		return e.Secrets.checkEdges(content, got, limits)
	case (!stated || (isPart && e.asked == nil)) && isByteRange(r) && e.Secrets.margin() > 0:
		return nil, errPart
	case len(codings) == 1:
		var err error
		if content, err = e.compressed(r, codings[0], stated, limits); err != nil {
			return nil, err
		}
	}
	// This also covers what a coding carries uncompressed, such as the file name in gzip.
	if content = e.Secrets.Reader(content); stated && e.asked != nil {
		return e.asked.trim(r, got, content)
	}
	return content, nil
}

// compressed returns a body as it came if it is an object with no secret, and otherwise
// decoded. A range has offsets into the compressed bytes, so it is never sent decoded.
func (e *Exchange) compressed(r *http.Response, coding string, isRange bool, limits Limits) (io.Reader, error) {
	memory, known := decoderBytes[coding]
	if !known || (isRange && e.Decoded) {
		return nil, errOpaque
	}
	keep := isRange || (!e.Decoded && isStored(r))
	if keep && (r.ContentLength < 0 || r.ContentLength > lagBytes) {
		memory += maxHeldBytes
	}
	if err := limits.ReserveMemory(memory); err != nil {
		return nil, err
	}
	source, decoder := io.Reader(r.Body), func(source io.Reader) io.Reader { return decode(source, coding, limits) }
	if keep {
		v := newVerbatim(e.Secrets, source, decoder)
		switch err := v.preview(); {
		case err == nil:
			return readerFunc(func(p []byte) (int, error) {
				n, err := v.Read(p)
				if errors.Is(err, errCodedSecret) || errors.Is(err, errNoOutput) {
					limits.Abort(err)
				}
				return n, err
			}), nil
		case !errors.Is(err, errCodedSecret):
			// A decoder's own words could quote the body.
			return nil, errUndecodable
		case isRange:
			return nil, err
		}
		source = io.MultiReader(&v.held, source)
	}
	dropChecksums(r.Header, append([]string{"Content-Encoding", "Content-Length", "Accept-Ranges"}, objectChecksums...)...)
	r.ContentLength = -1
	return decoder(source), nil
}

func (e *Exchange) fields(fields http.Header) {
	for name, values := range fields {
		if (e.Credentialed && (name == "Set-Cookie" || name == "Set-Cookie2")) || e.Secrets.inName(name) {
			delete(fields, name)
		}
		for i := range values {
			values[i] = e.Secrets.Text(values[i])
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
