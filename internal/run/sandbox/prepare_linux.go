package sandbox

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/proxy/clientenv"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/mounts"
	"github.com/egress-pep/egress-pep/internal/run/sandbox/trust"
)

// Sandbox is a set of namespaces for one command. It must be closed.
type Sandbox struct {
	removedEnv   []string
	stdout       *os.File
	ownTerminal  bool
	whileStopped func() (resumed func())

	supervisor *exec.Cmd
	gone       chan struct{} // closed when no process is left inside
	control    *channel
	owned      []io.Closer // the gateway's ends of what the supervisor inherits

	listening sync.Mutex // pairs each request on sockets with its answer
	sockets   *net.UnixConn

	ran, killed atomic.Bool
}

// Prepare builds the namespaces and mounts. It does not start the command.
func Prepare(opts Options) (*Sandbox, error) {
	s := &Sandbox{stdout: opts.Stdout, ownTerminal: opts.OwnTerminal, whileStopped: opts.WhileStopped, gone: make(chan struct{})}
	if err := s.startSupervisor(opts); err != nil {
		s.release()
		return nil, explain(err, os.DirFS("/proc"))
	}
	// The supervisor loads while this is worked out.
	wanted, removedEnv, err := newSetup(opts)
	if s.removedEnv = removedEnv; err != nil {
		s.Close()
		return nil, err
	}
	if err := s.configure(wanted); err != nil {
		s.Close()
		return nil, explain(err, os.DirFS("/proc"))
	}
	return s, nil
}

func newSetup(opts Options) (wanted setup, removedEnv []string, err error) {
	if len(opts.Command) == 0 {
		return setup{}, nil, errors.New("no command to run; name one after --")
	}
	env, removedEnv, err := commandEnv(opts)
	if err != nil {
		return setup{}, nil, err
	}
	binary, err := os.Executable()
	if err != nil {
		return setup{}, nil, fmt.Errorf("find the running binary: %w; the sandbox needs /proc to be mounted", err)
	}
	bundle := clientenv.TrustBundle(opts.CACert)
	stores, err := trust.NewStores(trust.Request{CACert: opts.CACert, Bundle: bundle, Env: env, Command: opts.Command})
	if err != nil {
		return setup{}, nil, err
	}
	var redirected []mounts.File
	for path, content := range opts.Redirected {
		redirected = append(redirected, mounts.File{Path: path, Content: content})
	}
	stores.Files = append(stores.Files, mounts.File{Path: caPath, Content: opts.CACert})
	if opts.About != "" {
		stores.Files = append(stores.Files, mounts.File{Path: AboutPath, Content: []byte(opts.About)})
	}
	plan, err := mounts.NewPlan(mounts.Request{
		View:        opts.View,
		Redirected:  redirected,
		Private:     opts.Private,
		Hide:        opts.Hide,
		Show:        opts.Show,
		Substitutes: opts.Substitutes,
		ReadOnly:    append(slices.Clone(opts.ReadOnly), binary),
		Env:         parseEnviron(opts.Environ),
		Streams:     []*os.File{opts.Stdin, opts.Stdout, opts.Stderr},
		Files:       append(systemFiles(bundle), stores.Files...),
		Directory:   stores.NSS,
		Bundle:      bundle,
	})
	return setup{Command: opts.Command, Env: env, Mounts: plan, OwnTerminal: opts.OwnTerminal}, removedEnv, err
}

// CredentialPaths returns where the user's credentials may be, which a sandbox hides by default.
func CredentialPaths(environ []string) []string { return mounts.CredentialPaths(parseEnviron(environ)) }

func (s *Sandbox) startSupervisor(opts Options) error {
	control, theirControl, err := socketPair(unix.SOCK_STREAM)
	if err != nil {
		return err
	}
	defer theirControl.Close()
	s.control, s.owned = newChannel(control), append(s.owned, control)

	sockets, theirSockets, err := socketPair(unix.SOCK_SEQPACKET)
	if err != nil {
		return err
	}
	defer theirSockets.Close()
	s.sockets, s.owned = sockets, append(s.owned, sockets)

	wake, theirWake, err := newWakePipe()
	if err != nil {
		return err
	}
	defer theirWake.Close()
	s.owned = append(s.owned, wake)

	s.supervisor = supervisorCommand(opts)
	s.supervisor.ExtraFiles = []*os.File{theirControl, theirSockets, theirWake}
	started := make(chan error)
	go func() {
		// The parent-death signal fires when the starting thread ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := s.supervisor.Start()
		started <- err
		if err == nil {
			_ = s.supervisor.Wait() // the outcome is kept in ProcessState
			close(s.gone)
		}
	}()
	if err := <-started; err != nil {
		return fmt.Errorf("create namespaces: %w", err)
	}
	return nil
}

