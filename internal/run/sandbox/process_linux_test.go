package sandbox_test

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/run/sandbox"
)

func TestExitStatus(t *testing.T) {
	h := newHost(t)
	h.write("data", "")
	h.write("script", "echo no interpreter line; exit 3")
	must(t, os.Chmod(h.path("script"), 0o755))
	for _, test := range []struct {
		command []string
		code    int
		output  string
	}{
		{[]string{"true"}, 0, ""},
		{[]string{"sh", "-c", "exit 42"}, 42, ""},
		{[]string{"sh", "-c", "kill -TERM $$"}, 143, ""},
		{[]string{"printf", "%s", "\xff"}, 0, "\xff"},
		{[]string{"./script"}, 3, "no interpreter line"},
		{[]string{"no-such-program"}, 127, "egress-pep: no-such-program: command not found"},
		{[]string{"./missing"}, 127, "egress-pep: ./missing: no such file or directory"},
		{[]string{"./data"}, 126, "egress-pep: ./data: permission denied"},
		{nil, 125, "no command to run; name one after --"},
	} {
		if output, code := h.outcome(h.gateway(test.command...)); code != test.code || output != test.output {
			t.Errorf("%q: got %d %q, want %d %q", test.command, code, output, test.code, test.output)
		}
	}
}

func TestInterruptIsMirrored(t *testing.T) {
	h := newHost(t)
	cmd := h.gateway("sh", "-c", "kill -INT $$")
	h.outcome(cmd)
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGINT {
		t.Errorf("the gateway ended with %v, want SIGINT", cmd.ProcessState)
	}
}

func TestCommandHasNoPrivileges(t *testing.T) {
	eachUser(t, func(h *host) {
		h.expect("id -u", fmt.Sprint(h.uid))
		h.expect("grep ^Cap /proc/self/status | cut -f2 | sort -u", "0000000000000000")
		h.expect("grep NoNewPrivs /proc/self/status", "NoNewPrivs:\t1")
		h.expect("for p in /proc/sys/kernel/core_pattern /proc/sysrq-trigger /sys/kernel /sys/fs/cgroup; do test -w $p && echo $p; done", "")
		h.expect("find /dev -type b", "")
		h.expect("probe vsock; probe io_uring; probe keyring", "EAFNOSUPPORT\nENOSYS\nENOSYS")
	})
}

func TestSystemCallsOfAnotherABIAreFatal(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the program is written for amd64")
	}
	need(t, "cc")
	h := newHostFor(t, os.Geteuid())
	h.write("getpid.c", `int main(void) { int call = 20; __asm__ volatile("int $0x80" : "+a"(call)); return 0; }`)
	if output, code := h.outcome(h.command("cc", "-o", "getpid", "getpid.c")); code != 0 {
		t.Fatal(output)
	}
	if _, code := h.outcome(h.gateway("./getpid")); code <= 128 {
		t.Errorf("got status %d, want death by a signal", code)
	}
}

func TestGatewayIsOutOfReach(t *testing.T) {
	eachUser(t, func(h *host) {
		h.env = []string{"SERVICE_TOKEN=real-value"}
		h.expect("cat /proc/[0-9]*/environ /proc/1/task/*/environ 2>/dev/null | grep -c real-value", "0")
		h.expect("for p in environ mem fd/3 root/etc/passwd; do (: </proc/1/$p) 2>/dev/null && echo $p; done", "")
		h.expect("probe ptrace", "EPERM")

		cmd := h.gateway("sh", "-c", "ls /proc/$$/fd; true")
		cmd.ExtraFiles = []*os.File{9: os.Stdin}
		if got, _ := h.outcome(cmd); got != "0\n1\n2" {
			h.Errorf("the command has descriptors %q", got)
		}
	})
}

func TestLeftoversDieWithTheCommand(t *testing.T) {
	h := newHost(t)
	h.start(h.gateway("sh", "-c", "sleep 1000 &")).awaitEnd()
}

func TestOrphansAreReaped(t *testing.T) {
	newHost(t).expect(`orphan=$(sh -c 'true & echo $!'); while test -e /proc/$orphan; do sleep 0.01; done; echo reaped`, "reaped")
}

func TestTreeDiesWithTheGateway(t *testing.T) {
	eachUser(t, func(h *host) {
		s := h.start(h.gateway("sh", "-c", "sleep 1000 & echo ready; wait"))
		s.await("ready")
		must(h.T, s.cmd.Process.Kill())
		s.awaitEnd()
	})
}

func prepare(t *testing.T, opts sandbox.Options) *sandbox.Sandbox {
	t.Helper()
	needNamespaces(t)
	t.Chdir(t.TempDir())
	opts.Environ = append(opts.Environ, "PATH="+binDir+":"+os.Getenv("PATH"))
	box, err := sandbox.Prepare(opts)
	must(t, err)
	t.Cleanup(func() { must(t, box.Close()) })
	return box
}

