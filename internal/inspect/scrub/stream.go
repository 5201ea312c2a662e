package scrub

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
)

// Secrets returns the matchers that apply now. It is asked for each chunk, so that
// a long stream is also scrubbed of secrets that are newer than it.
type Secrets func() []*Matcher

// Text scrubs something that is whole, such as a header's value.
func (secrets Secrets) Text(text string) string {
	for _, matcher := range secrets() {
		// The compiler makes no copy for find, which only reads.
		if matcher.find([]byte(text), nil) != nil || strings.ContainsAny(text, introducers) {
			s := stream{secrets: secrets}
			return string(s.push([]byte(text), true))
		}
	}
	return text
}

// stream scrubs chunks, buffering only an end that could begin a secret.
type stream struct {
	secrets Secrets
	// pending is that end, not yet masked. Its first covered bytes end a secret that began earlier.
	pending []byte
	covered int
	spans   []span
	// found says that there has been a secret.
	found bool
}

// push may overwrite chunk, and returns what can be passed on.
func (s *stream) push(chunk []byte, last bool) []byte {
	data := chunk
	if len(s.pending) > 0 {
		data = slices.Concat(s.pending, chunk)
	}
	cut := len(data)
	s.spans = append(s.spans[:0], span{0, s.covered})
	for _, matcher := range s.secrets() {
		var unfinished int
		if s.spans, unfinished = matcher.findEscaped(data, matcher.find(data, s.spans)); !last {
			cut = min(cut, unfinished, len(data)-matcher.partialMatch(data))
		}
	}
	s.found = s.found || len(s.spans) > 1
	s.pending, s.covered = bytes.Clone(data[cut:]), 0
	for _, found := range s.spans {
		// One that starts in the pending bytes is found again with the next chunk.
		if found.start < cut || found.start == 0 {
			s.covered = max(s.covered, found.end-cut)
		}
		for i := found.start; i < min(found.end, cut); i++ {
			data[i] = mask
		}
	}
	return data[:cut]
}

// Reader scrubs a stream. Each read returns as soon as anything can be passed on.
// If source fails, the pending bytes are dropped.
func (secrets Secrets) Reader(source io.Reader) io.Reader {
	return &reader{source: source, stream: stream{secrets: secrets}}
}

type reader struct {
	source io.Reader
	stream stream
	ready  []byte
	err    error
}

func (r *reader) Read(p []byte) (int, error) {
	for len(r.ready) == 0 && r.err == nil && len(p) > 0 {
		var n int
		n, r.err = r.source.Read(p)
		// ready is either the start of p, which the copy below empties, or not in p.
		r.ready = r.stream.push(p[:n], errors.Is(r.err, io.EOF))
	}
	n := copy(p, r.ready)
	if r.ready = r.ready[n:]; len(r.ready) > 0 {
		return n, nil
	}
	return n, r.err
}
