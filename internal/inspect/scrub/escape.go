package scrub

import (
	"html"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	// introducers are the bytes that begin an escape.
	introducers = `\%&`
	// escapeBytes are all that an escape is made of, but for the punctuation after a backslash.
	escapeBytes = introducers + "#;{}0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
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
	case introducer == '%' && rest[0] == 'u':
		return digits(rest, 1, 4, 16)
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
