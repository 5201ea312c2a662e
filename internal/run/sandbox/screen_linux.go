package sandbox

import (
	"fmt"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// modeInterval spaces the looks at the terminal's mode. The command's output does
	// not pass through here, so the mode is the only sign of a full-screen program.
	modeInterval = 100 * time.Millisecond
	// reportDelay is for the reports that the terminal sent before it was told to stop.
	reportDelay = 50 * time.Millisecond

	saveCursor, restoreCursor = "\x1b7", "\x1b8"
	// keyboardOff ends kitty's keyboard protocol, which each screen has its own of.
	keyboardOff = "\x1b[<99u\x1b[=0u"
)

// resetModes changes nothing on a terminal that is already in order.
const resetModes = "\x1b[?2026l" + // synchronized output
	// Leaving the alternate screen moves the cursor to where it was on entering, even if
	// that was long ago. Entering first does nothing there, and otherwise saves the place.
	"\x1b[?1049h" + keyboardOff + "\x1b[?1049l" +
	saveCursor + keyboardOff + "\x1b[r" + restoreCursor + // the scrolling region
	"\x1b[?9l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1005l\x1b[?1006l\x1b[?1015l\x1b[?1016l" + // the mouse
	"\x1b[?1004l\x1b[?2004l\x1b[?2031l\x1b[?2048l" + // reports of focus, pastes, colours and size
	"\x1b[>4m\x1b[?1l\x1b>" + // modifyOtherKeys, application cursor keys and keypad
	"\x1b[4l\x1b[?7h\x1b(B\x0f\x1b[m\x1b[?25h" // insertion, wrapping, character set, colours, cursor

// screen is the terminal as the gateway found it, before the command ran.
type screen struct {
	tty terminal
	// before is nil if the gateway began in the background, where the mode is another program's.
	before *unix.Termios
	// piped says that the output goes to another program, which may be a pager.
	piped  bool
	wasRaw atomic.Bool
}

func newScreen(tty terminal, stdout *os.File) *screen {
	s := &screen{tty: tty}
	if tty.foreground() == unix.Getpgrp() {
		s.before = tty.mode()
	}
	if info, err := stdout.Stat(); err == nil {
		s.piped = info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) != 0
	}
	return s
}

// watch returns when done is closed.
func (s *screen) watch(done <-chan struct{}) {
	// Most programs set the mode as they start, so the pauses grow.
	for pause := modeInterval; !s.tty.isRaw(); pause = slower(pause) {
		select {
		case <-done:
			return
		case <-time.After(pause):
		}
	}
	s.wasRaw.Store(true)
}

// restore undoes what a command may have left. ended says that it was made to end.
func (s *screen) restore(exit Exit, ended bool) {
	now := s.tty.mode()
	if now == nil || s.tty.foreground() != unix.Getpgrp() {
		return // the shell has the terminal, and has set it up for itself
	}
	changed, signalled := s.before != nil && *s.before != *now, exit.Signal != 0
	// Node, for one, puts the mode back when it crashes, and nothing else.
	fullScreen := changed || s.wasRaw.Load() && exit.Code != 0
	if s.piped && (!changed || !signalled) || !fullScreen && !signalled {
		return
	}
	_ = unix.IoctlSetInt(int(s.tty), unix.TCXONC, unix.TCOON) // the command may have suspended output
	s.tty.write(resetModes)
	if !fullScreen && !ended {
		return // what was typed ahead of a plain command is meant for the shell
	}
	time.Sleep(reportDelay)
	if s.before != nil {
		_ = unix.IoctlSetTermios(int(s.tty), unix.TCSETS, s.before) // it fails only if the terminal is gone
	}
	_ = unix.IoctlSetInt(int(s.tty), unix.TCFLSH, unix.TCIFLUSH)
}

// Overlay writes one line of ASCII text over the top right of a full-screen program, and
// rings the bell. Nothing scrolls, and the cursor stays. It reports false, having done
// nothing, if the terminal is in its ordinary mode, where a line can simply be printed.
func Overlay(text string) bool {
	tty := openTerminal()
	defer tty.close()
	if !tty.isRaw() {
		return false
	}
	width := 80
	if size, err := unix.IoctlGetWinsize(int(tty), unix.TIOCGWINSZ); err == nil && size.Col > 0 {
		width = int(size.Col)
	}
	text = text[:min(len(text), width-1)]
	tty.write(fmt.Sprintf("%s\x1b[1;%dH\x1b[0;7m%s%s\a", saveCursor, width-len(text), text, restoreCursor))
	return true
}

// mode returns nil without a terminal.
func (t terminal) mode() *unix.Termios {
	mode, err := unix.IoctlGetTermios(int(t), unix.TCGETS)
	if err != nil {
		return nil
	}
	return mode
}

func (t terminal) isRaw() bool {
	mode := t.mode()
	return mode != nil && mode.Lflag&unix.ICANON == 0
}

// write waits up to a second for a terminal that is still taking the command's output.
func (t terminal) write(codes string) {
	if os.Getenv("TERM") == "dumb" {
		return
	}
	for deadline := time.Now().Add(time.Second); codes != "" && time.Now().Before(deadline); {
		if n, err := unix.Write(int(t), []byte(codes)); err == nil {
			codes = codes[n:]
		} else {
			time.Sleep(10 * time.Millisecond)
		}
	}
}
