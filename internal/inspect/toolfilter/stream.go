package toolfilter

import (
	"bufio"
	"bytes"
	"io"
)

// stream filters server-sent events. It reads no further than the event that it
// is about to pass on.
type stream struct {
	io.Closer
	source  *bufio.Reader
	keep    func(string) bool
	afterCR bool
	ready   bytes.Buffer
	err     error
}

func newStream(body io.ReadCloser, keep func(string) bool) *stream {
	return &stream{Closer: body, source: bufio.NewReader(body), keep: keep}
}

func (s *stream) Read(p []byte) (int, error) {
	if s.ready.Len() == 0 && s.err == nil {
		s.err = s.nextEvent()
	}
	if s.ready.Len() > 0 {
		return s.ready.Read(p)
	}
	return 0, s.err
}

// nextEvent makes one event ready. An event that the stream ends in the middle of
// is dropped, as the HTML standard has clients do.
func (s *stream) nextEvent() error {
	var fields, data []byte
	for {
		line, err := s.readLine(maxMessage - len(fields) - len(data))
		if err != nil {
			return err
		}
		if len(line) == 0 {
			return s.emit(fields, data)
		}
		// A client skips a byte order mark, and would see a data field behind it.
		line = bytes.TrimLeft(line, "\uFEFF")
		switch name, value, _ := bytes.Cut(line, []byte(":")); {
		case string(name) == "data":
			data = append(append(data, bytes.TrimPrefix(value, []byte(" "))...), '\n')
		case len(name) == 0 && len(fields)+len(data) == 0:
			// A keep-alive comment need not be followed by an empty line.
			s.ready.Write(line)
			return s.ready.WriteByte('\n')
		default:
			fields = append(append(fields, line...), '\n')
		}
	}
}

func (s *stream) emit(fields, data []byte) (err error) {
	// Servers send an event with empty data to give the client an id to resume from.
	if len(bytes.TrimSpace(data)) > 0 {
		if data, err = filterMessages(data, s.keep); err != nil {
			return err
		}
	}
	s.ready.Write(fields)
	for line := range bytes.Lines(data) {
		s.ready.WriteString("data: ")
		s.ready.Write(bytes.TrimSuffix(line, []byte("\n")))
		s.ready.WriteByte('\n')
	}
	return s.ready.WriteByte('\n')
}

// readLine reads up to a CR, an LF or both.
func (s *stream) readLine(limit int) (line []byte, err error) {
	for len(line) <= limit {
		b, err := s.source.ReadByte()
		if err != nil {
			return nil, err
		}
		afterCR := s.afterCR
		s.afterCR = b == '\r'
		switch {
		case b == '\n' && afterCR:
		case b == '\n' || b == '\r':
			return line, nil
		default:
			line = append(line, b)
		}
	}
	return nil, errTooLarge
}
