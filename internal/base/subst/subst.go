// Package subst puts inputs into single values of a file that has already been parsed, so
// that no input can add a key or an item. Each input is escaped for the place that the value
// has, such as a URL or a pattern, so that it cannot add syntax inside the value either.
package subst

import (
	"errors"
	"strings"
)

// Template is a value as its author wrote it: text, with references between.
type Template []Part

// Part is a reference if it has a Name, and otherwise text.
type Part struct{ Name, Text string }

// Parse finds each ${name} in a value. "$${" stands for "${" itself. The caller checks the names.
func Parse(text string) (Template, error) {
	var t Template
	for text != "" {
		before, after, found := strings.Cut(text, "${")
		if found && strings.HasSuffix(before, "$") {
			t, text = append(t, Part{Text: before + "{"}), after
			continue
		}
		if before != "" {
			t = append(t, Part{Text: before})
		}
		if !found {
			break
		}
		name, rest, closed := strings.Cut(after, "}")
		if !closed || name == "" {
			return nil, errors.New("a reference is incomplete; write ${name}, or $${ for the characters themselves")
		}
		t, text = append(t, Part{Name: name}), rest
	}
	return t, nil
}

// Fill replaces each reference by what value gives for its name. Values are not searched for references.
func (t Template) Fill(value func(name string) Text) Text {
	var filled Text
	for _, part := range t {
		if part.Name == "" {
			filled = append(filled, Piece{Kind: Literal, Text: part.Text})
		} else {
			filled = append(filled, value(part.Name)...)
		}
	}
	return filled
}

// Text is a filled Template. It keeps inputs apart from the author's text until its place is known.
type Text []Piece

// Piece is the author's text, one input, or a choice between texts.
type Piece struct {
	Kind Kind
	Text string
	// Choices is set for a list in the middle of a value. Only a Pattern and Prose take one.
	Choices []Text
}

// Kind says what a piece may mean in a URL.
type Kind int

// The kinds. The zero value means the least.
const (
	// Segment is one segment of a path, or one label of a host name.
	Segment Kind = iota
	// Path is one or more segments.
	Path
	// Host is a host, and may have a port.
	Host
	// Address is an http or https URL with no wildcard, password or query.
	Address
	// Wildcard is an Address or a Host that may have wildcards.
	Wildcard
	// Literal is the author's own text, which is never escaped.
	Literal
)
