package yamlfile

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func mustParse(t *testing.T, text string) Node {
	t.Helper()
	node, err := Parse("f.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return node
}

// doubling returns 25 anchors, each of which uses the one before twice.
func doubling(format string) string {
	text := "k0: &k0 {a: 1}\n"
	for i := range 25 {
		text += fmt.Sprintf("k%d: &k%[1]d "+format+"\n", i+1, i)
	}
	return text
}

func TestParseErrors(t *testing.T) {
	for _, c := range []struct {
		text   string
		line   int
		remedy string
	}{
		{"a: b: c", 1, "quote a value"},
		{"a: 1\nb: c: d", 2, "quote a value"},
		{"a:\n\tb: 1", 2, "not tabs"},
		{"a: 1\nb: *x", 2, "starts with *"},
		{"a: 1\nb: caf\xe9 noir", 2, "UTF-8"},
		{"a: 1\nb: \x1b", 2, "remove the control character"},
		{"```yaml\na: 1\n```", 1, "Markdown fence"},
		{"# note\na:\u00a01\nb: 2", 2, "no-break space"},
		{"\xff\xfea\x00:\x00 \x00@\x00", 1, "quote a value"},
		{"a\x00:\x00 \x001\x00", 1, "UTF-8"},
		{"a: 1\n---\nb: 2", 3, "one document"},
		{"&a [*a]", 1, "flatten"},
		{"&a {<<: *a}", 1, "flatten"},
		{strings.Repeat("[", 40) + strings.Repeat("]", 40), 1, "flatten"},
		{doubling("[*k%[2]d, *k%[2]d]"), 1, "flatten"},
		{doubling("{<<: [*k%[2]d, *k%[2]d]}"), 1, "flatten"},
		{"[&a " + strings.Repeat("x", 10_000) + strings.Repeat(", *a", 1000) + "]", 1, "flatten"},
		{strings.Repeat("{<<: ", 25) + "{" + strings.Repeat("a,", 10_000) + strings.Repeat("}", 26), 1, "flatten"},
		{strings.Repeat("#", MaxBytes+1), 0, "shorten"},
	} {
		_, err := Parse("f.yaml", []byte(c.text))
		if got, ok := errors.AsType[*Error](err); !ok || got.Line != c.line || !strings.Contains(got.Remedy, c.remedy) {
			t.Errorf("%.40q: got %v, want line %d and %q", c.text, err, c.line, c.remedy)
		}
	}
	if _, err := Read(filepath.Join(t.TempDir(), "absent.yaml")); err == nil || !strings.Contains(err.Error(), "absent.yaml: no such file") {
		t.Errorf("got %v", err)
	}
}

func TestDecode(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "[] []",
		"{a: 0123, b: [no, 1.10]}":           "[0123] [no 1.10]",
		"{a: &x [1], b: *x}":                 "[1] [1]",
		"{<<: [{a: 1, b: 1}, {a: 2}], b: 3}": "[1] [3]",
		"a: 1\na: 2":                         "f.yaml:2: a: the key is already set on line 1; keep one of the two",
		"a: 1\n<<: {B: 2}":                   `f.yaml:2: B: unknown key; did you mean "b"?`,
		"'<<': {a: 1}":                       "f.yaml:1: <<: unknown key; use one of: a, b",
		"a:\n- 1\n-":                         "f.yaml:3: a[1]: has no value; give it one, or remove the key",
		"a:":                                 "f.yaml:1: a: has no value; write [] for none, or remove the key",
		"[a]: 1":                             "f.yaml:1: a key is not plain text; quote it",
		"a: !!binary eA==":                   `f.yaml:1: a: the tag "!!binary" is not supported; remove it, or quote the value`,
	} {
		var a, b []string
		err := mustParse(t, text).Decode(Fields{"a": ListInto(&a, Node.Text), "b": ListInto(&b, Node.Text)})
		got := fmt.Sprint(a, b)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func expectScalars[T comparable](t *testing.T, read func(Node) (T, error), good map[string]T, bad ...string) {
	t.Helper()
	for text, want := range good {
		if got, err := read(mustParse(t, text)); got != want || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
	for _, text := range append(bad, "~", "''", "[1]") {
		if got, err := read(mustParse(t, text)); err == nil {
			t.Errorf("%s was read as %v", text, got)
		}
	}
}

func TestScalars(t *testing.T) {
	expectScalars(t, Node.Bool, map[string]bool{"true": true, "Yes": true, "'off'": false, "FALSE": false}, "1", "y", "ture")
	expectScalars(t, Node.Count, map[string]int64{"0": 0, "'20'": 20}, "-1", "010", "1e3", "0x10", "1_000", "1,000", "1.0", "9999999999999999999")
	expectScalars(t, Node.Size, map[string]int64{"4000": 4000, "5MB": 5e6, "1.5 kib": 1536, "0": 0}, "4.000", "5M", "-1", "010", "5MB5", "99999999TB")
	expectScalars(t, Duration(time.Second, 366*day),
		map[string]time.Duration{"90m": 90 * time.Minute, "1d": day, "1H 30M": 90 * time.Minute, "2 weeks": 14 * day, "1500ms": 1500 * time.Millisecond},
		"90", "-1h", "1ms", "367d", "1h30", "1:30", "1 month", "99999999999d", "100000d100000d100000d")
	expectScalars(t, OneOf("ask", "deny"), map[string]string{"Deny": "deny"}, "allow")
}
