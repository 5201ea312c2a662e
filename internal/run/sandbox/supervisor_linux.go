package sandbox

import (
	"fmt"
	"math"
	"os"
	"os/signal"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/run/sandbox/guard"
)

const supervisorFailed = 125

// Init must be the first call in main, and in TestMain. In the process that
// [Prepare] starts, it runs the supervisor and never returns.
func Init() {
	if len(os.Args) != 1 || os.Args[0] != supervisorName || os.Getpid() != 1 {
		return
	}
	// The launcher's thread must be able to end, which the main thread cannot.
	runtime.LockOSThread()
	conn, err := adoptConn(controlFD)
	if err != nil {
		os.Exit(supervisorFailed)
	}
	gateway := newChannel(conn)
	exit, err := supervise(gateway)
	last := event{Kind: eventExited, Exit: exit}
	if err != nil {
		last = failureEvent(err)
	}
	_ = send(gateway, last) // it fails only if the gateway is gone
	// Not os.Exit, which lingers for a second under the race detector.
	unix.Exit(0)
}

func supervise(gateway *channel) (Exit, error) {
	// Until the command starts, these are the gateway's to act on.
	early := make(chan os.Signal, 1)
	notifyRelayed(early)

	wanted, err := receive[setup](gateway)
	if err != nil {
		return Exit{}, err
	}
	// A command with a terminal of its own is a job like any other there, and nothing has to be handed back.
	tty := noTerminal
	if !wanted.OwnTerminal {
		tty = openTerminal()
	}
	launch, err := build(wanted, guard.Policy{
		HostSockets:    wanted.Mounts.ShownSockets,
		Terminal:       tty.exists(),
		OwnTerminal:    wanted.OwnTerminal,
		ReturnTerminal: func() { tty.returnTo(gateway) },
	})
	if err != nil {
		return Exit{}, err
	}
	if err := send(gateway, event{Kind: eventReady}); err != nil {
		return Exit{}, err
	}
	if first, err := receive[request](gateway); err != nil || first.Kind != requestStart {
		return Exit{}, err
	}

	j := newJob(gateway, tty)
	j.ownTerminal = wanted.OwnTerminal
	signal.Stop(early)
	if j.pid, err = launch(); err != nil {
		return reportLaunchFailure(wanted.Command[0], err), nil
	}
	return j.run(receiveRequests(gateway))
}

// build turns the bare namespaces into the sandbox.
func build(wanted setup, policy guard.Policy) (launcher, error) {
	// The command runs as the same user. This keeps it out of our memory and descriptors.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("protect the supervisor: %w", err)
	}
	// That includes whatever the gateway inherited without knowing.
	if err := unix.CloseRange(controlFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, fmt.Errorf("withhold descriptors: %w", err)
	}
	if err := raiseLoopback(); err != nil {
		return nil, err
	}
	awaited, err := wanted.Mounts.Apply()
	if err != nil {
		return nil, err
	}
	if awaited.Any() {
		policy.MakeDirectory = awaited.Make
	}
	sockets, err := adoptConn(socketsFD)
	if err != nil {
		return nil, err
	}
	go serveSockets(sockets)

	launch, calls, err := newLauncher(wanted, policy)
	if err != nil {
		return nil, err
	}
	go func() {
		if err := calls.Serve(policy); err != nil {
			fmt.Fprintln(os.Stderr, "egress-pep: sandbox:", err)
			unix.Exit(supervisorFailed)
		}
	}()
	return launch, nil
}

// receiveRequests returns a channel that is closed when the gateway is gone.
func receiveRequests(gateway *channel) <-chan request {
	requests := make(chan request)
	go func() {
		defer close(requests)
		for {
			next, err := receive[request](gateway)
			if err != nil {
				return
			}
			requests <- next
		}
	}()
	return requests
}
