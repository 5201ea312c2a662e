package safetext

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
)

func TestRendering(t *testing.T) {
	for _, c := range []struct{ got, want string }{
		{Line("it's café 日本 🙂"), "it's café 日本 🙂"},
		{Line("\x1b[2J\r\n\t\x7f\u009b"), `\x1b[2J\r\n\t\x7f\u009b`},
		{Line("\u202e\u2066\u200b\u00ad\u00a0\u2028"), `\u202e\u2066\u200b\u00ad\u00a0\u2028`},
		{Line("\u3164\u2800\ufe0f\U000e0041"), `\u3164\u2800\ufe0f\U000e0041`},
		{Line("\xff" + `\xff`), `\xff\\xff`},
		{Message("a\\n\nb\r"), "a\\n\nb\\r"},
		{Quote(`a" or "b\`), `"a\" or \"b\\"`},
		{Clip(strings.Repeat("a", 200)), strings.Repeat("a", 200)},
		{Short(strings.Repeat("a", 199) + "é"), strings.Repeat("a", 199) + "..."},
		{Duration(25*time.Hour + 90*time.Second), "1d1h1m30s"},
		{Duration(50 * time.Millisecond), "50ms"},
		{Count(1, "call") + ", " + Count(0, "call"), "1 call, 0 calls"},
	} {
		if c.got != c.want {
			t.Errorf("got %q, want %q", c.got, c.want)
		}
	}
}

func TestJSONKeepsItsMeaning(t *testing.T) {
	const value = "é\u202e\U000e0041\x7f"
	shown := JSON([]byte("[\n\"" + value + "\"]"))
	var got []string
	if err := json.Unmarshal(shown, &got); err != nil || got[0] != value || string(shown) != "[\n"+`"é\u202e\udb40\udc41\u007f"]` {
		t.Errorf("got %s, %v", shown, err)
	}
}