func supervisorCommand(opts Options) *exec.Cmd {
	uid, gid := os.Geteuid(), os.Getegid()
	cmd := &exec.Cmd{
		Path: "/proc/self/exe",
		Args: []string{supervisorName},
		Env:  []string{}, // nil would hand over the gateway's secrets
		SysProcAttr: &syscall.SysProcAttr{
			Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}},
			AmbientCaps: []uintptr{
				unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_NET_BIND_SERVICE, unix.CAP_SETPCAP,
				unix.CAP_SYS_PTRACE, // to connect for callers that have made themselves undumpable
			},
			Pdeathsig: syscall.SIGKILL,
			// In a session of its own, /dev/tty is no way to the user's terminal.
			Setsid: opts.OwnTerminal, Setctty: opts.OwnTerminal,
		},
	}
	if opts.View != nil {
		// An overlay acts with its mounter's rights, and makes a working folder that has no permissions.
		cmd.SysProcAttr.AmbientCaps = append(cmd.SysProcAttr.AmbientCaps, unix.CAP_DAC_OVERRIDE)
	}
	// A binary built for coverage warns on the command's stderr without this.
	if dir := os.Getenv("GOCOVERDIR"); dir != "" {
		cmd.Env = append(cmd.Env, "GOCOVERDIR="+dir)
	}
	if opts.Stdin != nil {
		cmd.Stdin = opts.Stdin
	}
	if opts.Stdout != nil {
		cmd.Stdout = opts.Stdout
	}
	if opts.Stderr != nil {
		cmd.Stderr = opts.Stderr
	}
	return cmd
}

// configure sends the setup and waits until the supervisor has carried it out.
func (s *Sandbox) configure(wanted setup) error {
	watchdog := time.AfterFunc(answerTimeout, s.Kill)
	defer watchdog.Stop()
	if err := send(s.control, wanted); err != nil {
		return s.lost()
	}
	answer, err := receive[event](s.control)
	if err != nil {
		return s.lost()
	}
	if answer.Kind != eventReady {
		return &setupError{text: answer.Failure, errno: answer.Errno}
	}
	return nil
}

// lost makes sure that a supervisor which fell silent is gone, and says how it ended.
func (s *Sandbox) lost() error {
	if err := s.end(); err != nil {
		return err
	}
	return fmt.Errorf("the sandbox's supervisor ended unexpectedly (%s)", s.supervisor.ProcessState)
}

// RemovedEnv returns the sorted names of the variables removed as secrets.
func (s *Sandbox) RemovedEnv() []string { return slices.Clone(s.removedEnv) }

// Kill ends every process inside, and returns once they are gone. It may be
// called at any time, from any goroutine, and more than once.
func (s *Sandbox) Kill() {
	s.killed.Store(true)
	_ = s.end() // Run and Close report processes that will not die
}

// Terminate is [Sandbox.Kill] after SIGTERM to every process, and up to grace for them to exit.
// However the command takes that, [Sandbox.Run] reports it as killed.
func (s *Sandbox) Terminate(grace time.Duration) {
	s.killed.Store(true)
	overdue := time.AfterFunc(grace, s.Kill)
	defer overdue.Stop()
	_ = send(s.control, request{Kind: requestTerminate}) // it fails only if the supervisor has left
	select {
	case <-s.gone:
	case <-time.After(grace + answerTimeout): // Run and Close report processes that will not die
	}
}

func (s *Sandbox) end() error {
	if err := s.supervisor.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return fmt.Errorf("kill the sandbox: %w", err)
	}
	select {
	case <-s.gone:
		return nil
	case <-time.After(answerTimeout):
		return errors.New("a killed process of the sandbox is stuck in the kernel; look for a file system that does not answer")
	}
}

// Close kills what still runs and frees the sandbox. Listeners stay the caller's to close.
func (s *Sandbox) Close() error {
	s.killed.Store(true)
	defer s.release()
	return s.end()
}

func (s *Sandbox) release() {
	for _, end := range s.owned {
		end.Close()
	}
}
