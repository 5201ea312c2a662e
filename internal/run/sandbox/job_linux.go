package sandbox

import (
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/run/sandbox/guard"
)

// wakeInterval spaces the attempts to wake the gateway. One is not enough: it
// may come just before the gateway has stopped.
const wakeInterval = 50 * time.Millisecond

var errGatewayGone = errors.New("the gateway is gone")

// job is the supervisor's view of the running command.
type job struct {
	pid         int
	gateway     *channel
	tty         terminal
	ownTerminal bool

	groupSignals groupSignals
	signals      chan os.Signal // what the supervisor itself received
	children     chan os.Signal

	exit    *Exit
	stopped bool
	// gatewayStopped is true from eventStopped to requestResumed, and moved says
	// that the command has changed state in between.
	gatewayStopped, moved bool
	// askedToStop is set once the gateway itself has been sent a stop signal.
	askedToStop bool
	// innerForeground is the group inside that had the terminal at the stop, or 0.
	innerForeground int
}

func newJob(gateway *channel, tty terminal) *job {
	j := &job{
		gateway:      gateway,
		tty:          tty,
		groupSignals: newGroupSignals(),
		signals:      make(chan os.Signal, signalBacklog),
		children:     make(chan os.Signal, 1),
	}
	notifyRelayed(j.signals)
	signal.Notify(j.children, syscall.SIGCHLD)
	return j
}

// run returns when the command has exited, or the gateway is gone.
func (j *job) run(requests <-chan request) (Exit, error) {
	reported := make(chan syscall.Signal, signalBacklog)
	go j.relayFromGateway(reported)
	go j.relayFromGroup()
	if j.tty.exists() {
		go j.tty.returnWhenAbandoned(j.gateway)
	}

	// The supervisor stays until a stopped gateway has woken.
	for j.exit == nil || j.gatewayStopped {
		var retry <-chan time.Time
		if j.gatewayStopped && j.moved {
			_, _ = unix.Write(wakeFD, []byte{0}) // retried below
			retry = time.After(wakeInterval)
		}
		select {
		case <-retry:
		case <-j.children:
			j.reap()
		case next, open := <-requests:
			switch {
			case !open:
				return Exit{}, errGatewayGone
			case next.Kind == requestTerminate:
				return terminateAll(), nil
			case next.Kind == requestResumed:
				j.resume(next.Foreground)
			case len(reported) < cap(reported): // a flood is merged, as the kernel does
				j.askedToStop = j.askedToStop || isStop(next.Signal)
				reported <- next.Signal
			}
		}
		// A stopped gateway cannot kill the tree when the Mission ends. Without a
		// terminal nobody would notice, so there the command cannot cause that alone.
		if j.stopped && !j.gatewayStopped && (j.tty.exists() || j.ownTerminal || j.askedToStop) {
			j.gatewayStopped, j.moved, j.innerForeground = true, false, j.tty.foreground()
			if err := send(j.gateway, event{Kind: eventStopped}); err != nil {
				return Exit{}, err
			}
		}
	}
	return *j.exit, nil
}

// terminateAll returns once every other process has exited. The gateway bounds that wait.
func terminateAll() Exit {
	// Both fail only if no process is left. A stopped one acts on the first after the second.
	_ = unix.Kill(-1, unix.SIGTERM)
	_ = unix.Kill(-1, unix.SIGCONT)
	for {
		if _, err := unix.Wait4(-1, nil, unix.WALL, nil); errors.Is(err, unix.ECHILD) {
			return signalExit(unix.SIGKILL)
		}
	}
}

// reap collects orphans and notes what has become of the command.
func (j *job) reap() {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG|unix.WUNTRACED|unix.WCONTINUED|unix.WALL, nil)
		if err != nil || pid == 0 {
			return
		}
		if pid != j.pid || j.exit != nil {
			continue
		}
		j.stopped, j.moved = status.Stopped(), true
		switch {
		case status.Exited():
			j.exit = &Exit{Code: status.ExitStatus()}
		case status.Signaled():
			j.exit = new(signalExit(status.Signal()))
		case j.stoppedByAbandonedTerminal(status):
			j.tty.returnTo(j.gateway)
			j.continueCommand()
		}
	}
}

// resume continues the command, unless what continued the gateway did so too.
func (j *job) resume(foreground bool) {
	j.reap()
	j.gatewayStopped, j.askedToStop = false, false
	if foreground && j.innerForeground != 0 {
		j.tty.giveTo(j.innerForeground)
	}
	if !j.moved {
		j.continueCommand()
	}
}

func (j *job) continueCommand() {
	j.stopped = false
	guard.SignalSharedGroup(syscall.SIGCONT)
	j.signalOwnGroup(syscall.SIGCONT)
}

// stoppedByAbandonedTerminal reports a stop that would not happen outside.
func (j *job) stoppedByAbandonedTerminal(status unix.WaitStatus) bool {
	group, err := unix.Getpgid(j.pid)
	return (status.StopSignal() == unix.SIGTTIN || status.StopSignal() == unix.SIGTTOU) &&
		err == nil && group == 0 && j.tty.abandonedBy() != 0
}

// relayFromGateway delivers the signals that were sent to the gateway alone.
func (j *job) relayFromGateway(reported <-chan syscall.Signal) {
	for sig := range reported {
		if !j.groupSignals.saw(sig) {
			_ = unix.Kill(j.pid, sig) // the command may just have exited
		}
	}
}

// relayFromGroup notes the signals that were sent to the gateway's process group.
func (j *job) relayFromGroup() {
	for received := range j.signals {
		if sig, ok := received.(syscall.Signal); ok {
			j.groupSignals.record(sig)
			j.signalOwnGroup(sig)
		}
	}
}

// signalOwnGroup reaches a command that has left the gateway's process group.
func (j *job) signalOwnGroup(sig syscall.Signal) {
	if group, err := unix.Getpgid(j.pid); err == nil && group > 1 {
		_ = unix.Kill(-group, sig) // the group may just have emptied
	}
}
