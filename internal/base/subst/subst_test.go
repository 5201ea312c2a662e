package subst

import (
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"
)

func fill(t *testing.T, text string, input Piece, place Place) (string, error) {
	t.Helper()
	template, err := Parse(text)
	if err != nil {
		return "", err
	}
	return template.Fill(func(string) Text { return Text{input} }).In(place)
}

func TestAnInputIsEscapedForItsPlace(t *testing.T) {
	const refused = ""
	choices := Piece{Choices: []Text{{{Text: "a.b"}}, {{Kind: Literal, Text: "c+"}}}}
	for _, c := range []struct {
		place Place
		text  string
		input Piece
		want  string
	}{
		{Plain, "$a $${x} ${x}$", Piece{Text: "${x}"}, "$a ${x} ${x}$"},
		{Plain, "${x", Piece{}, refused},
		{Plain, "${}", Piece{}, refused},
		{Fixed, "${x}", Piece{Text: "a"}, refused},
		{Plain, "a ${x}", choices, refused},
		{Prose, "to ${x}", choices, "to a.b or c+"},
		{Pattern, "/${x}?", choices, `/(?:a\.b|c+)?`},
		{Pattern, "/${x}", Piece{Choices: []Text{}}, refused},
		{Pattern, "a+${x}", Piece{Text: ".*|("}, `a+\.\*\|\(`},
		{Pattern, `[^\]/]\[\\${x}`, Piece{Text: "d"}, `[^\]/]\[\\d`},
		{Pattern, "[[:digit:]${x}]", Piece{Text: ".-z"}, refused},
		{Pattern, "[]${x}]", Piece{Text: ".-z"}, refused},
		{Pattern, "[${x}]", choices, refused},
		{Pattern, "a{${x}}", Piece{Text: "1,"}, refused},
		{Pattern, "(?${x})", Piece{Text: "i"}, refused},
		{Pattern, `\p{${x}}`, Piece{Text: "Any"}, refused},
		{Pattern, `(a\{${x}`, Piece{Text: "1"}, `(a\{1`},
		{Pattern, "[${x}]", Piece{Text: " -~"}, refused},
		{Pattern, `\${x}`, Piece{Text: "S"}, refused},
		{Pattern, `\Q${x}\E`, Piece{Text: `\E`}, refused},
		{JSON, `{"a\"": "${x}"}`, Piece{Text: "\"\\\n"}, `{"a\"": "\"\\\n"}`},
		{JSON, `f(a: "b", n: ${x})`, Piece{Text: "-1.5"}, `f(a: "b", n: -1.5)`},
		{JSON, `f(n: ${x})`, Piece{Text: "1) { secret"}, refused},
		{Word, "repo:${x}", Piece{Text: "a/b.c"}, "repo:a/b.c"},
		{Word, "repo:${x}", Piece{Text: "a org:"}, refused},

		{URL, "https://a.test/${x}", Piece{Text: "a/b?c#d%2F e"}, "https://a.test/a%2Fb%3Fc%23d%252F%20e"},
		{URL, "https://a.test/${x}", Piece{Kind: Path, Text: "a/b?c@d"}, "https://a.test/a/b%3Fc@d"},
		{URL, "https://a.test/${x}", Piece{Kind: Wildcard, Text: "b.test/*"}, refused},
		{URL, "https://a.test/${x}", Piece{Text: "*"}, refused},
		{URL, "https://a.test/${x}/**", Piece{}, refused},
		{URL, "https://a.test/${x}/**", Piece{Kind: Path, Text: "/"}, refused},
		{URL, "https://a.test/a/${x}", Piece{Kind: Path, Text: "b/../.."}, refused},
		{URL, "https://a.test${x}", Piece{Kind: Path, Text: "/b/c"}, "https://a.test/b/c"},
		{URL, "https://a.test${x}", Piece{Kind: Path, Text: ".b.test/c"}, refused},
		{URL, "https://a.test${x}", Piece{Kind: Path}, refused},
		{URL, "https://a.test${x}", Piece{Text: "ing"}, refused},
		{URL, "https://a.test${x}/", Piece{Kind: Host, Text: ".b.test"}, refused},
		{URL, "https://a.test:${x}/", Piece{Text: "81"}, "https://a.test:81/"},
		{URL, "https://api-${x}.a.test", Piece{Text: "eu-1"}, "https://api-eu-1.a.test"},
		{URL, "https://${x}.a.test", Piece{Text: "b.test"}, refused},
		{URL, "https://${x}.a.test", Piece{Text: "*"}, refused},
		{URL, "https://${x}/a", Piece{Kind: Host, Text: "[::1]:81"}, "https://[::1]:81/a"},
		{URL, "https://${x}/a", Piece{Kind: Host, Text: "u@b.test"}, refused},
		{URL, "${x}/a", Piece{Kind: Address, Text: "http://b.test/c"}, "http://b.test/c/a"},
		{URL, "${x}/a", Piece{Kind: Address, Text: "http://b.test/*"}, refused},
		{URL, "${x}/a", Piece{Kind: Address, Text: "http://b.test/?"}, refused},
		{URL, "${x}", Piece{Text: "http://b.test"}, refused},
		{URL, "${x}", Piece{Kind: Wildcard, Text: "*.b.test/c/**"}, "*.b.test/c/**"},
	} {
		if got, err := fill(t, c.text, c.input, c.place); (err != nil) != (c.want == refused) || (err == nil && got != c.want) {
			t.Errorf("%s with %v: got %q, %v, want %q", c.text, c.input, got, err, c.want)
		}
	}
}

func FuzzTemplates(f *testing.F) {
	f.Add("a${b}$${c}", "*.(")
	f.Fuzz(func(t *testing.T, text, input string) {
		_, _ = Parse(text)
		if got, err := fill(t, strings.ReplaceAll(text, "${", "$${"), Piece{}, Plain); err != nil || got != text {
			t.Errorf("escaped, it gives %q, %v", got, err)
		}
		pattern, err := fill(t, "^a${x}b$", Piece{Text: input}, Pattern)
		if err != nil || (utf8.ValidString(input) && !regexp.MustCompile(pattern).MatchString("a"+input+"b")) {
			t.Errorf("%q does not match itself: %v", pattern, err)
		}
	})
}
