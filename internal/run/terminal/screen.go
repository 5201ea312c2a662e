package terminal

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

const (
	saveCursor, restoreCursor = "\x1b7", "\x1b8"
	enterAlternate            = "\x1b[?1049h"
	leaveAlternate            = "\x1b[?1049l"
	clearScreen               = "\x1b[m\x1b[H\x1b[2J"
	// plainText undoes insertion, line drawing and colours.
	plainText = "\x1b[4l\x1b(B\x0f\x1b[m"
	// maxReplayBytes bounds what is kept to draw an alternate screen again. Beyond it, that is left to the program.
	maxReplayBytes = 2 << 20
)

var (
	privateMode  = lazy.Regexp(`^\x1b\[\?([0-9;]+)([hl])$`)
	scrollRegion = lazy.Regexp(`^\x1b\[([0-9]*);?([0-9]*)r$`)
	keyboardMode = lazy.Regexp(`^\x1b\[([<>=][0-9;]*u|>4;[0-9]m)$`)
	// drawing has the sequences that change the screen and ask the terminal nothing.
	drawing = lazy.Regexp(`^\x1b(\[[0-9;:]*[@A-MPSTXZ\x60abdefmrsu]|\[\?7[hl]|[78DEM]|[()][0B])$`)
)

// usualModes has the private modes that are followed, as a terminal starts with them: wrapping, the
// cursor, cursor keys, its origin, the mouse, and reports of focus, pastes, colours and size.
var usualModes = map[string]bool{
	"7": true, "25": true, "1": false, "6": false, "9": false, "1000": false, "1002": false, "1003": false, "1005": false, "1006": false,
	"1015": false, "1016": false, "1004": false, "2004": false, "2026": false, "2031": false, "2048": false,
}

// screen follows what a program has done to the terminal, so that the terminal can be lent out and given back. Its
// methods return what is to be written.
type screen struct {
	rows, columns int
	// notice has the last row, unless it is "".
	notice string

	// unfinished is the start of a token. It is held back, so that ours never land inside one.
	unfinished []byte
	modes      map[string]bool
	// top and bottom are the program's scrolling region, or 0.
	top, bottom                         int
	alternate, setKeyboard, savedCursor bool
	// replay draws the alternate screen, unless overflowed is set.
	replay     []byte
	overflowed bool
}

// follow takes the program's output.
func (s *screen) follow(output []byte) (passed []byte) {
	for output = append(s.unfinished, output...); len(output) > 0; {
		length := tokenLength(output)
		if length == 0 && len(output) < maxTokenBytes {
			break
		}
		token := output[:cmp.Or(length, len(output))]
		if output = output[len(token):]; token[0] == escape {
			token = s.act(token)
		} else {
			// A bell would ring again, and an enquiry be answered.
			s.keep(bytes.ReplaceAll(bytes.ReplaceAll(token, []byte{'\a'}, nil), []byte{5}, nil))
		}
		passed = append(passed, token...)
	}
	s.unfinished = output
	return passed
}

func (s *screen) act(sequence []byte) []byte {
	switch last := sequence[len(sequence)-1]; {
	case last == 'h' || last == 'l':
		if found := privateMode().FindSubmatch(sequence); found != nil {
			for mode := range strings.SplitSeq(string(found[1]), ";") {
				s.setMode(mode, last == 'h')
			}
		}
	case last == 'r' && scrollRegion().Match(sequence):
		found := scrollRegion().FindSubmatch(sequence)
		s.top, _ = strconv.Atoi(string(found[1]))    // 0 stands for the edge
		s.bottom, _ = strconv.Atoi(string(found[2])) // likewise
		if s.keep(sequence); s.notice != "" {
			return []byte(s.region())
		}
		return sequence
	case string(sequence) == saveCursor, string(sequence) == restoreCursor, string(sequence) == "\x1b[s", string(sequence) == "\x1b[u":
		s.savedCursor = last == '7' || last == 's'
	case string(sequence) == "\x1b[2J":
		s.replay, s.overflowed = nil, false
	case string(sequence) == "\x1bc":
		s.modes, s.top, s.bottom, s.alternate = nil, 0, 0, false
	case len(sequence) > 2 && sequence[2] > ';' && keyboardMode().Match(sequence):
		s.setKeyboard = true
	}
	if s.alternate && drawing().Match(sequence) {
		s.keep(sequence)
	}
	return sequence
}

