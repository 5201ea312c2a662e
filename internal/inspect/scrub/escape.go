package scrub

import (
	"bytes"
	"encoding/binary"
	"html"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// introducers are the bytes that begin an escape.
	introducers = `\%&`
	// maxNesting is how many times one character may have been escaped, as in %252B.
	maxNesting = 4
	// maxEntityBytes allows for the longest name that HTML gives a character.
	maxEntityBytes = 32
	maxDigits      = 8

	// These stand in for an escape's length.
	noEscape = 0
	cutShort = -1
)

func isIntroducer(r rune) bool { return r == '\\' || r == '%' || r == '&' }

// unescape reads what follows an introducer, and returns the character and the bytes that it took.
func unescape(introducer rune, rest []byte) (rune, int) {
	switch {
	case len(rest) == 0:
		return 0, cutShort
	case introducer == '%':
		return digits(rest, 0, 2, 16)
	case introducer == '&':
		return entity(rest)
	}
	switch rest[0] {
	case 'u':
		return unicodeEscape(rest)
	case 'U':
		return digits(rest, 1, 8, 16)
	case 'x':
		return digits(rest, 1, 2, 16)
	case '0', '1', '2', '3':
		return digits(rest, 0, 3, 8)
	}
	if i := strings.IndexByte("bfnrt", rest[0]); i >= 0 {
		return rune("\b\f\n\r\t"[i]), 1
	}
	// Shells, regular expressions and Markdown put a backslash before any punctuation.
	if b := rest[0]; ' ' <= b && b <= '~' && digit(b) == notDigit {
		return rune(b), 1
	}
	return 0, noEscape
}

const notDigit = 36

// digit gives letters their values in base 36.
func digit(b byte) rune {
	switch letter := b | 0x20; {
	case '0' <= b && b <= '9':
		return rune(b - '0')
	case 'a' <= letter && letter <= 'z':
		return rune(letter-'a') + 10
	}
	return notDigit
}

// digits reads exactly count digits after skip bytes.
func digits(text []byte, skip, count int, base rune) (value rune, length int) {
	for i := skip; i < skip+count; i++ {
		if i >= len(text) {
			return 0, cutShort
		}
		if digit(text[i]) >= base || value > utf8.MaxRune {
			return 0, noEscape
		}
		value = value*base + digit(text[i])
	}
	return value, skip + count
}

// digitsUntil reads the digits between skip bytes and a closing one.
func digitsUntil(text []byte, skip int, closing byte, base rune) (rune, int) {
	for count := 1; count <= maxDigits; count++ {
		value, length := digits(text, skip, count, base)
		switch {
		case length <= noEscape:
			return 0, length
		case length == len(text):
			return 0, cutShort
		case text[length] == closing:
			return value, length + 1
		}
	}
	return 0, noEscape
}

// unicodeEscape reads u002b, u{2b}, or a surrogate pair.
func unicodeEscape(text []byte) (rune, int) {
	if len(text) > 1 && text[1] == '{' {
		return digitsUntil(text, 2, '}', 16)
	}
	high, length := digits(text, 1, 4, 16)
	if !utf16.IsSurrogate(high) {
		return high, length
	}
	if next := text[length:min(length+2, len(text))]; string(next) != `\u`[:len(next)] {
		return 0, noEscape
	}
	low, length := digits(text, length+2, 4, 16)
	return utf16.DecodeRune(high, low), length
}

// entity reads #43;, #x2b; or plus;.
func entity(text []byte) (rune, int) {
	if text[0] == '#' {
		if len(text) > 1 && text[1]|0x20 == 'x' {
			return digitsUntil(text, 2, ';', 16)
		}
		return digitsUntil(text, 1, ';', 10)
	}
	for i, b := range text[:min(len(text), maxEntityBytes)] {
		if b == ';' {
			return namedEntity(text[:i+1])
		}
		if digit(b) == notDigit {
			return 0, noEscape
		}
	}
	if len(text) < maxEntityBytes {
		return 0, cutShort
	}
	return 0, noEscape
}

func namedEntity(name []byte) (rune, int) {
	// Pages are full of these four, and the library allocates.
	for i, common := range [...]string{"amp;", "lt;", "gt;", "quot;"} {
		if string(name) == common {
			return rune(`&<>"`[i]), len(name)
		}
	}
	text := html.UnescapeString("&" + string(name))
	if r, size := utf8.DecodeRuneInString(text); size == len(text) {
		return r, len(name)
	}
	return 0, noEscape
}

// reading is a character that an escape may stand for, and where the escape then ends.
type reading struct {
	char rune
	end  int
}

// readings returns each way to read the escape at a place: %252B is a percent sign
// that 2B follows, or a plus. open says that more data could add another.
func readings(data []byte, at int) (all [maxNesting]reading, count int, open bool) {
	for char, end := rune(data[at]), at+1; count < maxNesting && isIntroducer(char); count++ {
		var length int
		if char, length = unescape(char, data[end:]); length <= noEscape {
			return all, count, length == cutShort
		}
		end += length
		all[count] = reading{char, end}
	}
	return all, count, false
}

