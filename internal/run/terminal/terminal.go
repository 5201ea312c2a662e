// Package terminal gives a command a pseudo-terminal of its own, and relays it to the user's. That lets
// egress-pep show a notice below the command's screen, and take the terminal for a dialog which the command
// can neither read nor type in.
package terminal

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/egress-pep/egress-pep/internal/base/lazy"
)

const (
	// noticeDelay is how long after the program's output the notice is drawn again, in case that erased it.
	noticeDelay  = 100 * time.Millisecond
	announceTime = 15 * time.Second
	// drainWait bounds the wait for a command's last output.
	drainWait = 5 * time.Second
)

// HotkeyName is the key that Pressed reports.
const HotkeyName = "Ctrl-]"

// hotkey must be all that one read brings, which a terminal's reply or a paste never is. Beside the
// plain byte, it has the forms of the two keyboard protocols, and kitty's report of the key's release.
var hotkey = lazy.Regexp(`^(\x1d|\x1b\[27;5;93~|(\x1b\[574\d\d;[\d:]+u)?\x1b\[93(:\d*)*;(5|69|133|197)(:1)?u(\x1b\[[\d:;]+:3u)*)$`)

// Terminal is the user's, with the command's behind it.
type Terminal struct {
	// Inner is for the command.
	Inner *os.File

	// Sizes delivers the rows and columns of Inner when they may have changed.
	Sizes chan [2]uint16

	outer, master *os.File
	pressed       chan struct{}
	// keys has what is typed while a dialog is open.
	keys    atomic.Pointer[chan []byte]
	waiting atomic.Bool
	// paused is set while the user's shell has the terminal.
	paused         atomic.Bool
	closed, copied chan struct{}
	closing        sync.Once

	// mu guards the rest, and writing to outer. A dialog keeps it locked.
	mu        sync.Mutex
	screen    screen
	cooked    *term.State
	question  string
	announced string
	redraw    *time.Timer
}

// Open fails unless this process is in the foreground of a terminal that can show a dialog.
func Open() (_ *Terminal, err error) {
	t := &Terminal{Sizes: make(chan [2]uint16, 1), pressed: make(chan struct{}, 1), closed: make(chan struct{})}
	// A descriptor of our own can be made non-blocking, so that closing it ends a read.
	if t.outer, err = os.OpenFile("/dev/tty", os.O_RDWR|syscall.O_NONBLOCK, 0); err != nil {
		return nil, err
	}
	if !t.inForeground() || os.Getenv("TERM") == "dumb" {
		return nil, errors.Join(errors.New("the terminal cannot be used for questions"), t.outer.Close())
	}
	if t.master, t.Inner, err = pty.Open(); err != nil {
		return nil, errors.Join(err, t.outer.Close())
	}
	use(t.outer, func(outer int) {
		if mode, err := term.GetState(outer); err == nil {
			use(t.Inner, func(inner int) { _ = term.Restore(inner, mode) }) // it has the defaults otherwise
		}
	})
	t.resize()
	return t, nil
}

// use leaves the file non-blocking, which Fd would not.
func use(file *os.File, act func(fd int)) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { act(int(fd)) }) // it fails only once the file is closed
	}
}

func (t *Terminal) inForeground() (is bool) {
	use(t.outer, func(fd int) {
		group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		is = err == nil && int32(group) == int32(unix.Getpgrp())
	})
	return is
}

// Start relays until Close.
func (t *Terminal) Start() {
	t.setRaw(true)
	t.copied = make(chan struct{})
	go t.copyOutput()
	go t.copyInput()
	go t.followSize()
}

// setRaw needs mu once Start has returned.
func (t *Terminal) setRaw(raw bool) {
	use(t.outer, func(fd int) {
		if raw {
			t.cooked, _ = term.MakeRaw(fd) // it fails only if the terminal is gone
		} else if t.cooked != nil {
			_ = term.Restore(fd, t.cooked) // likewise
			t.cooked = nil
		}
	})
}

func (t *Terminal) write(codes string) { _, _ = t.outer.WriteString(codes) } // likewise

func (t *Terminal) copyOutput() {
	defer close(t.copied)
	for buffer := make([]byte, 32<<10); ; {
		n, err := t.master.Read(buffer)
		if err != nil {
			return
		}
		t.mu.Lock()
		_, _ = t.outer.Write(t.screen.follow(buffer[:n])) // likewise
		if t.screen.notice != "" && t.redraw == nil {
			t.redraw = time.AfterFunc(noticeDelay, t.redrawNotice)
		}
		t.mu.Unlock()
	}
}

func (t *Terminal) redrawNotice() {
	t.mu.Lock()
	defer t.mu.Unlock()
	// A terminal remembers one cursor, so a program that has saved its own gets a moment to restore it.
	if t.redraw = nil; t.screen.savedCursor {
		t.screen.savedCursor, t.redraw = false, time.AfterFunc(noticeDelay, t.redrawNotice)
	} else {
		t.write(t.screen.drawNotice())
	}
}

