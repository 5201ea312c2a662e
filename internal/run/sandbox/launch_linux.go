package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"

	"github.com/egress-pep/egress-pep/internal/run/sandbox/guard"
)

const (
	exitNotExecutable = 126
	exitNotFound      = 127

	defaultPath = "/usr/local/bin:/usr/bin:/bin"
)

var errCommandNotFound = errors.New("command not found")

// launcher starts the command. It can be called once.
type launcher func() (pid int, err error)

// newLauncher confines one thread and parks it until the launch. Privileges and
// filters belong to threads, so the command inherits them from that one while
// the supervisor keeps what it needs.
func newLauncher(wanted setup, policy guard.Policy) (launcher, *guard.Calls, error) {
	var (
		calls *guard.Calls
		pid   int
	)
	start, outcome := make(chan struct{}), make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked: the thread ends with the goroutine
		var err error
		calls, err = guard.ConfineThread(policy)
		outcome <- err
		<-start
		pid, err = searchAndStart(wanted)
		outcome <- err
	}()
	if err := <-outcome; err != nil {
		return nil, nil, err
	}
	return func() (int, error) {
		close(start)
		err := <-outcome
		return pid, err
	}, calls, nil
}

// searchAndStart finds the command as a shell does, in the sandbox's own view.
func searchAndStart(wanted setup) (int, error) {
	name := wanted.Command[0]
	if strings.Contains(name, "/") {
		return startFile(name, wanted)
	}
	search, set := wanted.Env["PATH"]
	if !set {
		search = defaultPath
	}
	failure := errCommandNotFound
	for dir := range strings.SplitSeq(search, ":") {
		if dir == "" {
			dir = "."
		}
		path := dir + "/" + name
		if info, err := os.Stat(path); err != nil || info.IsDir() {
			continue
		}
		pid, err := startFile(path, wanted)
		if !errors.Is(err, syscall.EACCES) {
			return pid, err
		}
		failure = err
	}
	return 0, failure
}

func startFile(path string, wanted setup) (int, error) {
	command, attributes := wanted.Command, &syscall.ProcAttr{Env: wanted.Env.entries(), Files: []uintptr{0, 1, 2}}
	if wanted.OwnTerminal {
		// Ctrl-Z does not stop the group of a session's leader.
		attributes.Sys = &syscall.SysProcAttr{Foreground: true}
	}
	pid, err := syscall.ForkExec(path, command, attributes)
	if errors.Is(err, syscall.ENOEXEC) && !isELF(path) { // a script without a #! line
		return syscall.ForkExec("/bin/sh", append([]string{"sh", path}, command[1:]...), attributes)
	}
	return pid, err
}

func isELF(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	magic := make([]byte, 4)
	_, err = file.Read(magic)
	return err == nil && string(magic) == "\x7fELF"
}

func reportLaunchFailure(name string, err error) Exit {
	fmt.Fprintf(os.Stderr, "egress-pep: %s: %v\n", name, err)
	if errors.Is(err, errCommandNotFound) || errors.Is(err, syscall.ENOENT) {
		return Exit{Code: exitNotFound}
	}
	return Exit{Code: exitNotExecutable}
}
