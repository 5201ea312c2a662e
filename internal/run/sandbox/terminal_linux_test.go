package sandbox_test

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
)

func (h *host) startOnTerminal(cmd *exec.Cmd) *session {
	cmd.SysProcAttr.Setctty = true
	blocking, err := pty.StartWithAttrs(cmd, &pty.Winsize{Rows: 31, Cols: 97}, cmd.SysProcAttr)
	must(h.T, err)
	defer blocking.Close()
	// Reads can have a deadline only on a descriptor that does not block.
	fd, err := unix.FcntlInt(blocking.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	must(h.T, err)
	must(h.T, unix.SetNonblock(fd, true))
	terminal := os.NewFile(uintptr(fd), "terminal")
	return h.attach(cmd, terminal, terminal)
}

// shell starts the user's interactive shell. Typed text is not echoed.
func (h *host) shell() *session {
	need(h.T, "bash")
	h.env = append(h.env, "PS1=outer> ", "TERM=dumb", "LC_ALL=C")
	s := h.startOnTerminal(h.command("bash", "--norc", "--noediting", "-i", "-b"))
	s.enter("stty -echo", "outer> ")
	s.await("outer> ")
	return s
}

func (s *session) enter(line, want string) string {
	s.Helper()
	s.send(line + "\n")
	return s.await(want)
}

// awaitStopOf waits until the session has a stopped process with this command line.
func (s *session) awaitStopOf(command string) {
	s.Helper()
	need(s.T, "pgrep")
	for start := time.Now(); time.Since(start) < patience; time.Sleep(time.Millisecond) {
		if exec.Command("pgrep", "--session", strconv.Itoa(s.cmd.Process.Pid), "--runstates", "T", "-xf", command).Run() == nil {
			return
		}
	}
	s.Fatalf("%s did not stop", command)
}

func TestTerminalIsTheCommands(t *testing.T) {
	eachUser(t, func(h *host) {
		s := h.startOnTerminal(h.gateway("sh", "-c", "test -t 0 && test -c $(tty) && stty size </dev/tty; probe type; exec probe signals"))
		if got := s.await("<ready>"); got != "31 97\r\nok\r\n" {
			h.Errorf("got %q", got)
		}
		must(h.T, pty.Setsize(s.output, &pty.Winsize{Rows: 40, Cols: 100}))
		s.await("<SIGWINCH>")
		s.send(ctrlC)
		extra := s.await("<SIGINT>")
		must(h.T, s.cmd.Process.Signal(unix.SIGUSR1))
		if extra += s.await("<SIGUSR1>"); strings.Contains(extra, "SIG") {
			h.Errorf("the command also got %q", extra)
		}
	})
}

func TestCommandCanOpenTerminals(t *testing.T) {
	newHost(t).expect("exec 3<>/dev/ptmx; ls /dev/pts", "0\nptmx")
}

func TestSuspendAndResume(t *testing.T) {
	for name, line := range map[string]string{
		"alone":       "gateway probe signals",
		"in a script": "sh -c 'gateway probe signals; true'",
		"in a pipe":   "gateway probe signals | cat",
	} {
		t.Run(name, func(t *testing.T) {
			s := newHost(t).shell()
			s.enter(line, "<ready>")
			for range 2 {
				s.send(ctrlZ)
				s.await("Stopped")
				// The shell may report the job before each of its processes has left its read.
				s.awaitStopOf("probe signals")
				s.enter("fg", "probe signals")
				s.enter("again", "<read again>")
			}
			s.enter("quit", "outer> ")
			s.enter("echo status $?", "status 0")
		})
	}
}

func TestBackgroundReadStopsTheJob(t *testing.T) {
	s := newHost(t).shell()
	s.enter("gateway probe signals &", "Stopped")
	s.enter("bg", "Stopped")
	s.enter("fg", "probe signals")
	s.enter("line", "<read line>")
}

func TestCommandSuspendsItsWholeJob(t *testing.T) {
	s := newHost(t).shell()
	s.enter(`gateway sh -c 'kill -TSTP 0; echo back $((1+1))' | cat`, "Stopped")
	s.enter("fg", "back 2")
}

func TestPagerSharesTheTerminal(t *testing.T) {
	s := newHost(t).shell()
	s.enter(`gateway sh -c 'echo page; exec sleep 1000' | (read text; echo "$text:"; read key </dev/tty; echo "got $key"; cat)`, "page:")
	s.enter("q", "got q")
	s.send(ctrlC)
	s.await("outer> ")
}

func TestInterruptEndsTheCallingScript(t *testing.T) {
	s := newHost(t).shell()
	s.enter(`bash -c 'gateway sh -c "echo started; exec sleep 1000"; echo went on'`, "started")
	s.send(ctrlC)
	if got := s.await("outer> "); strings.Contains(got, "went on") {
		t.Errorf("got %q", got)
	}
}

func TestInteractiveShellInside(t *testing.T) {
	s := newHost(t).shell()
	warnings := s.enter(`sh -c 'PS1="inner> " gateway bash --norc --noediting -i; echo "left $?"; read line; echo "script read $line"'`, "inner> ")
	s.enter("probe signals", "<ready>")
	s.send(ctrlZ)
	s.await("Stopped")
	s.await("inner> ")
	s.enter("fg", "probe signals")
	s.enter("quit", "inner> ")
	warnings += s.enter("exit 5", "left 5")
	s.enter("this", "script read this")
	if strings.Contains(warnings, "bash:") {
		t.Errorf("bash complained: %q", warnings)
	}
}

func TestInnerShellGetsTheTerminalBackAfterSuspend(t *testing.T) {
	s := newHost(t).shell()
	s.enter(`PS1="inner> " gateway bash --norc --noediting -i`, "inner> ")
	s.enter("suspend", "outer> ")
	s.enter("fg", "inner> ")
	s.enter("echo $((6*7))", "42")
}

func TestPOSIXShellInsideExitsCleanly(t *testing.T) {
	s := newHost(t).shell()
	s.enter(`PS1="inner> " gateway sh -i; echo "left $?"`, "inner> ")
	if got := s.enter("exit 5", "outer> "); !strings.Contains(got, "left 5") || strings.Contains(got, "sh:") {
		t.Errorf("got %q", got)
	}
}

// Agents start an interactive shell to learn the user's environment.
func TestTerminalReturnsFromAnInnerShell(t *testing.T) {
	s := newHost(t).shell()
	s.enter(`gateway sh -c 'bash --norc -i -c "/bin/true; :"; exec probe signals'`, "<ready>")
	s.enter("line", "<read line>")
	s.enter("quit", "outer> ")

	// Without a read too. Field 8 is the foreground group, which is 0 once it is ours.
	s.enter(`gateway sh -c 'bash --norc -i -c "/bin/true; :"; until test $(cut -d" " -f8 /proc/$$/stat) = 0; do sleep 0.05; done; echo back'`, "back")
}

func TestTerminalReturnsFromAKilledShell(t *testing.T) {
	s := newHost(t).shell()
	s.enter(`sh -c 'gateway bash --norc -i -c "kill -KILL \$\$"; echo "left $?"; read line; echo "script read $line"'`, "left 137")
	s.enter("this", "script read this")
}
