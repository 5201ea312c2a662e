package terminal

import (
	"bytes"
	"unicode/utf8"
)

const (
	escape = 0x1b
	// maxTokenBytes has room for an inline image. A longer token is passed on in parts.
	maxTokenBytes = 8 << 20
)

// tokenLength returns the length of the escape sequence or the run of text at the start of output, or 0 if it is not whole yet.
func tokenLength(output []byte) int {
	if output[0] != escape {
		if end := bytes.IndexByte(output, escape); end >= 0 {
			return end
		}
		for cut := 1; cut < utf8.UTFMax && cut <= len(output); cut++ {
			if last := output[len(output)-cut:]; utf8.RuneStart(last[0]) && !utf8.FullRune(last) {
				return len(output) - cut
			}
		}
		return len(output)
	}
	if len(output) == 1 {
		return 0
	}
	// The last byte of a sequence is one from here to "~".
	start, lowestFinal := 1, byte('0')
	switch output[1] {
	case '[':
		start, lowestFinal = 2, '@'
	case ']', 'P', 'X', '^', '_':
		return stringLength(output)
	}
	for i := start; i < len(output); i++ {
		if output[i] == escape {
			return i
		} else if output[i] >= lowestFinal || output[i] == 0x18 || output[i] == 0x1a {
			return i + 1
		}
	}
	return 0
}

// stringLength ends a string where terminals do: at a bell, a cancel or any escape.
func stringLength(output []byte) int {
	switch end := 2 + bytes.IndexAny(output[2:], "\a\x18\x1a\x1b"); {
	case end < 2 || (output[end] == escape && end+1 == len(output)):
		return 0
	case output[end] != escape:
		return end + 1
	case output[end+1] == '\\':
		return end + 2
	default:
		return end
	}
}
