// Package tokencount reads how many tokens a model API says that a response used.
package tokencount

import "github.com/egress-pep/egress-pep/internal/base/sse"

// Tokens is written each chunk of one decoded response body, JSON or
// server-sent events, and reads the usage that Anthropic's, OpenAI's and Google's
// APIs report. Its memory is fixed. The zero value is ready; it is not safe for
// concurrent use.
type Tokens struct {
	format  format
	lexer   sse.Lexer
	scanner scanner
}

type format int

const (
	undecided format = iota
	document
	events
)

// Write never fails.
func (t *Tokens) Write(chunk []byte) (int, error) {
	for _, b := range chunk {
		if t.format == undecided {
			switch b {
			case ' ', '\t', '\r', '\n', 0xEF, 0xBB, 0xBF: // space, or a byte order mark
				continue
			case '{':
				t.format = document
			case '[':
				// Gemini streams a list unless it is asked for events. Each element is read as a document.
				t.format = document
				continue
			default:
				t.format = events
			}
		}
		if t.format == document {
			t.scanner.step(b)
		} else {
			t.stepEvents(b)
		}
	}
	return len(chunk), nil
}

// stepEvents hands the scanner the data of each event as a document of its own.
func (t *Tokens) stepEvents(b byte) {
	if kind := t.lexer.Step(b); kind == sse.Data {
		t.scanner.step(b)
	} else if kind == sse.EndOfEvent {
		t.scanner = scanner{usage: t.scanner.usage}
	}
}

// Total returns input, cache and output tokens together, and whether the body
// has reported any count so far. It never falls.
func (t *Tokens) Total() (tokens int64, reported bool) {
	return t.scanner.usage.total(), t.scanner.usage.reported
}
