package runner

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/sandbox"
	"github.com/egress-pep/egress-pep/mission"
	"github.com/egress-pep/egress-pep/permits"
)

const (
	// killDelay is how long a command is left alone after its Mission, with no network,
	// so that it can print the refusal that ended it.
	killDelay = 200 * time.Millisecond
	// terminationGrace is the time between TERM and KILL.
	terminationGrace = 3 * time.Second
	// expiryNotice is how long before expiry the warning comes. A short Mission gets
	// it for the last quarter of its life.
	expiryNotice = 5 * time.Minute

	// WakeCommand is the hidden command that calls Wake.
	WakeCommand  = "wake-at-end"
	wakeInterval = 250 * time.Millisecond
)

// killer ends a command together with its Mission.
type killer struct {
	awaitEnd       func(ctx context.Context, missionID string) (mission.Record, error)
	serveSuccessor func(ctx context.Context, missionID string) error
	terminate      func(grace time.Duration)
	after          func(time.Duration) <-chan time.Time
}

// killAtEnd ends the process tree when the Mission and its successors have ended, or when it
// can no longer tell. ctx ends when the command exits by itself.
func (k killer) killAtEnd(ctx context.Context, missionID string) (killed bool, err error) {
	record, err := k.awaitEnd(ctx, missionID)
	for err == nil && record.Successor != "" {
		if err = k.serveSuccessor(ctx, record.Successor); err == nil {
			record, err = k.awaitEnd(ctx, record.Successor)
		}
	}
	select {
	case <-ctx.Done():
		return false, nil
	case <-k.after(killDelay):
	}
	k.terminate(terminationGrace)
	return true, err
}

func (c *confinement) awaitEnd(ctx context.Context, missionID string) (mission.Record, error) {
	// Without the record there is no warning, and AwaitEnd decides whether that is a fault.
	if record, err := c.gateway.Authority().Mission(ctx, missionID); err == nil {
		notice := min(expiryNotice, record.ExpiresAt.Sub(record.CreatedAt)/4)
		defer time.AfterFunc(time.Until(record.ExpiresAt)-notice, func() { c.warnOfExpiry(record) }).Stop()
	}
	return c.gateway.AwaitEnd(ctx, missionID)
}

func (c *confinement) warnOfExpiry(record mission.Record) {
	left := safetext.Duration(max(time.Until(record.ExpiresAt).Round(time.Second), time.Second))
	warning := fmt.Sprintf("the Mission expires in %s, at %s", left, record.ExpiresAt.Local().Format(time.TimeOnly))
	if c.terminal != nil {
		c.terminal.Announce("egress-pep: " + warning)
		return
	}
	// With --json, standard error is for the summary.
	if !sandbox.Overlay(" egress-pep: "+warning+" ") && !c.runner.Terse {
		c.runner.Setup.Notef("warning: %s; the command then loses the network, and has %s to exit. To go on: egress-pep mission replace %s FILE",
			warning, safetext.Duration(terminationGrace), record.ID)
	}
}

// startWaker leaves a process that continues this one when the Mission ends. A stopped
// run cannot end the command, and on a terminal the command can stop it.
func (c *confinement) startWaker() (stop func()) {
	waker := exec.Command("/proc/self/exe", WakeCommand, "--state-dir", c.gateway.Authority().StateDir(), "--config", c.runner.Setup.ConfigPath, c.missionID)
	// In a session of its own, the terminal's signals do not stop it too.
	waker.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := waker.Start(); err != nil {
		c.runner.Setup.Notef("warning: while run is stopped, the end of the Mission will not end the command: %s", safetext.Message(err.Error()))
		return func() {}
	}
	return func() {
		_ = waker.Process.Kill() // it may have failed already
		_ = waker.Wait()
	}
}

// Wake is the process that startWaker leaves. It returns once its parent has gone.
func Wake(ctx context.Context, authority *permits.Authority, parent int, missionID string) {
	// One signal is not enough, since it may come just before run has stopped.
	for known := (mission.Record{ID: missionID}); os.Getppid() == parent; time.Sleep(wakeInterval) {
		// While the store is out of reach, the last known expiry still counts.
		if record, err := authority.Mission(ctx, known.ID); err == nil {
			known = record
		}
		if known.Successor != "" {
			known = mission.Record{ID: known.Successor}
		} else if known.State != "" && (known.State.Ended() || time.Now().After(known.ExpiresAt)) {
			_ = syscall.Kill(parent, syscall.SIGCONT) // if run is gone, the loop ends next
		}
	}
}