func TestKill(t *testing.T) {
	killed := sandbox.Exit{Code: 137, Signal: syscall.SIGKILL}
	t.Run("before Run", func(t *testing.T) {
		box := prepare(t, sandbox.Options{Command: []string{"touch", "ran"}})
		box.Kill()
		if exit, err := box.Run(); exit != killed || err != nil {
			t.Errorf("got %v, %v", exit, err)
		}
		if _, err := os.Stat("ran"); err == nil {
			t.Error("the command ran")
		}
		if _, err := box.Listen(80); err == nil {
			t.Error("Listen worked on a dead sandbox")
		}
	})
	t.Run("during Run", func(t *testing.T) {
		output, theirs, err := os.Pipe()
		must(t, err)
		defer output.Close()
		box := prepare(t, sandbox.Options{Command: []string{"sh", "-c", "sleep 1000 & echo ready; wait"}, Stdout: theirs})
		theirs.Close()
		var running sync.WaitGroup
		running.Go(func() {
			if exit, err := box.Run(); exit != killed || err != nil {
				t.Errorf("got %v, %v", exit, err)
			}
		})
		(&session{T: t, output: output}).await("ready")
		running.Go(box.Kill)
		box.Kill()
		running.Wait()
		if _, err := output.Read(make([]byte, 1)); err == nil {
			t.Error("a process still holds the output")
		}
	})
}

func TestSignalsReachTheCommandOnce(t *testing.T) {
	h := newHost(t)
	s := h.start(h.gateway("probe", "signals"))
	s.await("<ready>\n")
	for _, sig := range []syscall.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1} {
		for _, target := range []int{-s.cmd.Process.Pid, s.cmd.Process.Pid} { // the group, then the gateway alone
			must(t, unix.Kill(target, sig))
			extra := s.await("<" + unix.SignalName(sig) + ">\n")
			// Signals are relayed in order, so a second copy would come before this one.
			must(t, s.cmd.Process.Signal(unix.SIGWINCH))
			if extra += s.await("<SIGWINCH>\n"); extra != "" {
				t.Errorf("after %v to %d the command also got %q", sig, target, extra)
			}
		}
	}
}

func TestIgnoredHangupIsInherited(t *testing.T) {
	h := newHost(t)
	if got, _ := h.outcome(h.command("sh", "-c", `trap "" HUP; exec gateway sh -c 'kill -HUP $$; echo alive'`)); got != "alive" {
		t.Errorf("got %q", got)
	}
}

func TestGroupSignalsStayInside(t *testing.T) {
	h := newHost(t)
	for script, want := range map[string]string{
		"kill -KILL 0": "outer saw 137",
		`sleep 1000 & trap "" TERM; kill -TERM 0; wait $! 2>/dev/null; echo $?`: "143\nouter saw 0",
	} {
		if got, _ := h.outcome(h.command("sh", "-c", `gateway sh -c "$0"; echo outer saw $?`, script)); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

func (s *session) awaitStop() {
	s.Helper()
	var status unix.WaitStatus
	_, err := unix.Wait4(s.cmd.Process.Pid, &status, unix.WUNTRACED, nil)
	if err != nil || !status.Stopped() {
		s.Fatalf("the gateway did not stop: %v, %v", status, err)
	}
}

func TestGatewayStopsAndContinuesWithTheCommand(t *testing.T) {
	h := newHost(t)
	s := h.startOnTerminal(h.gateway("sh", "-c", "kill -STOP $$; echo continued"))
	s.awaitStop()
	must(t, s.cmd.Process.Signal(unix.SIGCONT))
	if got := s.awaitEnd(); got != "continued" {
		t.Errorf("got %q", got)
	}
}

func TestStoppedGatewayWakesWhenTheCommandMoves(t *testing.T) {
	h := newHost(t)
	for sig, want := range map[string]int{"CONT": 7, "KILL": 137} {
		s := h.startOnTerminal(h.gateway("sh", "-c", "exec 3<&0; (read go <&3; kill -"+sig+" $$) & kill -STOP $$; exit 7"))
		s.awaitStop()
		s.send("\n")
		if output := s.awaitEnd(); s.cmd.ProcessState.ExitCode() != want {
			t.Errorf("%s: got %v %q, want %d", sig, s.cmd.ProcessState, output, want)
		}
	}
}

func TestRefusedNamespacesNameTheRemedy(t *testing.T) {
	h := newHost(t)
	for remedy, restrict := range map[string]string{
		"user.max_user_namespaces": "echo 0 >/proc/sys/user/max_user_namespaces", // of the test's own namespace
		"systempaths=unconfined":   "mount --bind -o ro /proc/sys /proc/sys",
	} {
		h.expectRefusal(h.command("unshare", "-rm", "sh", "-c", restrict+" && exec gateway touch ran"), remedy)
	}
	h.expectRefusal(h.gateway("gateway", "touch", "ran"), "do not nest")
	if got, _ := h.outcome(h.command("ls")); strings.Contains(got, "ran") {
		t.Error("the command ran without a sandbox")
	}
}