// findEscaped appends the occurrences that have an escape in them, and returns where the
// first one starts that more data could complete. It works outward from an occurrence's
// first escape, so data without escapes costs only the search for introducers.
func (m *Matcher) findEscaped(data []byte, found []span) (_ []span, unfinished int) {
	// Binary data is full of introducers. But any spelling of a text in ASCII covers one of
	// these samples, so only the surroundings of samples in ASCII need to be searched.
	const sampleBytes, highBits = 8, 0x8080808080808080
	stride := m.stride + MinBytes - sampleBytes
	if stride < sampleBytes || m.beyondASCII {
		return m.findEscapedIn(data, span{0, len(data)}, found, len(data))
	}
	unfinished = len(data)
	for at := 0; ; at += stride {
		for at+sampleBytes <= len(data) && binary.LittleEndian.Uint64(data[at:])&highBits != 0 {
			at += stride
		}
		start := max(0, at-stride)
		for at+sampleBytes <= len(data) && binary.LittleEndian.Uint64(data[at:])&highBits == 0 {
			at += stride
		}
		found, unfinished = m.findEscapedIn(data, span{start, min(at+sampleBytes, len(data))}, found, unfinished)
		if at+sampleBytes > len(data) {
			return found, unfinished
		}
	}
}

// findEscapedIn is findEscaped for the occurrences whose first escape begins in a part of data.
func (m *Matcher) findEscapedIn(data []byte, in span, found []span, unfinished int) ([]span, int) {
	for _, introducer := range []byte(introducers) {
		for at := in.start; ; at++ {
			skipped := bytes.IndexByte(data[at:in.end], introducer)
			if skipped < 0 {
				break
			}
			at += skipped
			all, count, open := readings(data, at)
			if open {
				unfinished = min(unfinished, at-m.partialMatch(data[:at]))
			}
			for _, r := range all[:count] {
				if m.contains[r.char&0xff] || r.char >= utf8.RuneSelf {
					found, unfinished = m.findAround(data, at, r.char, found, unfinished)
				}
			}
		}
	}
	return found, unfinished
}

// findAround tries each place in a text where the first escape could stand for char.
func (m *Matcher) findAround(data []byte, at int, char rune, found []span, unfinished int) ([]span, int) {
	try := func(text []byte, offset int) {
		if !bytes.HasSuffix(data[:at], text[:offset]) {
			return
		}
		end, open := follow(data, text, progress{at, offset})
		if end > 0 {
			found = append(found, span{at - offset, end})
		}
		if open {
			unfinished = min(unfinished, at-offset)
		}
	}
	var encoded [utf8.UTFMax]byte
	firsts := utf8.AppendRune(encoded[:0], char)[:1]
	if utf8.RuneSelf <= char && char <= 0xff {
		firsts = append(firsts, byte(char))
	}
	for _, first := range firsts {
		for _, text := range m.byFirst[first] {
			try(text, 0)
		}
		if at > 0 && m.contains[first] {
			for _, s := range m.pairs[[2]byte{data[at-1], first}] {
				try(s.text, s.offset)
			}
		}
	}
	return found, unfinished
}

// progress says that the data before at spells the first matched bytes of a text.
type progress struct{ at, matched int }

// follow returns the furthest end of a spelling of text, or zero, and whether more data could give another.
func follow(data, text []byte, from progress) (end int, open bool) {
	// There are several ways only where the text itself has an introducer. Taking the
	// earliest first lets those that meet be merged, so their number stays small.
	ways := append(make([]progress, 0, 2*maxNesting), from)
	for len(ways) > 0 {
		var p progress
		switch p, ways = takeEarliest(ways); {
		case p.matched == len(text):
			end = p.at
			continue
		case p.at == len(data):
			open = true
			continue
		case data[p.at] == text[p.matched]:
			ways = append(ways, progress{p.at + 1, p.matched + 1})
		}
		all, count, cut := readings(data, p.at)
		open = open || cut
		for _, r := range all[:count] {
			// An escape may stand for one byte, or for a character in UTF-8.
			if r.char == rune(text[p.matched]) {
				ways = append(ways, progress{r.end, p.matched + 1})
			}
			if char, size := utf8.DecodeRune(text[p.matched:]); size > 1 && char == r.char {
				ways = append(ways, progress{r.end, p.matched + size})
			}
		}
	}
	return end, open
}

// takeEarliest removes the way that has read least, and its duplicates.
func takeEarliest(ways []progress) (earliest progress, rest []progress) {
	earliest, rest = ways[0], ways[:0]
	for _, way := range ways {
		if way.at < earliest.at {
			earliest = way
		}
	}
	for _, way := range ways {
		if way != earliest {
			rest = append(rest, way)
		}
	}
	return earliest, rest
}
