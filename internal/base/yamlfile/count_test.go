package yamlfile

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"
)

func TestTooManyValuesAreRefusedBeforeParsing(t *testing.T) {
	for start, unit := range map[string]string{
		"[": "a,", `{"a":[`: `"",`, "{": "a,", "a: [": "[],", "": "- a\n", "a:\n": "-\r", "b:\n": "-\u0085", "#\n": "a:\n", "---\n": "?\n", "\xff\xfe[\x00": "a\x00,\x00",
		"[\"a #\",": "a,", "#\u2028[": "a,", "\xff\xfe[\x00 \x00": " #,\x00",
	} {
		// The parser would stop at the last character, with another error.
		_, err := Parse("f.yaml", []byte(start+strings.Repeat(unit, maxNodes+1)+"@"))
		if err == nil || !strings.Contains(err.Error(), "more than 500000 keys and values") {
			t.Errorf("%q: %v", start+unit, err)
		}
	}
}

func TestLargeFilesWithinTheLimitAreParsed(t *testing.T) {
	mustParse(t, "goal: x # "+strings.Repeat("a,", maxNodes+1))
	mustParse(t, strings.Repeat("- a-b://c:1\n", maxNodes/2+1))
	mustParse(t, "["+strings.Repeat(`{"a":1,"b":2},`, maxNodes/5-1)+"]")
}

// builtNodes is what countSeparators estimates, for a file that the library accepts.
func builtNodes(data []byte) (count int, valid bool) {
	var below func(*yaml.Node)
	below = func(node *yaml.Node) {
		for _, child := range node.Content {
			count++
			below(child)
		}
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); err != nil {
			return count, errors.Is(err, io.EOF)
		}
		below(document.Content[0])
	}
}

func TestTheCountBoundsTheLibrarys(t *testing.T) {
	pieces := []string{
		"a", "b", "a: ", "a:\n", "- ", "- ", "-", "? ", ": ", ":", "\n", "\n", "\n ", "\n  ", "\n   ", "\r\n", "\u2028", " ", "\t", ",", ", ", "[", "]", "{", "}",
		"[a, b]", "{a: b}", "'", "'a, b'", `"`, `"a: [\""`, `\`, "#", " # ", "|\n ", ">-\n  ", "&x ", "*x", "!t ", "---\n", "...\n", "%",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 30_000 {
		var text []byte
		for range 1 + random.IntN(12) {
			text = append(text, pieces[random.IntN(len(pieces))]...)
		}
		got := countSeparators(text)
		if want, valid := builtNodes(text); valid && 3*got < want {
			t.Errorf("%q: counted %d, and the library built %d", text, got, want)
		}
	}
}
