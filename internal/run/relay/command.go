package relay

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/base/keyfile"
	"github.com/egress-pep/egress-pep/internal/proxy/clientenv"
)

// drainWait is how long a command's output may be still after its end. A process that it left behind may keep that open.
const drainWait = time.Second

// command is the relay's own.
type command struct {
	Options

	// mu guards the rest.
	mu            sync.Mutex
	stdio, stderr *conn
	process       *os.Process
	temporary     string
}

func (c *command) take(kind requestKind, stream *conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if kind == stdioRequest {
		c.stdio = stream
	} else {
		c.stderr = stream
	}
}

func (c *command) run(control *conn, setup Setup) error {
	c.mu.Lock()
	outputs, status, err := c.start(setup)
	c.mu.Unlock()
	if err == nil {
		err = send(control, reply{HasCommand: len(c.Command) > 0})
	}
	if err != nil {
		return err
	}
	switch {
	case len(c.Command) == 0:
		for e := (event{}); e.Signal == "" && err == nil; {
			e, err = receive[event](control, maxRequestBytes)
		}
	case outputs != nil:
		go c.follow(control, outputs[0])
		status = c.passOutput(outputs)
	}
	c.stdio.Close()
	c.stderr.Close()
	return send(control, status)
}

// start returns the command's standard output, and its standard error unless it has a terminal. If it could not
// be started there are none, and status is what a shell would give.
func (c *command) start(setup Setup) (outputs []*os.File, status reply, err error) {
	if c.stdio == nil || c.stderr == nil || c.process != nil {
		return nil, status, errors.New("the gateway's requests came out of order")
	}
	env, err := c.writeFiles(setup)
	if c.warnOfNetwork(); err != nil || len(c.Command) == 0 {
		return nil, status, err
	}
	for name, value := range env {
		err = errors.Join(err, os.Setenv(name, value))
	}
	if err != nil {
		return nil, status, err
	}
	started := exec.Command(c.Command[0], c.Command[1:]...)
	input, outputs, err := startWith(started, setup.Size)
	if err != nil {
		fmt.Fprintf(c.stderr, "egress-pep: %v\r\n", err)
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			return nil, reply{Code: 127}, nil
		}
		return nil, reply{Code: 126}, nil
	}
	c.process = started.Process
	go func() {
		if _, _ = io.Copy(input, c.stdio); setup.Size == nil { // the command need not read it all
			input.Close()
		}
		_, _ = io.Copy(io.Discard, c.stdio) // likewise
	}()
	return outputs, status, nil
}

func startWith(started *exec.Cmd, size *Size) (input *os.File, outputs []*os.File, err error) {
	if size != nil {
		input, err = pty.StartWithSize(started, &pty.Winsize{Rows: size.Rows, Cols: size.Columns})
		return input, []*os.File{input}, err
	}
	var readers, writers [3]*os.File
	for i := range readers {
		if readers[i], writers[i], err = os.Pipe(); err != nil {
			return nil, nil, err
		}
	}
	started.Stdin, started.Stdout, started.Stderr, started.SysProcAttr = readers[0], writers[1], writers[2], &syscall.SysProcAttr{Setsid: true}
	err = errors.Join(started.Start(), readers[0].Close(), writers[1].Close(), writers[2].Close())
	return writers[0], readers[1:], err
}

