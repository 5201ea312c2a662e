package terminal

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestOnlyTheKeyItselfIsTheHotkey(t *testing.T) {
	for typed, want := range map[string]bool{
		"\x1d": true, "\x1b[93;5u": true, "\x1b[27;5;93~": true, "\x1b[57442;5u\x1b[93;5:1u": true,
		"\x1d\x1d": false, "a\x1d": false, "\x1dy\r": false, "\x1b[200~\x1d\x1b[201~": false, "\x1b]l\x1d\x1b\\": false, "\x1b[93;5:3u": false, "]": false,
	} {
		if hotkey().MatchString(typed) != want {
			t.Errorf("%q: want %t", typed, want)
		}
	}
}

func TestWhichKeysCountInADialog(t *testing.T) {
	for _, c := range []struct {
		chunks []string
		want   Key
	}{
		{[]string{"y"}, "y"},
		{[]string{"y\r"}, Noise},
		{[]string{"\x1b"}, Leave},
		{[]string{"yes\r"}, Noise},
		{[]string{"\x1b[200~y\r\x1b[201~"}, Noise},
		{[]string{"\x1b[200~", "y", "\r"}, Noise},
		{[]string{"\x1b[0n", "y"}, Noise},
		{[]string{"\x1b]l", "y\r"}, Noise},
		{[]string{"\x1b[0n", "\x1b[B"}, Down},
	} {
		d, got := &Dialog{}, Key("")
		for _, chunk := range c.chunks {
			got = d.take([]byte(chunk))
			if !d.countsFrom.IsZero() {
				d.countsFrom = time.Now().Add(time.Hour)
			}
		}
		if got != c.want {
			t.Errorf("%q: got %v, want %v", c.chunks, got, c.want)
		}
	}
}

func TestOutputIsPassedOnInWholeTokens(t *testing.T) {
	tokens := []string{"a", "é", "🏁", "\x1b[1;31m", "\x1b]0;title\a", "\x1b]8;;url\x1b\\", "\x1b(B", "\x1b7", "\x1bP1$r\x1b\\", "\r", "\x1b[?1049h"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		whole, ends := "", []int{0}
		for range 20 {
			whole += tokens[random.IntN(len(tokens))]
			ends = append(ends, len(whole))
		}
		s, passed := &screen{rows: 24, columns: 80}, ""
		for rest := whole; rest != ""; {
			n := 1 + random.IntN(min(len(rest), 7))
			passed, rest = passed+string(s.follow([]byte(rest[:n]))), rest[n:]
			if !slices.Contains(ends, len(passed)) {
				t.Fatalf("%q was cut after %q", whole, passed)
			}
		}
		if passed != whole {
			t.Fatalf("got %q, want %q", passed, whole)
		}
	}
}

func TestDrawingAScreenAgainAsksTheTerminalNothing(t *testing.T) {
	s := &screen{rows: 24, columns: 80}
	s.follow([]byte("before\x1b[?1049h\x1b[?1003hone\x1b[6n\x05\a\x1b]52;c;?\a\x1b[21t\x1b[c\x1b[2;2Htwo"))
	if lent := s.lend(); !strings.Contains(lent, "\x1b[?1003l") {
		t.Errorf("the mouse is still reported: %q", lent)
	}
	if back := s.giveBack(); !strings.Contains(back, clearScreen+"one\x1b[2;2Htwo"+saveCursor) || !strings.Contains(back, "\x1b[?1003h") {
		t.Errorf("got %q", back)
	}
}
