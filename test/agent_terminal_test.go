package test

import (
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
)

// terminalAnswers are an xterm's answers to the queries that full-screen programs wait for.
var terminalAnswers = map[string]string{
	"\x1b[6n":   "\x1b[1;1R",
	"\x1b[c":    "\x1b[?62;22c",
	"\x1b]10;?": "\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
	"\x1b]11;?": "\x1b]11;rgb:0000/0000/0000\x1b\\",
}

var terminalControl = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|[\]P_][^\a\x1b]*(\a|\x1b\\)|[ -/]*[0-~])`)

// userTerminal is a pseudo-terminal at which a user sits.
type userTerminal struct {
	t        *testing.T
	keyboard *os.File
	output   lockedBuffer
	// closed is closed when the command has gone, and all its output is in.
	closed chan struct{}
	// unread is the end of the output, in which a query may have begun.
	unread string
}

func startOnTerminal(t *testing.T, command *exec.Cmd) *userTerminal {
	t.Helper()
	keyboard, err := pty.StartWithSize(command, &pty.Winsize{Rows: 50, Cols: 160})
	must(t, err)
	u := &userTerminal{t: t, keyboard: keyboard, closed: make(chan struct{})}
	t.Cleanup(func() { _ = keyboard.Close() })
	go func() {
		defer close(u.closed)
		_, _ = io.Copy(u, keyboard) // it ends in an error when the other side closes
	}()
	return u
}

// Write takes the command's output, and answers the queries in it.
func (u *userTerminal) Write(output []byte) (int, error) {
	for _, b := range output {
		u.unread = u.unread[max(0, len(u.unread)-8):] + string(rune(b))
		for query, answer := range terminalAnswers {
			if strings.HasSuffix(u.unread, query) {
				u.press(answer)
			}
		}
	}
	return u.output.Write(output)
}

func (u *userTerminal) press(keys string) {
	_, _ = io.WriteString(u.keyboard, keys) // a command that has gone shows in its output
}

// text returns all that was shown, without control sequences.
func (u *userTerminal) text() string { return terminalControl.ReplaceAllString(u.output.String(), "") }

// await waits for as long as the command runs, which has a limit of its own.
func (u *userTerminal) await(text string) {
	u.t.Helper()
	for gone := false; !strings.Contains(u.text(), text); gone = u.closedWithin(100 * time.Millisecond) {
		if gone {
			shown := u.text()
			u.t.Fatalf("the terminal never showed %q. Its last text:\n%s", text, shown[max(0, len(shown)-6000):])
		}
	}
}

// pressUntilClosed repeats keys, since an agent ignores them while it is busy, and some ask for them twice.
func (u *userTerminal) pressUntilClosed(keys string) {
	for !u.closedWithin(200 * time.Millisecond) {
		u.press(keys)
	}
}

func (u *userTerminal) closedWithin(wait time.Duration) bool {
	select {
	case <-u.closed:
		return true
	case <-time.After(wait):
		return false
	}
}
