// Package tokencount reads how many tokens a model API says that a response used.
package tokencount

// Tokens is written each chunk of one decoded response body, JSON or
// server-sent events, and reads the usage that Anthropic's, OpenAI's and Google's
// APIs report. Its memory is fixed. The zero value is ready; it is not safe for
// concurrent use.
type Tokens struct {
	format format
	// field counts the bytes of dataField that the line began with, or is
	// otherField.
	field   int
	afterCR bool
	scanner scanner
}

type format int

const (
	undecided format = iota
	document
	events
)

const (
	dataField  = "data:"
	otherField = -1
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
	afterCR := t.afterCR
	t.afterCR = b == '\r'
	switch {
	case b == '\n' && afterCR:
	case b == '\n' || b == '\r':
		if t.field == 0 {
			t.scanner = scanner{usage: t.scanner.usage}
		}
		t.field = 0
	case t.field == len(dataField):
		t.scanner.step(b)
	case t.field != otherField && b == dataField[t.field]:
		t.field++
	default:
		t.field = otherField
	}
}

// Total returns input, cache and output tokens together, and whether the body
// has reported any count so far. It never falls.
func (t *Tokens) Total() (tokens int64, reported bool) {
	return t.scanner.usage.total(), t.scanner.usage.reported
}
