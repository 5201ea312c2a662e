package sse

import (
	"bytes"
	"io"
)

// Filter returns a stream whose events have the data that change makes of theirs. It passes each
// on as soon as it is complete. An error of change, or an event over maxBytes, ends the stream.
func Filter(stream io.ReadCloser, maxBytes int, change func(data []byte) ([]byte, error)) io.ReadCloser {
	return &filter{Closer: stream, events: NewReader(stream, maxBytes), change: change}
}

type filter struct {
	io.Closer
	events *Reader
	change func([]byte) ([]byte, error)
	ready  []byte
	err    error
}

func (f *filter) Read(p []byte) (int, error) {
	if len(f.ready) == 0 && f.err == nil {
		f.ready, f.err = f.next()
	}
	n := copy(p, f.ready)
	f.ready = f.ready[n:]
	return n, f.err
}

func (f *filter) next() ([]byte, error) {
	event, err := f.events.Next()
	// Servers send an event with empty data to give the client an id to resume from.
	if len(bytes.TrimSpace(event.Data)) > 0 {
		event.Data, err = f.change(event.Data)
	}
	if err != nil {
		return nil, err
	}
	return event.Append(nil), nil
}
