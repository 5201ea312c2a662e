package yamlfile

import (
	"strings"
	"testing"
)

func TestTooManyValuesAreRefusedBeforeParsing(t *testing.T) {
	for _, unit := range []string{"a,", "[", "{", "- a\n", "-\n", "-\r", "-\u0085", "a:\n", "?\n", "---\n"} {
		// The parser would stop at the first character, with another error.
		_, err := Parse("f.yaml", []byte("@"+strings.Repeat(unit, maxNodes+1)))
		if err == nil || !strings.Contains(err.Error(), "more than 500000 commas") {
			t.Errorf("%q: %v", unit, err)
		}
	}
}

func TestPunctuationInsideWordsIsNoSeparator(t *testing.T) {
	mustParse(t, "text: "+strings.Repeat("a-b:c?d", maxNodes+1))
}
