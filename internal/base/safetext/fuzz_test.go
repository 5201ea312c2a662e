package safetext

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzEscapesAreInertAndLoseNothing(f *testing.F) {
	for _, seed := range []string{"plain é", "\x1b[2J\r\n\\n'\"", "\u202e\u2800\ufe0f\U000e0041\x7f", "\xff\xc3\ufffd", strings.Repeat("é", 99) + "a€"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		encoded, _ := json.Marshal(text)
		respelled := JSON(encoded)
		for _, shown := range []string{Line(text), Quote(text), Name(text), strings.ReplaceAll(Message(text), "\n", ""), string(respelled)} {
			if !utf8.ValidString(shown) || strings.ContainsFunc(shown, hidden) {
				t.Fatalf("%q is not inert", shown)
			}
		}
		if back, err := strconv.Unquote(`"` + strings.ReplaceAll(Line(text), `"`, `\"`) + `"`); back != text {
			t.Fatalf("%s reads back as %q, %v", Line(text), back, err)
		}
		var back string
		if err := json.Unmarshal(respelled, &back); err != nil || back != string([]rune(text)) {
			t.Fatalf("%s reads back as %q, %v", respelled, back, err)
		}
	})
}
