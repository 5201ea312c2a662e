package sandbox_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/egress-pep/egress-pep/internal/run/sandbox"
)

const (
	unprivilegedID = 54321
	patience       = 30 * time.Second // ends a test that hangs; nothing is timed
)

// binDir holds this binary as "gateway" and "probe", where any user can run it.
var binDir string

func TestMain(m *testing.M) {
	sandbox.Init()
	switch filepath.Base(os.Args[0]) {
	case "gateway":
		gatewayMain()
	case "probe":
		probeMain()
	}
	if err := installBinary(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	os.RemoveAll(binDir)
	os.Exit(code)
}

func installBinary() error {
	self, err := os.ReadFile("/proc/self/exe")
	if err != nil {
		return err
	}
	if binDir, err = os.MkdirTemp("", "sandbox-bin"); err != nil {
		return err
	}
	if err := os.Chmod(binDir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(binDir+"/gateway", self, 0o755); err != nil {
		return err
	}
	// Built for coverage, it complains unless it has somewhere to write.
	if err := errors.Join(os.Mkdir(binDir+"/coverage", 0o777), os.Chmod(binDir+"/coverage", 0o777)); err != nil {
		return err
	}
	return os.Symlink("gateway", binDir+"/probe")
}

// gatewayMain stands in for `egress-pep run`. OPTIONS holds its flags.
func gatewayMain() {
	check := func(err error) {
		if err != nil {
			fmt.Fprintln(os.Stderr, err)
			syscall.Exit(125)
		}
	}
	var opts sandbox.Options
	check(json.Unmarshal([]byte(os.Getenv("OPTIONS")), &opts))
	opts.Command, opts.Environ = os.Args[1:], os.Environ()
	opts.Stdin, opts.Stdout, opts.Stderr = os.Stdin, os.Stdout, os.Stderr
	box, err := sandbox.Prepare(opts)
	check(err)
	exit, err := box.Run()
	check(err)
	check(box.Close())
	exit.Mirror()
}

func unavailable(t *testing.T, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			unavailable(t, "needs "+program)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// namespaceError asks the kernel, not the package: a broken Prepare must fail tests, not skip them.
var namespaceError = sync.OnceValue(func() error {
	cmd := exec.Command("unshare", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "true")
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: unprivilegedID, Gid: unprivilegedID}}
	}
	return cmd.Run()
})

func needNamespaces(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it builds a sandbox")
	}
	if err := namespaceError(); err != nil {
		unavailable(t, "needs user namespaces: unshare: "+err.Error())
	}
}

// host is a user's machine: a home directory, which is also the working directory.
type host struct {
	*testing.T
	uid  int
	home string
	env  []string
	opts sandbox.Options
}

// newHost returns the machine of a user who is not root.
func newHost(t *testing.T) *host {
	if os.Geteuid() == 0 {
		return newHostFor(t, unprivilegedID)
	}
	return newHostFor(t, os.Geteuid())
}

func newHostFor(t *testing.T, uid int) *host {
	needNamespaces(t)
	home, err := os.MkdirTemp("", "sandbox-home")
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(home) })
	return &host{T: t, uid: uid, home: home}
}

// eachUser runs test for a user who is not root, and for root if we are root.
func eachUser(t *testing.T, test func(*host)) {
	t.Run("user", func(t *testing.T) { test(newHost(t)) })
	if os.Geteuid() == 0 {
		t.Run("root", func(t *testing.T) { test(newHostFor(t, 0)) })
	}
}

func (h *host) path(name string) string { return filepath.Join(h.home, name) }

func (h *host) write(name, content string) {
	must(h.T, os.MkdirAll(filepath.Dir(h.path(name)), 0o755))
	must(h.T, os.WriteFile(h.path(name), []byte(content), 0o644))
}

func (h *host) read(name string) string {
	content, err := os.ReadFile(h.path(name))
	must(h.T, err)
	return string(content)
}

// command prepares a program that runs on the host, in a session of its own.
func (h *host) command(program string, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(h.Context(), patience)
	h.Cleanup(cancel)
	options, err := json.Marshal(h.opts)
	must(h.T, err)
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.WaitDelay = h.home, patience
	cmd.Env = append([]string{
		"HOME=" + h.home, "PATH=" + binDir + ":" + os.Getenv("PATH"), "OPTIONS=" + string(options),
		"GORACE=atexit_sleep_ms=0", "GOCOVERDIR=" + binDir + "/coverage",
	}, h.env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if h.uid != os.Geteuid() {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(h.uid), Gid: uint32(h.uid)}
		must(h.T, filepath.WalkDir(h.home, func(path string, _ fs.DirEntry, _ error) error {
			return os.Lchown(path, h.uid, h.uid)
		}))
	}
	return cmd
}

func (h *host) gateway(command ...string) *exec.Cmd { return h.command(binDir+"/gateway", command...) }

func (h *host) outcome(cmd *exec.Cmd) (output string, code int) {
	h.Helper()
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil {
		h.Fatal(err)
	}
	return strings.TrimSpace(string(out)), cmd.ProcessState.ExitCode()
}

// expect runs script in a sandbox and compares all that it prints.
func (h *host) expect(script, want string) {
	h.Helper()
	if got, _ := h.outcome(h.gateway("sh", "-c", script)); got != want {
		h.Errorf("%s\n got: %q\nwant: %q", script, got, want)
	}
}

// expectRefusal checks that no command starts, and that the error has want in it.
func (h *host) expectRefusal(cmd *exec.Cmd, want string) {
	h.Helper()
	if got, code := h.outcome(cmd); code != 125 || !strings.Contains(got, want) {
		h.Errorf("got status %d and %q, want 125 and %q", code, got, want)
	}
}

// session is a running program that a test talks to.
type session struct {
	*testing.T
	cmd    *exec.Cmd
	input  io.Writer
	output *os.File
	unread []byte
}

func (h *host) start(cmd *exec.Cmd) *session {
	input, err := cmd.StdinPipe()
	must(h.T, err)
	output, theirs, err := os.Pipe()
	must(h.T, err)
	defer theirs.Close()
	cmd.Stdout, cmd.Stderr = theirs, theirs
	must(h.T, cmd.Start())
	return h.attach(cmd, input, output)
}

func (h *host) attach(cmd *exec.Cmd, input io.Writer, output *os.File) *session {
	h.Cleanup(func() {
		output.Close()
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return &session{T: h.T, cmd: cmd, input: input, output: output}
}

func (s *session) send(text string) {
	_, err := io.WriteString(s.input, text)
	must(s.T, err)
}

// await reads up to want, and returns what came before it.
func (s *session) await(want string) string {
	s.Helper()
	for chunk := make([]byte, 4096); ; {
		if before, after, found := bytes.Cut(s.unread, []byte(want)); found {
			s.unread = after
			return string(before)
		}
		must(s.T, s.output.SetReadDeadline(time.Now().Add(patience)))
		n, err := s.output.Read(chunk)
		if err != nil {
			s.Fatalf("waiting for %q: %v; got %q", want, err, s.unread)
		}
		s.unread = append(s.unread, chunk[:n]...)
	}
}

// awaitEnd returns when no process holds the output open any more.
func (s *session) awaitEnd() string {
	s.Helper()
	must(s.T, s.output.SetReadDeadline(time.Now().Add(patience)))
	rest, err := io.ReadAll(s.output)
	// A terminal ends with EIO, where a pipe ends with EOF.
	if !errors.Is(err, syscall.EIO) {
		must(s.T, err)
	}
	_ = s.cmd.Wait()
	return strings.TrimSpace(string(s.unread) + string(rest))
}
