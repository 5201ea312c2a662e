package toolfilter

import (
	"bytes"
	"errors"
	"io"

	"github.com/egress-pep/egress-pep/internal/base/sse"
)

// stream filters server-sent events, and passes each on as soon as it is complete.
type stream struct {
	io.Closer
	events *sse.Reader
	keep   func(string) bool
	ready  []byte
	err    error
}

func newStream(body io.ReadCloser, keep func(string) bool) *stream {
	return &stream{Closer: body, events: sse.NewReader(body, maxMessage), keep: keep}
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.ready) == 0 && s.err == nil {
		s.ready, s.err = s.nextEvent()
	}
	n := copy(p, s.ready)
	s.ready = s.ready[n:]
	return n, s.err
}

func (s *stream) nextEvent() ([]byte, error) {
	event, err := s.events.Next()
	switch {
	case errors.Is(err, sse.ErrTooLarge):
		err = errTooLarge
	// Servers send an event with empty data to give the client an id to resume from.
	case len(bytes.TrimSpace(event.Data)) > 0:
		event.Data, err = filterMessages(event.Data, s.keep)
	}
	if err != nil {
		return nil, err
	}
	return event.Append(nil), nil
}
