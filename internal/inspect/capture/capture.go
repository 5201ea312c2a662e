// Package capture finds the values that a grant's capture key keeps, and spells them for the store.
// The store has only digests, which differ from one family to the next.
package capture

import (
	"bytes"
	"errors"
	"io"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/egress-pep/egress-pep/internal/base/digest"
	"github.com/egress-pep/egress-pep/mission"
)

// MaxValues bounds both the values that a family has captured, and those that it is known to have sent.
const MaxValues = 100_000

// Value is a captured value as it is stored.
type Value struct {
	Digest, Source string
	// Suspects has digests of sent values. If the family has any of them, it may have planted this one.
	Suspects []string
}

// Digest is the key of a value under a capture's full name.
func Digest(family, name, text string) string {
	return digest.Printf("%s captured %q %q", family, name, text)
}

// NewValue takes a capture that has its full name, and the host that returned the text.
func NewValue(family string, host mission.Host, c mission.Capture, text string) Value {
	v := Value{Digest: Digest(family, c.Name, text), Source: c.Source, Suspects: []string{SentDigest(family, fold(text)), SentAnything(family)}}
	// No body can plant what the service assigns, and an upload's id must stay usable.
	if !c.Trusted {
		v.Suspects = append(v.Suspects, SentUnread(family, host))
	}
	return v
}

// ErrNotJSON is for a document that does not parse, or that repeats a key and so has two readings.
var ErrNotJSON = errors.New("the response is not well-formed JSON")

// InJSON calls found with each string and number that a capture's path leads to. Its error voids those calls.
func InJSON(document []byte, captures []mission.Capture, found func(c mission.Capture, text string)) error {
	w := walker{jsontext.NewDecoder(bytes.NewBuffer(bytes.TrimPrefix(document, []byte("\uFEFF")))), found}
	if w.walk(captures, 0) != nil {
		return ErrNotJSON
	}
	if _, err := w.ReadToken(); !errors.Is(err, io.EOF) {
		return ErrNotJSON
	}
	return nil
}

// walker relies on jsontext to bound the depth.
type walker struct {
	*jsontext.Decoder
	found func(mission.Capture, string)
}

// walk reads one value, to which the first depth keys of each capture have led.
func (w walker) walk(captures []mission.Capture, depth int) error {
	if len(captures) == 0 {
		return w.SkipValue()
	}
	token, err := w.ReadToken()
	switch kind := token.Kind(); kind {
	case '[':
		for err == nil && w.PeekKind() != ']' {
			err = w.walk(captures, depth)
		}
	case '{':
		for err == nil && w.PeekKind() != '}' {
			if token, err = w.ReadToken(); err == nil {
				err = w.walk(below(captures, depth, token.String()), depth+1)
			}
		}
	case '"', '0':
		value := mission.Value{Kind: mission.String, Text: token.String()}
		if kind == '0' {
			value.Kind = mission.Number
		}
		for _, c := range captures {
			if text, ok := value.Captured(); ok && len(c.Keys) == depth {
				w.found(c, text)
			}
		}
		return nil
	default:
		return err
	}
	if err == nil {
		_, err = w.ReadToken()
	}
	return err
}

func below(captures []mission.Capture, depth int, key string) (matching []mission.Capture) {
	for _, c := range captures {
		if depth < len(c.Keys) && (c.Keys[depth] == key || c.Keys[depth] == "*") {
			matching = append(matching, c)
		}
	}
	return matching
}