func (t *Terminal) copyInput() {
	// A command that reads nothing must not keep the hotkey from being read.
	forCommand := make(chan []byte, 4096)
	defer close(forCommand)
	go func() {
		for typed := range forCommand {
			_, _ = t.master.Write(typed) // the command may have ended
		}
	}()
	for buffer := make([]byte, 32<<10); ; {
		t.awaitForeground()
		n, err := t.outer.Read(buffer)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			continue
		} else if err != nil {
			return
		}
		typed, to := bytes.Clone(buffer[:n]), forCommand
		if keys := t.keys.Load(); keys != nil {
			to = *keys
		} else if t.waiting.Load() && hotkey().Match(typed) {
			// What follows is for the dialog from this moment, though that is not on screen yet.
			t.keys.Store(new(make(chan []byte, 4096)))
			t.pressed <- struct{}{}
			continue
		}
		select {
		case to <- typed:
		default: // megabytes are unread already
		}
	}
}

// awaitForeground keeps what is typed after Suspend for the shell.
func (t *Terminal) awaitForeground() {
	for t.paused.Load() {
		select {
		case <-t.closed:
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (t *Terminal) followSize() {
	changed := make(chan os.Signal, 1)
	signal.Notify(changed, syscall.SIGWINCH)
	defer signal.Stop(changed)
	for {
		select {
		case <-t.closed:
			return
		case <-changed:
		}
		t.mu.Lock()
		t.resize()
		t.write(t.screen.drawNotice())
		t.mu.Unlock()
	}
}

func (t *Terminal) size() (size unix.Winsize) {
	use(t.outer, func(fd int) {
		if found, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil {
			size = *found
		}
	})
	size.Row, size.Col = cmp.Or(size.Row, 24), cmp.Or(size.Col, 80)
	return size
}

// resize needs mu.
func (t *Terminal) resize() {
	size := t.size()
	t.screen.rows, t.screen.columns = int(size.Row), int(size.Col)
	size.Row = uint16(t.screen.programRows())
	use(t.master, func(fd int) { _ = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &size) }) // it fails only once that is closed
	select {
	case <-t.Sizes:
	default:
	}
	t.Sizes <- [2]uint16{size.Row, size.Col}
}

// PassThrough is for a command that has another terminal behind Inner, which does the echoing and editing.
func (t *Terminal) PassThrough() {
	use(t.Inner, func(fd int) { _, _ = term.MakeRaw(fd) }) // likewise
}

// showNotice needs mu.
func (t *Terminal) showNotice() {
	text := cmp.Or(t.question, t.announced)
	if t.cooked == nil {
		text = ""
	}
	t.write(t.screen.setNotice(text))
	t.resize()
}

// SetWaiting shows the text below the command's screen, and has Pressed report the hotkey. "" ends both.
func (t *Terminal) SetWaiting(text string, rings bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.waiting.Store(text != "")
	t.question = text
	if t.showNotice(); rings {
		t.write("\a")
	}
}

// Announce shows the text there for a while.
func (t *Terminal) Announce(text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.announced = text
	if t.showNotice(); text != "" {
		time.AfterFunc(announceTime, func() { t.Announce("") })
	}
}

// Pressed delivers each press of the hotkey. Dialog must then be called.
func (t *Terminal) Pressed() <-chan struct{} { return t.pressed }

// Suspend gives the terminal back to the user's shell. resume takes it again, once this process is in the foreground.
func (t *Terminal) Suspend() (resume func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.paused.Store(true)
	_ = t.outer.SetReadDeadline(time.Now()) // likewise
	t.write(t.screen.setNotice(""))
	t.setRaw(false)
	return func() {
		if t.takeAgain() {
			return
		}
		go func() {
			for !t.takeAgain() {
				time.Sleep(100 * time.Millisecond)
			}
		}()
	}
}

// takeAgain reports false while the job is in the background.
func (t *Terminal) takeAgain() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-t.closed:
		return true
	default:
	}
	if !t.inForeground() {
		return false
	}
	if t.cooked == nil {
		t.setRaw(true)
	}
	_ = t.outer.SetReadDeadline(time.Time{}) // likewise
	t.paused.Store(false)
	t.showNotice()
	return true
}

// Close passes on the command's last output, and puts the terminal in order. No process may have Inner open.
func (t *Terminal) Close() {
	t.closing.Do(func() {
		if t.Inner.Close(); t.copied != nil {
			select {
			case <-t.copied:
			case <-time.After(drainWait):
			}
		}
		_ = t.outer.SetWriteDeadline(time.Now().Add(drainWait)) // likewise
		t.mu.Lock()
		defer t.mu.Unlock()
		close(t.closed)
		if codes := t.screen.leave(); codes != "" {
			t.write(codes)
			// What the terminal reported before it was told to stop is not for the shell.
			time.Sleep(50 * time.Millisecond)
		}
		t.setRaw(false)
		t.outer.Close()
		t.master.Close()
	})
}
