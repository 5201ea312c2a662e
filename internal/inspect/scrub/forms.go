package scrub

import (
	"encoding/base64"
	"slices"
	"strings"
)

// minBase64Bytes keeps a short secret's fragments from matching ordinary text.
const minBase64Bytes = 8

// Forms returns a secret as it is, and as the encodings that change it as a whole give it.
// A Matcher finds each of them however its characters are escaped.
func Forms(secret string) []string {
	// Padding is no part of the secret, and forms confuse a space with a plus.
	forms := append(base64Forms(secret), secret, strings.TrimRight(secret, "="), asLatin1(secret), strings.ReplaceAll(secret, " ", "+"), strings.ReplaceAll(secret, "+", " "))
	slices.Sort(forms)
	return slices.Compact(forms)
}

// asLatin1 is what a server that reads headers as Latin-1 writes back in UTF-8.
func asLatin1(text string) string {
	runes := make([]rune, len(text))
	for i, b := range []byte(text) {
		runes[i] = rune(b)
	}
	return string(runes)
}

// base64Forms returns the characters that the secret alone determines, at each of
// the three offsets that it can have in a longer text such as "user:password".
func base64Forms(secret string) (forms []string) {
	for offset := range 3 {
		padded := append(make([]byte, offset), secret...)
		first, end := (8*offset+5)/6, 8*len(padded)/6
		for _, alphabet := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			if end-first >= minBase64Bytes {
				forms = append(forms, alphabet.EncodeToString(padded)[first:end])
			}
		}
	}
	return forms
}
