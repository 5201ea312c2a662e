package scrub

import (
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
)

// cutUp cuts data into pieces of the given sizes, and the rest.
func cutUp(data string, sizes []byte) (pieces []string) {
	for _, size := range sizes {
		n := min(int(size), len(data))
		pieces, data = append(pieces, data[:n]), data[n:]
	}
	return append(pieces, data)
}

func inPieces(data string, sizes []byte) io.Reader {
	var readers []io.Reader
	for _, piece := range cutUp(data, sizes) {
		readers = append(readers, strings.NewReader(piece))
	}
	return io.MultiReader(readers...)
}

func FuzzAnyChunkingGivesTheNaiveResult(f *testing.F) {
	f.Add("secret-value", "value-two", "a secret-", "-two sec", []byte{3, 9, 1, 7})
	f.Add("pä+ss", "a/bc", `p\u00e4%2Bs&#115;`, `a\/b%2563`, []byte{3, 5, 2})
	f.Add("aaaa", "aaaaaab", "aa", "aab", []byte{1, 1, 1, 1, 1})
	f.Add(strings.Repeat("long\xff", 10), "abc", "long", "long", []byte{40})
	f.Fuzz(func(t *testing.T, one, other, before, after string, sizes []byte) {
		data := before + one + after
		want := naive(data, one, other)
		// The naive search can take very long where a text itself could hold escapes.
		if strings.ContainsAny(one+other, introducers) {
			want = secretsOf(one, other).Text(data)
		}
		apart := []*Matcher{NewMatcher([]string{one}), NewMatcher([]string{other})}
		for _, secrets := range []Secrets{secretsOf(one, other), func() []*Matcher { return apart }} {
			if got, err := io.ReadAll(secrets.Reader(inPieces(data, sizes))); err != nil || string(got) != want || secrets.Text(data) != want {
				t.Fatalf("got %q, %v; want %q", got, err, want)
			}
		}
	})
}

func FuzzEchoesAreMasked(f *testing.F) {
	f.Add(`k3y/with+odd=chars &"more"~?>>`, "user:")
	f.Add("c2VjcmV0LXZhbHVl==", "")
	f.Fuzz(func(t *testing.T, secret, before string) {
		if len(strings.TrimRight(secret, "=")) < 8 || len(secret) > 200 || strings.ContainsFunc(secret, func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Skip()
		}
		secrets, whole := secretsOf(Forms(secret)...), before+secret
		quoted, _ := json.Marshal(secret)
		for _, echo := range []string{secret, url.QueryEscape(secret), url.PathEscape(secret), html.EscapeString(secret), string(quoted[1 : len(quoted)-1])} {
			if got := secrets.Text(before + echo)[len(before):]; strings.Trim(got, "*") != "" {
				t.Fatalf("%s became %s", echo, got)
			}
		}
		for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.RawURLEncoding} {
			if got := secrets.Text(alphabet.EncodeToString([]byte(whole))); strings.Count(got, "*") < len(secret) {
				t.Fatalf("in base64, %q became %s", whole, got)
			}
		}
	})
}

func FuzzFragmentsGiveTheNaiveMessage(f *testing.F) {
	const secret = "secret-value"
	f.Add("a ", " sec", []byte{5, 0, 4}, uint16(0))
	f.Add("secret-", "", []byte{126}, uint16(pieceBytes+115))
	f.Add("", "", []byte{}, uint16(65535))
	f.Fuzz(func(t *testing.T, before, after string, sizes []byte, padding uint16) {
		const text, ping = 1, finalBit | 9
		message := strings.Repeat(" ", int(padding)) + before + secret + after
		var sent []byte
		for i, piece := range cutUp(message, sizes) {
			var head byte
			if i == 0 {
				head = text
			}
			if i == len(sizes) {
				head |= finalBit
			}
			sent = append(append(sent, ping, byte(len(secret))), secret...)
			sent = append(binary.BigEndian.AppendUint64(append(sent, head, length64), uint64(len(piece))), piece...)
		}
		rest, err := io.ReadAll(secretsOf(secret).frames(inPieces(string(sent), sizes)))
		var got, heads []byte
		for len(rest) > 0 {
			head, start, length := rest[0], 2, int(rest[1])
			switch length {
			case length16:
				start, length = 4, int(binary.BigEndian.Uint16(rest[2:]))
			case length64:
				start, length = 10, int(binary.BigEndian.Uint64(rest[2:]))
			}
			if payload := rest[start : start+length]; head != ping {
				got, heads = append(got, payload...), append(heads, head)
			} else if string(payload) != naive(secret, secret) {
				t.Fatalf("a ping holds %q", payload)
			}
			rest = rest[start+length:]
		}
		oneMessage := make([]byte, max(len(heads), 1))
		oneMessage[0] = text
		oneMessage[len(oneMessage)-1] |= finalBit
		if err != nil || string(got) != naive(message, secret) || !bytes.Equal(heads, oneMessage) {
			t.Fatalf("got %q in frames with the heads %x, %v", got, heads, err)
		}
	})
}

func FuzzCompressedBodiesAreScrubbed(f *testing.F) {
	const secret = "secret-value"
	bare, _ := flate.NewWriter(nil, flate.BestSpeed)
	codings := []struct {
		name   string
		writer interface {
			io.WriteCloser
			Reset(io.Writer)
		}
	}{{"gzip", gzip.NewWriter(nil)}, {"deflate", zlib.NewWriter(nil)}, {"Identity, DEFLATE", bare}}
	for i := range codings {
		f.Add("a ", " sec", uint8(i), uint8(6), []byte{1, 1, 9})
	}
	f.Fuzz(func(t *testing.T, before, after string, choice, firstMember uint8, sizes []byte) {
		coding, plain := codings[int(choice)%len(codings)], before+secret+after
		var coded bytes.Buffer
		for _, member := range cutUp(plain, []byte{firstMember}) {
			coding.writer.Reset(&coded)
			_, _ = io.WriteString(coding.writer, member)
			_ = coding.writer.Close()
		}
		response := &http.Response{
			StatusCode: http.StatusOK, Request: &http.Request{}, ContentLength: -1,
			Header: http.Header{"Content-Encoding": {coding.name}}, Body: io.NopCloser(inPieces(coded.String(), sizes)),
		}
		if err := (&Exchange{Secrets: secretsOf(secret)}).Response(response, Unlimited{}); err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(response.Body); err != nil || string(got) != naive(plain, secret) || slices.Contains(response.Header["Content-Encoding"], coding.name) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
