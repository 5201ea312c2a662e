// Package sse parses server-sent events (the HTML standard, section 9.2.6). A Reader
// returns whole events. The Lexer under it needs no memory for them, and is given its bytes.
package sse

// Kind is what one byte is to a stream.
type Kind int

// The kinds of byte.
const (
	// Ignored is the LF of a CRLF, or part of a byte order mark.
	Ignored Kind = iota
	// Data is part of the value of a data field.
	Data
	// Other is any other part of a line.
	Other
	// EndOfData ends a data field's line, and EndOfLine any other line that is not empty.
	EndOfData
	EndOfLine
	// EndOfEvent ends an empty line.
	EndOfEvent
)

// dataPrefix starts a data field. The space is optional, and so is the colon if no value follows.
const (
	dataName   = "data"
	dataPrefix = dataName + ": "
	otherLine  = -1
)

// Lexer classifies the bytes of a stream. The zero value is at the stream's start.
type Lexer struct {
	// matched counts the bytes of dataPrefix that the line began with, or is otherLine.
	matched int
	afterCR bool
}

// Step takes the next byte.
func (l *Lexer) Step(b byte) Kind {
	afterCR := l.afterCR
	l.afterCR = b == '\r'
	switch {
	case b == '\n' && afterCR:
		return Ignored
	case b == '\n' || b == '\r':
		return l.endLine()
	case l.matched == len(dataPrefix):
		return Data
	case l.matched == otherLine:
	case b == dataPrefix[l.matched]:
		l.matched++
	case l.matched == len(dataName+":"):
		l.matched = len(dataPrefix)
		return Data
	// A mark is skipped on every line, since some client might, and then see data behind it.
	case l.matched == 0 && (b == 0xEF || b == 0xBB || b == 0xBF):
		return Ignored
	default:
		l.matched = otherLine
	}
	return Other
}

func (l *Lexer) endLine() Kind {
	matched := l.matched
	l.matched = 0
	switch {
	case matched == 0:
		return EndOfEvent
	case matched >= len(dataName):
		return EndOfData
	}
	return EndOfLine
}
