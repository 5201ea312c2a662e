package test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// fullScreen takes the terminal over as an editor would.
const fullScreen = `stty raw -echo; printf '\033[?1049h\033[?25l\033[?1003h\033[?1006h\033[?1004h\033[?2004h\033[>1u\033[5;20r\033[10;1Hdrawn'; `

// keptTerminal is a pseudo-terminal that can still be examined after its command.
type keptTerminal struct {
	keyboard, device *os.File
	screen           lockedBuffer
	command          *exec.Cmd
}

// onKeptTerminal runs a script in which $0 is the binary. Its shell leads the session, and
// stays, since the kernel drops the terminal's input when the leader exits.
func (w *world) onKeptTerminal(script string, args ...string) *keptTerminal {
	k := &keptTerminal{command: w.program("/bin/sh", append([]string{"-c", script + `; echo "status $?"; exec sleep 1000`, binary(w.t)}, args...)...)}
	var err error
	k.keyboard, k.device, err = pty.Open()
	must(w.t, err)
	k.command.Stdin, k.command.Stdout, k.command.Stderr, k.command.SysProcAttr.Setctty = k.device, k.device, k.device, true
	go func() { _, _ = io.Copy(&k.screen, k.keyboard) }()
	must(w.t, k.command.Start())
	w.t.Cleanup(func() {
		_ = syscall.Kill(-k.command.Process.Pid, syscall.SIGKILL)
		_, _, _ = k.command.Wait(), k.keyboard.Close(), k.device.Close()
	})
	return k
}

func (k *keptTerminal) state(t *testing.T) (cooked bool, pending int) {
	mode, err := unix.IoctlGetTermios(int(k.device.Fd()), unix.TCGETS)
	must(t, err)
	pending, err = unix.IoctlGetInt(int(k.device.Fd()), unix.TIOCINQ)
	must(t, err)
	return mode.Lflag&unix.ICANON != 0 && mode.Lflag&unix.ECHO != 0 && mode.Oflag&unix.OPOST != 0, pending
}

func TestTheTerminalIsRestoredOnlyWhenItMayNeedIt(t *testing.T) {
	const typed, wait = "typed ahead\n", "echo ready; until [ -e go ]; do sleep 0.1; done; "
	for name, c := range map[string]struct {
		script, after, status string
		reset                 bool
		pending               int
	}{
		"a crash":                      {fullScreen + wait + "kill -SEGV $$", "", "139", true, 0},
		"a careless exit":              {fullScreen + wait, "", "0", true, 0},
		"a crash that resets the mode": {"mode=$(stty -g); " + fullScreen + wait + "sleep 0.5; stty $mode; exit 1", "", "1", true, 0},
		"a crash into a pipe":          {fullScreen + wait + "kill -KILL $$", " | tee piped", "0", true, 0},
		"a plain command that fails":   {wait + "exit 3", "", "3", false, len(typed)},
		"a plain command in a pipe":    {wait + "kill $$", " | tee piped", "0", false, len(typed)},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.needSandbox("stty")
			k := w.onKeptTerminal(`"$0" run -q -- sh -c "$1"`+c.after, c.script)
			awaitText(t, &k.screen, "ready")
			fmt.Fprint(k.keyboard, typed)
			eventually(t, "the input waits", func() bool { _, pending := k.state(t); return pending > 0 })
			w.write("go", "")
			awaitText(t, &k.screen, "status "+c.status)
			cooked, pending := k.state(t)
			_, afterwards, _ := strings.Cut(k.screen.String(), "ready")
			equal(t, "the mode is the shell's", cooked, true)
			equal(t, "pending input", pending, c.pending)
			equal(t, "escape codes follow", strings.Contains(afterwards, "\x1b"), c.reset)
			equal(t, "the pipe got the reset", strings.Contains(w.read("piped"), "\x1b[?1049l"), false)
		})
	}
}

func TestTheWholeTreeGetsAGraceAndNoNetwork(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("curl", "setsid")
	w.write("worker", `trap 'curl -sS https://api.test/; echo saved; exit' TERM; echo $EGRESS_PEP_MISSION_ID; kill -STOP $$`)
	running := w.start(append([]string{"--json"}, w.confine(anything, "sh", "-c", "trap 'exit 0' TERM; setsid sh worker & wait")...)...)
	awaitText(t, &running.stdout, "\n")
	w.cli("mission", "complete", strings.TrimSpace(running.stdout.String()))
	killed(t, running, "saved", `"killed":true`)
	w.upstream.expect(0)
}

func TestAStoppedRunStillEndsWithItsMission(t *testing.T) {
	w := newWorld(t)
	w.needSandbox()
	k := w.onKeptTerminal(`"$0" run -- sh -c "$1"`, `trap '' TERM; echo $EGRESS_PEP_MISSION_ID; while :; do kill -STOP $$; done`)
	awaitText(t, &k.screen, "\n")
	w.cli("mission", "revoke", strings.TrimSpace(k.screen.String()))
	awaitText(t, &k.screen, "status 137")
}

func TestAPlainCommandIsWarnedOfExpiry(t *testing.T) {
	w := newWorld(t)
	w.needSandbox()
	out := w.expect(137, words("run --expires-in 4s -- sleep 1000"), "warning: the Mission expires in 1s", "has 3s to exit", "mission replace", "expired")
	equal(t, "escape codes in a pipe", strings.Contains(out.stdout+out.stderr, "\x1b"), false)
}

func TestExpiryUnderAFullScreenProgramInTmux(t *testing.T) {
	w := newWorld(t)
	w.needSandbox("tmux", "stty")
	tmux := "tmux -S " + filepath.Join(w.dir, "tmux") + " "
	w.write("job", `printf '\033[?1049h\033[?1049l'; echo before; "$1" run -q -- sh -c 'echo plain; kill $$'
"$1" run --expires-in 6s -- sh -c "$(cat program)"; echo "status $?"; exec sleep 1000`)
	w.write("program", "trap '' TERM; "+fullScreen+"sleep 1000")
	w.shell("SHELL=/bin/sh " + tmux + "new-session -d -x 160 -y 30 sh job " + binary(t) + " >/dev/null 2>&1")
	t.Cleanup(func() { w.shell(tmux + "kill-server") })
	var rows []string
	await := func(text string) {
		eventually(t, "tmux shows "+text, func() bool {
			screen := w.shell(tmux + "capture-pane -p")
			rows = strings.Split(screen, "\n")
			return strings.Contains(screen, text)
		})
	}
	show := func(format string) string { return w.shell(tmux + "display -p '" + format + "'") }

	await("the Mission expires in")
	equal(t, "the program's row, and its cursor", rows[len(rows)-1]+" "+show("#{cursor_x},#{cursor_y} #{alternate_on}"), "drawn 5,9 1")
	await("status 137")
	equal(t, "the rows above", rows[0]+" "+rows[1], "before plain")
	contains(t, rows[2], "expired", "so the command was killed")
	equal(t, "modes", show("#{alternate_on} #{mouse_any_flag} #{mouse_sgr_flag} #{cursor_flag} #{scroll_region_upper}"), "0 0 0 1 0")
}
