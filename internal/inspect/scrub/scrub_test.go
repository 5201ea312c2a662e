package scrub

import (
	"bytes"
	"encoding/base64"
	"errors"
	"io"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func secretsOf(texts ...string) Secrets {
	matchers := []*Matcher{NewMatcher(texts)}
	return func() []*Matcher { return matchers }
}

// naive is the definition: every byte of every occurrence is masked.
func naive(data string, texts ...string) string {
	in, out := []byte(data), []byte(data)
	for _, text := range texts {
		for at := range in {
			if end := naiveEnd(in, at, text); end > 0 && len(text) >= MinBytes {
				copy(out[at:], strings.Repeat("*", end-at))
			}
		}
	}
	return string(out)
}

// naiveEnd tries every way to read data from a place as text.
func naiveEnd(data []byte, at int, text string) (end int) {
	if text == "" {
		return at
	}
	if at == len(data) {
		return 0
	}
	if data[at] == text[0] {
		end = naiveEnd(data, at+1, text[1:])
	}
	all, count, _ := readings(data, at)
	for _, r := range all[:count] {
		if r.char == rune(text[0]) {
			end = max(end, naiveEnd(data, r.end, text[1:]))
		}
		if rest, ok := strings.CutPrefix(text, string(r.char)); ok && r.char >= utf8.RuneSelf && utf8.ValidRune(r.char) {
			end = max(end, naiveEnd(data, r.end, rest))
		}
	}
	return end
}

func TestAnyChunkingGivesTheNaiveResult(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	// Two letters make texts overlap each other and themselves all the time.
	word := func(length int) string {
		letters := make([]byte, length)
		for i := range letters {
			letters[i] = "ab"[random.IntN(2)]
		}
		return string(letters)
	}
	for range 5000 {
		texts := []string{word(4 + random.IntN(6)), word(4 + random.IntN(40)), word(6 + random.IntN(3))}
		data := word(random.IntN(30)) + texts[1] + word(random.IntN(30))
		var chunks []io.Reader
		for rest := data; rest != ""; {
			size := min(len(rest), 1+random.IntN(12))
			chunks, rest = append(chunks, strings.NewReader(rest[:size])), rest[size:]
		}
		matchers := []*Matcher{NewMatcher(texts[:1]), NewMatcher(texts[1:])}
		scrubbed := Secrets(func() []*Matcher { return matchers }).Reader(io.MultiReader(chunks...))
		if random.IntN(2) == 0 {
			scrubbed = iotest.OneByteReader(scrubbed)
		}
		if got, err := io.ReadAll(scrubbed); err != nil || string(got) != naive(data, texts...) {
			t.Fatalf("%q in %q:\ngot  %s (%v)\nwant %s", texts, data, got, err, naive(data, texts...))
		}
	}
}

func TestOnlyWhatCouldBeginASecretIsHeld(t *testing.T) {
	s := stream{secrets: secretsOf("secret-value")}
	for _, step := range [][2]string{{"data: one\n\n", "data: one\n\n"}, {"a sec", "a "}, {"ond s", "second "}, {"ecret-value", "************"}} {
		if got := string(s.push([]byte(step[0]), false)); got != step[1] {
			t.Errorf("after %q: got %q, want %q", step[0], got, step[1])
		}
	}
}

func TestCleanTextIsNotCopied(t *testing.T) {
	secrets, text := secretsOf("secret-value"), strings.Repeat("no secret here ", 20)
	if copies := testing.AllocsPerRun(10, func() { text = secrets.Text(text) }); copies != 0 {
		t.Errorf("%v allocations", copies)
	}
}

func TestABrokenStreamDropsWhatWasHeld(t *testing.T) {
	broken := errors.New("broken")
	got, err := io.ReadAll(secretsOf("secret-value").Reader(io.MultiReader(strings.NewReader("is secret-val"), iotest.ErrReader(broken))))
	if string(got) != "is " || !errors.Is(err, broken) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestForms(t *testing.T) {
	const secret = `k3y/with+odd=chars &"more"~?>>`
	secrets := secretsOf(Forms(secret)...)
	echoes := []string{
		secret, url.QueryEscape(secret), url.PathEscape(secret), `k3y%2fwith%2bodd%3dchars%20%26%22more%22~%3f%3e%3e`,
		`k3y\/with+odd=chars &\"more\"~?>>`, `k3y/with+odd=chars \u0026\"more\"~?\u003e\u003e`, `k3y/with+odd=chars &amp;&#34;more&#34;~?&gt;&gt;`,
	}
	echoes = append(echoes, `k3y/with+odd\u003dchars \u0026\"more\"~?\u003e\u003e`, `k3y/with\u002Bodd=chars \u0026\u0022more\u0022~?\u003E\u003E`,
		`k3y/with&#43;odd=chars &amp;&#34;more&#34;~?&gt;&gt;`)
	for _, before := range []string{"", "u:", "us:", "use:", "Bearer "} {
		whole := []byte(before + secret + "\n")
		standard := base64.StdEncoding.EncodeToString(whole)
		echoes = append(echoes, standard, url.QueryEscape(standard), base64.URLEncoding.EncodeToString(whole))
	}
	for _, echo := range echoes {
		if got := secrets.Text(echo); strings.Count(got, "*") < len(secret) || len(got) != len(echo) {
			t.Errorf("%s became %s", echo, got)
		}
	}
}

func TestFramesAreScrubbedAcrossFragments(t *testing.T) {
	const (
		first, ping, last = "\x01\x06a secr", "\x89\x0csecret-value", "\x80\x0aet-value s"
		want              = "\x01\x02a " + "\x89\x0c************" + "\x80\x0e************ s"
	)
	if got, err := io.ReadAll(secretsOf("secret-value").frames(strings.NewReader(first + ping + last))); string(got) != want || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	for _, opaque := range []string{"\xc1\x01a", "\x81\x81abcda", "\x89\x7e\x00\x01a", "\x81\x05abc"} {
		if got, err := io.ReadAll(secretsOf("secret-value").frames(strings.NewReader(opaque))); len(got) > 0 || err == nil {
			t.Errorf("%q gave %q, %v", opaque, got, err)
		}
	}
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x01\x06a secr\x80\x08et-value\x82\x7e\x00\x01a\x88\x00"))
	secrets := secretsOf("secret-value")
	f.Fuzz(func(t *testing.T, sent []byte) {
		// What comes out is whole frames, with nothing left to scrub.
		once, _ := io.ReadAll(secrets.frames(bytes.NewReader(sent)))
		if _, err := io.ReadAll(secrets.frames(bytes.NewReader(once))); err != nil {
			t.Errorf("%q became %q: %v", sent, once, err)
		}
	})
}

func BenchmarkReader(b *testing.B) {
	data := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	secrets := secretsOf(Forms("ghs_0123456789abcdefghijklmnopqrstuvwxyz")...)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		_, _ = io.Copy(io.Discard, secrets.Reader(bytes.NewReader(data)))
	}
}
