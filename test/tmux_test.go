package test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// screen is a window of tmux, which is a real terminal: it draws what it is sent, and answers queries.
type screen struct {
	w      *world
	socket string
}

// onScreen starts a command in a window, which stays after the command has ended.
func (w *world) onScreen(command *exec.Cmd) *screen {
	w.t.Helper()
	w.need("tmux")
	s := &screen{w, filepath.Join(w.dir, "tmux.socket")}
	config := w.write("tmux.conf", "set -g status off\nset -g escape-time 0\nset -g default-terminal xterm-256color\n")
	s.tmux(append(words("-u -f", config, "new-session", "-d", "-x", "100", "-y", "30", "-c", command.Dir, "sh", "-c", `"$@"; echo "ended with $?"; exec sleep 600`, "sh"), command.Args...)...)
	w.t.Cleanup(func() { _ = w.program("tmux", "-S", s.socket, "kill-server").Run() })
	return s
}

func (s *screen) tmux(args ...string) string {
	s.w.t.Helper()
	out, err := s.w.program("tmux", append(words("-S", s.socket), args...)...).CombinedOutput()
	if err != nil {
		s.w.t.Fatalf("tmux %v: %v: %s", args, err, out)
	}
	return string(out)
}

func (s *screen) text() string { return s.tmux("capture-pane", "-p") }

func (s *screen) until(what string, holds func(text string) bool) (text string) {
	s.w.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(100 * time.Millisecond) {
		if text = s.text(); holds(text) {
			return text
		} else if time.Now().After(deadline) {
			s.w.t.Fatalf("never on screen: %s\n%s", what, text)
		}
	}
}

func (s *screen) sees(piece string) string {
	s.w.t.Helper()
	return s.until(piece, func(text string) bool { return strings.Contains(text, piece) })
}

// press takes the names that tmux has for keys.
func (s *screen) press(keys ...string) { s.tmux(append(words("send-keys"), keys...)...) }

// openQuestion presses the key once the notice is there.
func (s *screen) openQuestion() string {
	s.w.t.Helper()
	s.sees("press Ctrl-]")
	s.press("C-]")
	return s.sees("Enter alone denies")
}

// answer types as a person does, who pauses first and looks for the letter before pressing Enter.
func (s *screen) answer(letter string) {
	s.w.t.Helper()
	s.until("the letter "+letter, func(string) bool {
		time.Sleep(time.Second)
		if strings.Contains(s.text(), "goes back: "+letter) {
			return true
		}
		s.press(letter)
		return false
	})
	s.press("Enter")
}

// screenshot saves the text if EGRESS_PEP_TEST_SCREENSHOTS names a directory.
func (s *screen) screenshot(name string) {
	if dir := os.Getenv("EGRESS_PEP_TEST_SCREENSHOTS"); dir != "" {
		must(s.w.t, os.WriteFile(filepath.Join(dir, name+".txt"), []byte(s.text()), 0o644))
	}
}
