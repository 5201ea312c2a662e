package terminal

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/run/ask"
)

// settleTime is how long no key may have come before one counts. Someone who is typing to
// the command, or holding a key down, then answers nothing.
const settleTime = 400 * time.Millisecond

// Key is one press. It is a printable ASCII character, or one of these.
type Key string

// The keys that are no character. Noise is anything that is not one key, such as a paste or a reply of the terminal's.
const (
	Enter     Key = "Enter"
	Backspace Key = "Backspace"
	Leave     Key = "Leave"
	Up        Key = "Up"
	Down      Key = "Down"
	PageUp    Key = "PageUp"
	PageDown  Key = "PageDown"
	Noise     Key = "Noise"
)

var namedKeys = map[string]Key{
	"\r": Enter, "\n": Enter, "\x7f": Backspace, "\b": Backspace, "\x1b": Leave, "\x03": Leave, "\x1b[27;5;99~": Leave,
	"\x1b[A": Up, "\x1bOA": Up, "\x1b[B": Down, "\x1bOB": Down, "\x1b[5~": PageUp, "\x1b[6~": PageDown, " ": PageDown,
}

// Dialog is the terminal while the command has no part in it. The command's output waits meanwhile.
type Dialog struct {
	terminal *Terminal
	keys     chan []byte
	// reply is the start of the terminal's answer to our query, until it has come.
	reply []byte
	// countsFrom is when the next key will count.
	countsFrom time.Time
	inPaste    bool
}

// Dialog lends the terminal to use, after Pressed has delivered.
func (t *Terminal) Dialog(use func(*Dialog)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	query, reply := ask.Marker()
	t.write("\x1b\\" + t.screen.lend() + query)
	use(&Dialog{terminal: t, keys: *t.keys.Load(), reply: reply, countsFrom: time.Now().Add(ask.QuietPeriod)})
	// A program draws itself again when its size changes, which covers what could not be replayed.
	t.question, t.announced = "", ""
	t.write(t.screen.giveBack())
	t.showNotice()
	t.keys.Store(nil)
}

// Size returns the rows and the columns.
func (d *Dialog) Size() (rows, columns int) {
	size := d.terminal.size()
	return int(size.Row), int(size.Col)
}

// Show draws the lines, which fit, and leaves the cursor at the end of the last.
func (d *Dialog) Show(lines []string) {
	d.terminal.write("\x1b[H" + strings.Join(lines, "\x1b[m\x1b[K\r\n") + "\x1b[m\x1b[J")
}

// Settle has no key count until the keyboard has been still, as for a new question.
func (d *Dialog) Settle() {
	if d.reply == nil {
		d.countsFrom = time.Now().Add(settleTime)
	} else {
		d.countsFrom = time.Now().Add(ask.QuietPeriod)
	}
}

// Read returns "" if no key came in time, or ctx ended.
func (d *Dialog) Read(ctx context.Context, wait time.Duration) Key {
	select {
	case chunk := <-d.keys:
		return d.take(chunk)
	case <-time.After(wait):
	case <-ctx.Done():
	}
	return ""
}

func (d *Dialog) take(chunk []byte) Key {
	if d.reply != nil && bytes.Contains(chunk, d.reply) {
		d.reply = nil
	}
	wasPaste := d.inPaste
	if start, end := bytes.LastIndex(chunk, []byte("\x1b[200~")), bytes.LastIndex(chunk, []byte("\x1b[201~")); start != end {
		d.inPaste = start > end
	}
	key := namedKeys[string(chunk)]
	// Not every paste is marked as one, so characters that come together are no answer.
	if len(chunk) == 1 && chunk[0] > ' ' && chunk[0] < 0x7f {
		key = Key(chunk)
	}
	onlyMoves := (key == Leave && !wasPaste) || (slices.Contains([]Key{Up, Down, PageUp, PageDown}, key) && chunk[0] == escape)
	if !onlyMoves && (key == "" || wasPaste || time.Now().Before(d.countsFrom)) {
		d.Settle()
		return Noise
	}
	return key
}
