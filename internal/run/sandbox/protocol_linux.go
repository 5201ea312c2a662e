package sandbox

import (
	"encoding/gob"
	"errors"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/run/sandbox/mounts"
)

// supervisorName is the supervisor's only argument. It leaves out the
// product's name, so that killing the gateway by name signals only the gateway.
const supervisorName = "sandbox-supervisor"

// The descriptors that the supervisor inherits.
const (
	controlFD = 3 + iota // a setup and requests in, events out
	socketsFD            // see listen_linux.go
	wakeFD               // see newWakePipe
)

// answerTimeout bounds each wait for the other process.
const answerTimeout = 30 * time.Second

// setup is the gateway's first message.
type setup struct {
	Command     []string
	Env         environment
	Mounts      mounts.Plan
	OwnTerminal bool
}

type requestKind int

const (
	requestStart     requestKind = iota + 1
	requestSignal                // the gateway received Signal
	requestResumed               // the gateway runs again after eventStopped
	requestTerminate             // every process is to get SIGTERM
)

type request struct {
	Kind       requestKind
	Signal     syscall.Signal
	Foreground bool // the gateway's process group has the terminal
}

type eventKind int

const (
	eventReady eventKind = iota + 1
	eventFailed
	eventStopped
	eventTerminalReturned // the gateway is to take the foreground
	eventExited
)

type event struct {
	Kind    eventKind
	Exit    Exit
	Failure string
	Errno   syscall.Errno // the cause of Failure, if it has one
}

func failureEvent(err error) event {
	failure := event{Kind: eventFailed, Failure: err.Error()}
	errors.As(err, &failure.Errno)
	return failure
}

// channel carries messages between gateway and supervisor. It uses gob because
// arguments, variables and paths need not be UTF-8.
type channel struct {
	conn    *net.UnixConn
	decoder *gob.Decoder

	sending sync.Mutex // guards encoder
	encoder *gob.Encoder
}

func newChannel(conn *net.UnixConn) *channel {
	return &channel{conn: conn, decoder: gob.NewDecoder(conn), encoder: gob.NewEncoder(conn)}
}

type message interface{ setup | request | event }

func send[M message](c *channel, m M) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.encoder.Encode(m)
}

func receive[M message](c *channel) (M, error) {
	var m M
	err := c.decoder.Decode(&m)
	return m, err
}

// socketPair returns the gateway's end, and the end for the supervisor to inherit.
func socketPair(socketType int) (*net.UnixConn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, socketType|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	ours, err := adoptConn(fds[0])
	if err != nil {
		unix.Close(fds[1])
		return nil, nil, err
	}
	return ours, os.NewFile(uintptr(fds[1]), "supervisor"), nil
}

// adoptConn takes ownership of a Unix socket's descriptor.
func adoptConn(fd int) (*net.UnixConn, error) {
	file := os.NewFile(uintptr(fd), "sandbox")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	unixConn, ok := conn.(*net.UnixConn)
	if !ok {
		conn.Close()
		return nil, unix.EAFNOSUPPORT
	}
	return unixConn, nil
}
