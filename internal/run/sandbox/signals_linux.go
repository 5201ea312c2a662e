package sandbox

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	signalBacklog = 32

	// groupSignalDelay is how long the supervisor's own copy of a signal may take
	// to pass through the Go runtime.
	groupSignalDelay = 50 * time.Millisecond
	// groupSignalLifetime is how long that copy waits for the gateway's report.
	groupSignalLifetime = 5 * time.Second
)

var relayedSignals = []syscall.Signal{
	syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2,
	syscall.SIGALRM, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU,
}

// notifyRelayed catches the relayed signals. One that is ignored, as under
// nohup, is left alone, so that the command inherits that.
func notifyRelayed(received chan<- os.Signal) {
	for _, sig := range relayedSignals {
		if !signal.Ignored(sig) {
			signal.Notify(received, sig)
		}
	}
}

// groupSignals tells a signal to the gateway from a signal to its process group.
//
// The command stays in that group, so that pipelines and scripts share the
// terminal as usual. It therefore gets Ctrl-C by itself, and must not get it
// again from the gateway. Go does not say who sent a signal, but the supervisor
// is in the group too: what reached both it and the gateway went to the group.
type groupSignals map[syscall.Signal]chan time.Time

func newGroupSignals() groupSignals {
	w := groupSignals{}
	for _, sig := range relayedSignals {
		w[sig] = make(chan time.Time, signalBacklog)
	}
	return w
}

// record notes a signal that the supervisor received.
func (w groupSignals) record(sig syscall.Signal) {
	select {
	case w[sig] <- time.Now():
	default:
	}
}

// saw reports whether the supervisor also received sig, and removes that note.
func (w groupSignals) saw(sig syscall.Signal) bool {
	// The gateway may stop before it reports these, and stay stopped for hours.
	stops := isStop(sig)
	for {
		if len(w[sig]) == 0 {
			time.Sleep(groupSignalDelay)
		}
		select {
		case at := <-w[sig]:
			if stops || time.Since(at) < groupSignalLifetime {
				return true
			}
		default:
			return false
		}
	}
}

func isStop(sig syscall.Signal) bool {
	return sig == syscall.SIGTSTP || sig == syscall.SIGTTIN || sig == syscall.SIGTTOU
}
