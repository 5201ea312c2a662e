package scrub

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
)

// minBase64Bytes keeps a short secret's fragments from matching ordinary text.
const minBase64Bytes = 8

// Forms returns a secret with the spellings that an echo usually gives it: as it
// is and in base64, each also escaped for a URL, for JSON and for HTML.
func Forms(secret string) []string {
	// Padding is what encoders most often escape, and it is no part of the secret.
	plains := append(base64Forms(secret), secret, strings.TrimRight(secret, "="), asLatin1(secret))
	var forms []string
	for _, plain := range plains {
		forms = append(append(forms, plain), urlForms(plain)...)
		for _, escaper := range escapers {
			forms = append(forms, escaper.Replace(plain))
		}
	}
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

// escapers are the JSON encoders of most languages, PHP, Go, Gson and .NET, and then
// the HTML encoders of Go's two packages and of Python.
var escapers = []*strings.Replacer{
	jsonEscaper("", ""), jsonEscaper("", "", "/", `\/`), jsonEscaper("<>&", `\u%04x`), jsonEscaper("<>&='", `\u%04x`), jsonEscaper("<>&'+`\"", `\u%04X`),
	strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&#34;", "'", "&#39;"),
	strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&#34;", "'", "&#39;", "+", "&#43;"),
	strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", `"`, "&quot;", "'", "&#x27;"),
}

func jsonEscaper(numbered, format string, pairs ...string) *strings.Replacer {
	for _, r := range numbered {
		pairs = append(pairs, string(r), fmt.Sprintf(format, r))
	}
	return strings.NewReplacer(append(pairs, `\`, `\\`, `"`, `\"`)...)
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

// unescaped lists the punctuation that common encoders leave alone: RFC 3986's,
// then that of JavaScript, Java, Python, Go's paths, and the strictest.
var unescaped = []string{"-._~", "-._~!*'()", "-._*", "-._~/", "-._~$&+=:@", "-._", ""}

func urlForms(text string) (forms []string) {
	for _, kept := range unescaped {
		for _, escape := range []string{"%%%02X", "%%%02x"} {
			var form strings.Builder
			for _, b := range []byte(text) {
				if letter := b | 0x20; ('a' <= letter && letter <= 'z') || ('0' <= b && b <= '9') || strings.IndexByte(kept, b) >= 0 {
					form.WriteByte(b)
				} else {
					fmt.Fprintf(&form, escape, b)
				}
			}
			forms = append(forms, form.String(), strings.ReplaceAll(form.String(), "%20", "+"))
		}
	}
	return forms
}
