package sse

import (
	"bufio"
	"bytes"
	"errors"
	"io"
)

// ErrTooLarge means that an event is larger than its Reader's limit.
var ErrTooLarge = errors.New("an event is too large")

// Event is one event, or a comment that came between two.
type Event struct {
	// Data has the value of each data field, and Fields every other line as it was sent.
	// Each of their lines ends in LF.
	Data, Fields []byte
	// IsComment marks a comment between events. It is returned at once, because a
	// keep-alive need not be followed by an empty line.
	IsComment bool
}

// Field returns the last value of a field other than data, or "".
func (e Event) Field(name string) (value string) {
	for line := range bytes.Lines(e.Fields) {
		if field, rest, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(":")); string(field) == name {
			value = string(bytes.TrimPrefix(rest, []byte(" ")))
		}
	}
	return value
}

// Append adds the event to a stream.
func (e Event) Append(stream []byte) []byte {
	if stream = append(stream, e.Fields...); e.IsComment {
		return stream
	}
	for line := range bytes.Lines(e.Data) {
		stream = append(append(append(stream, dataPrefix...), bytes.TrimSuffix(line, []byte("\n"))...), '\n')
	}
	return append(stream, '\n')
}

// Reader reads events. It never waits for a byte beyond the event that it returns.
type Reader struct {
	source   *bufio.Reader
	lexer    Lexer
	maxBytes int
}

// NewReader returns a Reader for events of up to maxBytes.
func NewReader(source io.Reader, maxBytes int) *Reader {
	return &Reader{source: bufio.NewReader(source), maxBytes: maxBytes}
}

// Next returns the next event. One that the stream ends in the middle of is dropped, as
// the standard requires.
func (r *Reader) Next() (e Event, err error) {
	for lineStart := 0; len(e.Fields)+len(e.Data) <= r.maxBytes; {
		b, err := r.source.ReadByte()
		if err != nil {
			return Event{}, err
		}
		switch r.lexer.Step(b) {
		case Ignored:
		case Data:
			e.Data = append(e.Data, b)
		case Other:
			e.Fields = append(e.Fields, b)
		case EndOfData:
			e.Data, e.Fields = append(e.Data, '\n'), e.Fields[:lineStart]
		case EndOfLine:
			e.Fields = append(e.Fields, '\n')
			if e.IsComment = e.Fields[0] == ':' && lineStart == 0 && e.Data == nil; e.IsComment {
				return e, nil
			}
			lineStart = len(e.Fields)
		case EndOfEvent:
			return e, nil
		}
	}
	return Event{}, ErrTooLarge
}
