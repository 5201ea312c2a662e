// Package safetext renders values for people. Text that an agent may have
// written comes out inert: nothing in it can move a cursor, reorder a line or
// hide from the reader.
package safetext

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

// shortBytes bounds a name or value that is echoed in a message or a record.
const shortBytes = 200

// Line escapes control, direction and invisible characters, and the backslash,
// so that the result reads one way only.
func Line(text string) string { return escape(text, true) }

// Message is Line for text whose untrusted parts are already escaped: it keeps
// backslashes and line breaks.
func Message(text string) string { return escape(text, false) }

// OneLine is Message with each run of white space made one space.
func OneLine(message string) string { return Message(strings.Join(strings.Fields(message), " ")) }

// Short is Line, cut to a length that suits a message.
func Short(text string) string { return Line(Clip(text)) }

// Quote is Short in double quotes.
func Quote(text string) string {
	return `"` + strings.ReplaceAll(Short(text), `"`, `\"`) + `"`
}

// Clip cuts text to a length that suits a message, and marks the cut.
func Clip(text string) string {
	if len(text) <= shortBytes {
		return text
	}
	return strings.ToValidUTF8(text[:shortBytes], "") + "..."
}

func escape(text string, exact bool) string {
	// Every key of every YAML file comes through here, and nearly all are plain.
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' || r == '\\' }) {
		return text
	}
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&out, `\x%02x`, text[0])
		case r == '\\' && exact:
			out.WriteString(`\\`)
		case r == '\n' && !exact, !hidden(r):
			out.WriteRune(r)
		default:
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
		text = text[size:]
	}
	return out.String()
}

// hidden reports a character that a terminal would act on or would not show.
func hidden(r rune) bool {
	const brailleBlank = '\u2800'
	if r < utf8.RuneSelf {
		return !unicode.IsPrint(r)
	}
	return !unicode.IsPrint(r) || r == brailleBlank ||
		unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// Duration writes a length of time the way a Mission file does.
func Duration(d time.Duration) string {
	if d < time.Second {
		return d.String()
	}
	var out strings.Builder
	for _, unit := range []struct {
		length time.Duration
		symbol string
	}{{24 * time.Hour, "d"}, {time.Hour, "h"}, {time.Minute, "m"}, {time.Second, "s"}} {
		if d >= unit.length {
			fmt.Fprintf(&out, "%d%s", d/unit.length, unit.symbol)
			d %= unit.length
		}
	}
	return out.String()
}

// Count writes a number with its noun: "1 call", "3 calls".
func Count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// JSON respells the hidden characters of a JSON text as escapes. Its meaning is
// the same, and a terminal can show it.
func JSON(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r < ' ' || !hidden(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

var plainName = lazy.Regexp(`^[\pL\pN_.$@:\[\]-]{1,64}$`)

// Name returns a parameter's name for a message or a record. Anything else in a
// name's place is withheld: it is most likely a body that was misread as a form.
func Name(name string) string {
	if !plainName().MatchString(name) {
		return "(withheld)"
	}
	return Line(name)
}