func (s *screen) setMode(mode string, on bool) {
	if _, followed := usualModes[mode]; followed {
		if s.modes == nil {
			s.modes = map[string]bool{}
		}
		s.modes[mode] = on
	} else if mode == "1049" || mode == "1047" || mode == "47" {
		s.alternate, s.replay, s.overflowed = on, nil, false
	}
}

func (s *screen) keep(token []byte) {
	if s.overflowed = s.overflowed || len(s.replay) > maxReplayBytes; s.alternate && !s.overflowed {
		s.replay = append(s.replay, token...)
	}
}

// programRows is the height that the program is told.
func (s *screen) programRows() int {
	if s.notice != "" && s.rows > 1 {
		return s.rows - 1
	}
	return s.rows
}

// region sets the program's scrolling region, which also moves the cursor.
func (s *screen) region() string {
	return fmt.Sprintf("\x1b[%d;%dr", max(s.top, 1), min(cmp.Or(s.bottom, s.rows), s.programRows()))
}

// setNotice takes the last row from the program, or gives it back for "".
func (s *screen) setNotice(text string) (codes string) {
	switch was := s.notice; {
	case text == was:
		return ""
	case text == "":
		s.notice = ""
		return fmt.Sprintf("%s%s\x1b[%dH\x1b[m\x1b[2K%s", saveCursor, s.region(), s.rows, restoreCursor) + s.redraw()
	case was == "" && !s.alternate:
		// The text moves up if the cursor is near the last row, as a program's last few lines may be below the cursor.
		codes = saveCursor + "\x1b[r" + restoreCursor + "\x1bD\x1bD\x1bD\x1bD\x1b[4A"
	}
	s.notice = text
	return codes + s.drawNotice()
}

func (s *screen) drawNotice() string {
	if s.notice == "" {
		return ""
	}
	text := Wrap(s.notice, s.columns-2)[0]
	return fmt.Sprintf("%s%s\x1b[%dH%s\x1b[2K\x1b[7m %s %s", saveCursor, s.region(), s.rows, plainText, text, restoreCursor)
}

// redraw has the terminal draw the alternate screen again, from what the program sent.
func (s *screen) redraw() string {
	if !s.alternate || s.overflowed {
		return ""
	}
	return "\x1b[r" + clearScreen + string(s.replay) + saveCursor + s.region() + restoreCursor
}

// changedModes sets those that the program has changed: to its own values, or to the usual ones.
func (s *screen) changedModes(toUsual bool) (codes string) {
	for _, mode := range slices.Sorted(maps.Keys(s.modes)) {
		if on := s.modes[mode]; on != usualModes[mode] {
			codes += "\x1b[?" + mode + map[bool]string{true: "h", false: "l"}[on != toUsual]
		}
	}
	return codes
}

// lend readies the terminal for a page of ours, and giveBack undoes that.
func (s *screen) lend() (codes string) {
	if !s.alternate {
		codes = enterAlternate
	}
	// Each screen has a stack of keyboard modes. With marks round it, a paste cannot pass for typing.
	return codes + s.changedModes(true) + "\x1b[>0u\x1b[?2004h\x1b[r" + plainText + clearScreen
}

func (s *screen) giveBack() string {
	codes := "\x1b[<u\x1b[?2004l" + clearScreen
	if !s.alternate {
		codes += leaveAlternate + saveCursor + s.region() + restoreCursor
	}
	return codes + s.redraw() + s.changedModes(false) + s.drawNotice()
}

// leave undoes what a program that has ended did not. It returns "" if that left the terminal in order.
func (s *screen) leave() string {
	codes := s.setNotice("") + s.changedModes(true)
	if s.setKeyboard {
		codes += "\x1b[<99u\x1b[=0u\x1b[>4m"
	}
	if s.alternate {
		codes += leaveAlternate
	}
	if s.top+s.bottom > 0 {
		codes += saveCursor + "\x1b[r" + restoreCursor
	}
	if codes != "" {
		codes += plainText
	}
	return codes
}

// Wrap breaks text that has no control character into lines that fit, and returns at least one. It takes every
// character from U+1100 on for a wide one.
func Wrap(text string, columns int) (lines []string) {
	start, width := 0, 0
	for at, r := range text {
		own := 1
		if r >= 0x1100 {
			own = 2
		}
		if width += own; width > columns && at > start {
			lines, start, width = append(lines, text[start:at]), at, own
		}
	}
	return append(lines, text[start:])
}
