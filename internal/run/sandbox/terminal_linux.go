package sandbox

import (
	"errors"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

const (
	handoverTimeout   = 5 * time.Second
	abandonedInterval = 250 * time.Millisecond
)

// terminal is the controlling terminal's descriptor. Without one it is
// negative, and every method does nothing.
type terminal int

const noTerminal terminal = -1

func openTerminal() terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return noTerminal
	}
	return terminal(fd)
}

func (t terminal) exists() bool { return t >= 0 }

func (t terminal) close() {
	if t.exists() {
		unix.Close(int(t))
	}
}

// foreground returns the process group that has the terminal, or 0 if the
// caller's PID namespace has no number for it.
func (t terminal) foreground() int {
	group, err := unix.IoctlGetUint32(int(t), unix.TIOCGPGRP)
	if err != nil {
		return 0
	}
	return int(group)
}

// giveTo makes group the foreground, as far as the terminal and group still exist.
func (t terminal) giveTo(group int) {
	// From the background this raises SIGTTOU, unless the thread blocks it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var blocked, previous unix.Sigset_t
	blocked.Val[0] = 1 << (unix.SIGTTOU - 1)
	if unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &previous) == nil {
		_ = unix.IoctlSetPointerInt(int(t), unix.TIOCSPGRP, group)
		_ = unix.PthreadSigmask(unix.SIG_SETMASK, &previous, nil)
	}
}

// returnTo has the gateway take the terminal, if a group inside has it. The
// supervisor cannot hand it over, having no number for the gateway's group.
func (t terminal) returnTo(gateway *channel) {
	if t.foreground() == 0 || send(gateway, event{Kind: eventTerminalReturned}) != nil {
		return
	}
	for start := time.Now(); t.foreground() != 0 && time.Since(start) < handoverTimeout; {
		time.Sleep(time.Millisecond)
	}
}

// abandonedBy returns the foreground group if it has no members left, or else 0.
// bash leaves the terminal so: it does not hand it back to a group called 0.
func (t terminal) abandonedBy() int {
	if group := t.foreground(); group > 1 && errors.Is(unix.Kill(-group, 0), unix.ESRCH) {
		return group
	}
	return 0
}

// returnWhenAbandoned keeps Ctrl-C working after a shell inside has exited. It
// runs for the rest of the supervisor's life.
func (t terminal) returnWhenAbandoned(gateway *channel) {
	previous, foreground := 0, 0
	for pause := abandonedInterval; ; pause = slower(pause) {
		time.Sleep(pause)
		// Seen once, it may be a job whose shell is about to take over.
		group := t.abandonedBy()
		if group != 0 && group == previous {
			t.returnTo(gateway)
		}
		if now := t.foreground(); now != foreground || group != previous {
			pause, foreground, previous = abandonedInterval, now, group
		}
	}
}

// slower lengthens the pause between looks at a terminal that is not changing, so that an idle run costs next to nothing.
func slower(pause time.Duration) time.Duration { return min(pause+pause/8, 2*time.Second) }

// reclaim takes the terminal from a group that died with the sandbox.
func (t terminal) reclaim() {
	if t.abandonedBy() != 0 {
		t.giveTo(unix.Getpgrp())
	}
}
