package scrub

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestEscapesAreMatchedCharacterByCharacter(t *testing.T) {
	for secret, echoes := range map[string][]string{
		"ab+c/d": {
			`ab\u002bc\/d`, `ab+c&#x2F;d`, `%61b&plus;c&sol;\x64`, `ab&#0043;c\057d`, `ab\u{2b}c\U0000002Fd`,
			`ab%252Bc\\\/d`, `ab&amp;#43;c\u0026#47;d`, `ab\\u002Bc%2fd`,
		},
		`a\&%41`: {`a\\&amp;%2541`, `a\&%4%31`, `a%5C\u0026%41`},
		"pä😀 ss": {`p\u00e4\ud83d\ude00 ss`, `p%C3%A4%F0%9F%98%80+ss`, `p&auml;&#128512;%20ss`},
	} {
		secrets := secretsOf(Forms(secret)...)
		for _, echo := range echoes {
			want := "<" + strings.Repeat("*", len(echo)) + ">"
			got, err := io.ReadAll(secrets.Reader(inPieces("<"+echo+">", bytes.Repeat([]byte{1}, len(echo)))))
			if whole := secrets.Text("<" + echo + ">"); whole != want || string(got) != want || err != nil {
				t.Errorf("%s became %s, and in a stream %s (%v)", echo, whole, got, err)
			}
		}
	}
}

func TestAnEventWithEscapesIsNotDelayed(t *testing.T) {
	s := stream{secrets: secretsOf("secret-value")}
	for _, event := range []string{"data: 100%\n\n", "data: s\\\n\n", "data: a&b \\u0073\n\n"} {
		if got := string(s.push([]byte(event), false)); got != event {
			t.Errorf("%q gave %q", event, got)
		}
	}
}

func TestAnyEscapesInAnyChunksGiveTheNaiveResult(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	formats := []string{"%c", "%c", "%c", "%%%02x", "%%25%02X", `\u%04x`, `\\u%04X`, `\x%02x`, "&#%d;", "&amp;#x%x;"}
	for range 3000 {
		var secret, echo string
		variety, noise := 1+random.IntN(len(formats)), strings.Repeat([]string{"\xff", "a", " ", `\u00`}[random.IntN(4)], random.IntN(70))
		for range 4 + random.IntN(40) {
			char := `abcd25/+\%&;`[random.IntN(12)]
			secret, echo = secret+string(char), echo+fmt.Sprintf(formats[random.IntN(variety)], char)
		}
		before := echo[:random.IntN(len(echo))] + noise
		data := before + echo + noise + echo[random.IntN(len(echo)):]
		sizes := make([]byte, 40)
		for i := range sizes {
			sizes[i] = byte(random.IntN(1 << random.IntN(9)))
		}
		got, err := io.ReadAll(secretsOf(secret).Reader(inPieces(data, sizes)))
		if want := naive(data, secret); err != nil || string(got) != want || strings.Trim(want[len(before):][:len(echo)], "*") != "" {
			t.Fatalf("%s in %s:\ngot  %s (%v)\nwant %s", secret, data, got, err, want)
		}
	}
}

func BenchmarkReaderOnJSON(b *testing.B) {
	data := bytes.Repeat([]byte(`{"id":12345,"url":"https://api.test/a%20b?c=1&d=2","body":"A line of ordinary text.\nAnd a \"second\" one."},`), 1<<16)
	secrets := secretsOf(Forms("ghs_0123456789abcdefghijklmnopqrstuvwxyz")...)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		_, _ = io.Copy(io.Discard, secrets.Reader(bytes.NewReader(data)))
	}
}
