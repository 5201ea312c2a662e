package scrub

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"html"
	"slices"
	"strings"
)

// minBase64Bytes keeps a short secret's fragments from matching ordinary text.
const minBase64Bytes = 8

// Forms returns a secret with the spellings that an echo usually gives it: as it
// is and in base64, each also escaped for a URL, for JSON and for HTML.
func Forms(secret string) []string {
	var forms []string
	for _, plain := range append(base64Forms(secret), secret) {
		forms = append(append(forms, plain, html.EscapeString(plain)), urlForms(plain)...)
		quoted, _ := json.Marshal(plain) // a string always encodes
		for _, inJSON := range []string{string(quoted[1 : len(quoted)-1]), strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(plain)} {
			forms = append(forms, inJSON, strings.ReplaceAll(inJSON, "/", `\/`))
		}
	}
	slices.Sort(forms)
	return slices.Compact(forms)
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