// writeFiles returns all the variables that point clients at the gateway.
func (c *command) writeFiles(setup Setup) (env map[string]string, err error) {
	dir := c.Dir
	if dir == "" {
		dir, err = os.MkdirTemp("", "egress-pep-")
		c.temporary = dir
	}
	bundle, variables := filepath.Join(dir, "ca.pem"), filepath.Join(dir, "env")
	env = clientenv.Variables("http://"+ProxyAddr.String(), bundle)
	maps.Copy(env, setup.Env)
	var script []byte
	for _, name := range slices.Sorted(maps.Keys(env)) {
		script = fmt.Appendf(script, "export %s='%s'\n", name, strings.ReplaceAll(env[name], "'", `'\''`))
	}
	if err == nil {
		// They hold no secret, and the sandbox may have other users.
		err = cmp.Or(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755), keyfile.Replace(bundle, clientenv.TrustBundle(setup.CACert)), os.Chmod(bundle, 0o644),
			keyfile.Replace(variables, script), os.Chmod(variables, 0o644))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write the CA bundle; give the relay a writable --dir: %w", err)
	}
	if len(c.Command) == 0 {
		c.Notef("the relay is ready; in the sandbox, run: . %s", variables)
	}
	return env, nil
}

func (c *command) warnOfNetwork() {
	interfaces, _ := net.Interfaces() // the warning is only advice
	for _, each := range interfaces {
		switch each.Flags & (net.FlagUp | net.FlagLoopback) {
		case net.FlagUp:
			c.Notef("warning: the sandbox has the network interface %s, so only its own firewall keeps traffic from going round the gateway", each.Name)
			return
		case net.FlagLoopback:
			c.Notef("warning: the sandbox's loopback is down, so nothing can reach the relay; run `ip link set %s up` first", each.Name)
		}
	}
}

func (c *command) follow(control *conn, terminal *os.File) {
	for {
		e, err := receive[event](control, maxRequestBytes)
		if err != nil {
			return
		}
		if e.Size != nil {
			resize(terminal, e.Size)
		} else {
			_ = syscall.Kill(-c.process.Pid, unix.SignalNum(e.Signal)) // the command may have ended
		}
	}
}

// resize holds on to the descriptor, which the end of the output closes at any time. A closed terminal needs no size.
func resize(terminal *os.File, size *Size) {
	if raw, err := terminal.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: size.Rows, Col: size.Columns})
		})
	}
}

// passOutput returns once the command has ended, and its output has been sent.
func (c *command) passOutput(outputs []*os.File) reply {
	var sending sync.WaitGroup
	ended := make(chan struct{})
	for i, from := range outputs {
		sending.Go(func() { sendOutput([]*conn{c.stdio, c.stderr}[i], from, ended) })
	}
	status := c.wait()
	close(ended)
	sending.Wait()
	if status.Signaled() {
		return reply{Code: 128 + uint8(status.Signal()), Signal: uint8(status.Signal())}
	}
	return reply{Code: uint8(status.ExitStatus())}
}

// sendOutput reads in another goroutine, since a terminal may take no deadline.
func sendOutput(to *conn, from *os.File, ended <-chan struct{}) {
	defer from.Close()
	read := make(chan []byte)
	go func() {
		defer close(read)
		for buffer := make([]byte, maxChunkBytes); ; {
			n, err := from.Read(buffer)
			if read <- slices.Clone(buffer[:n]); err != nil {
				return
			}
		}
	}()
	for still := (<-chan time.Time)(nil); ; {
		select {
		case output, more := <-read:
			if _, err := to.Write(output); err != nil || !more {
				return
			}
		case <-ended:
			ended = nil
		case <-still:
			return
		}
		if ended == nil {
			still = time.After(drainWait)
		}
	}
}

// wait also reaps orphans, which fall to the relay where it is a container's first process.
func (c *command) wait() (status syscall.WaitStatus) {
	for {
		if pid, err := syscall.Wait4(-1, &status, 0, nil); pid == c.process.Pid || (err != nil && !errors.Is(err, syscall.EINTR)) {
			_ = syscall.Kill(-c.process.Pid, syscall.SIGKILL) // it may have left nothing
			return status
		}
	}
}

func (c *command) cleanUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process != nil {
		_ = syscall.Kill(-c.process.Pid, syscall.SIGKILL) // likewise
	}
	if c.temporary != "" {
		_ = os.RemoveAll(c.temporary) // it holds no secret
	}
}
