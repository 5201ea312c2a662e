package subst

import (
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

// Place is the syntax of the value that inputs go into.
type Place int

// The places. The zero value takes no input.
const (
	Fixed Place = iota
	// Plain is a value with no syntax of its own.
	Plain
	// Prose is for people. Choices are joined by "or".
	Prose
	// Pattern is RE2. An input matches only itself, and choices become alternatives.
	Pattern
	// URL is a grant's URL, or a host alone. What an input may be there depends on its Kind.
	URL
	// JSON is JSON or GraphQL. An input is escaped inside a string, and is one name or number outside.
	JSON
	// Word is a list with spaces between its entries, of which an input cannot start another.
	Word
)

const (
	hostForm      = `(?:[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::[0-9]+)?`
	pathCharacter = `[\w.~!$&'()+,;=:@%/-]`
)

var (
	label = lazy.Regexp(`^[\w-]+$`)
	token = lazy.Regexp(`^(?:\w+|-?[0-9]+(?:\.[0-9]+)?)$`)
	word  = lazy.Regexp(`^[\w./@+-]+$`)
	// openCount matches a repetition such as {2, that has not been closed.
	openCount = lazy.Regexp(`(?:^|[^\\])(?:\\\\)*\{[0-9,]*$`)

	forms = map[Kind]func() *regexp.Regexp{
		Host:     lazy.Regexp(`^` + hostForm + `$`),
		Address:  lazy.Regexp(`^https?://` + hostForm + `(?:/` + pathCharacter + `*)?$`),
		Wildcard: lazy.Regexp(`^(?:https?://)?(?:\*\.)?` + hostForm + `(?:/(?:\*|` + pathCharacter + `)*)?$`),
	}
)

// Accepts reports whether text has the form of the kind.
func (k Kind) Accepts(text string) bool { return forms[k] == nil || forms[k]().MatchString(text) }

// TakesChoices reports whether a list can stand in the middle of such a value.
func (p Place) TakesChoices() bool { return p == Pattern || p == Prose }

// In returns the text with each input escaped for the place. An error does not quote the
// input, which may hold a password.
func (t Text) In(place Place) (string, error) {
	var out strings.Builder
	for _, piece := range t {
		text, err := piece.in(place, out.String())
		if err != nil {
			return "", err
		}
		out.WriteString(text)
	}
	return out.String(), nil
}

func (p Piece) in(place Place, before string) (string, error) {
	switch {
	case place == Pattern && (p.Choices != nil || p.Kind != Literal) && !takesLiteral(before):
	case p.Choices != nil:
		return joinChoices(p.Choices, place)
	case p.Kind == Literal, place == Plain, place == Prose:
		return p.Text, nil
	case place == Pattern:
		return regexp.QuoteMeta(p.Text), nil
	case place == URL:
		return p.inURL(before)
	case place == JSON && endsInString(before):
		quoted, err := json.Marshal(p.Text)
		return string(quoted[1 : len(quoted)-1]), err
	case place == JSON && token().MatchString(p.Text), place == Word && word().MatchString(p.Text):
		return p.Text, nil
	}
	return "", errors.New("an input would be read as syntax here; give one name or number, or move its reference")
}

func joinChoices(choices []Text, place Place) (_ string, err error) {
	if len(choices) == 0 || !place.TakesChoices() {
		return "", errors.New("a list cannot stand here; give one value")
	}
	texts := make([]string, len(choices))
	for i := 0; err == nil && i < len(choices); i++ {
		texts[i], err = choices[i].In(place)
	}
	if place == Pattern {
		return "(?:" + strings.Join(texts, "|") + ")", err
	}
	return strings.Join(texts, " or "), err
}

// takesLiteral reports whether quoted text stands for itself after the start of a pattern. It asks
// the parser, which reads "**" as a repeated operator there, and not in a class, an escape or a name.
func takesLiteral(start string) bool {
	_, err := syntax.Parse(start+"x**", syntax.Perl)
	mistake, _ := errors.AsType[*syntax.Error](err)
	return mistake != nil && mistake.Code == syntax.ErrInvalidRepeatOp && !openCount().MatchString(start)
}

func endsInString(text string) (inside bool) {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			inside = !inside
		}
	}
	return inside
}

func (p Piece) inURL(before string) (string, error) {
	_, host, hasScheme := strings.Cut(before, "://")
	if !hasScheme {
		host = before
	}
	switch {
	case strings.Contains(host, "/"), p.Kind == Path && host != "" && strings.HasPrefix(p.Text, "/"):
		return p.inPath()
	case host != "" && !strings.ContainsAny(host[len(host)-1:], ".-:"):
		// It would lengthen the author's name, from example.com to example.community.
	case p.Kind == Host && Host.Accepts(p.Text), label().MatchString(p.Text):
		return p.Text, nil
	case (p.Kind == Address || p.Kind == Wildcard) && before == "" && p.Kind.Accepts(p.Text):
		return p.Text, nil
	}
	return "", errors.New("an input would change the URL's host; give one whole label of a host name, or declare the input's type as host or url")
}

func (p Piece) inPath() (string, error) {
	segments := strings.Split(p.Text, "/")
	// Servers decode a path, so percent-encoding would not make these harmless.
	if strings.Trim(p.Text, "/") == "" || strings.Contains(p.Text, "*") || slices.Contains(segments, ".") || slices.Contains(segments, "..") {
		return "", errors.New(`an input in a URL's path is empty, has a * or has a segment "." or ".."; give it a plain name`)
	}
	if p.Kind != Path {
		return url.PathEscape(p.Text), nil
	}
	for i, segment := range segments {
		segments[i] = url.PathEscape(segment)
	}
	return strings.Join(segments, "/"), nil
}
