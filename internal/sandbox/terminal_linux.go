package sandbox

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"
)

// terminal is the controlling terminal's descriptor. Without one it is
// negative, and every method does nothing.
type terminal int

func openTerminal() terminal {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1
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

// reclaim takes the terminal from a group that died with the sandbox. A shell
// inside cannot hand it back, since it has no number for the gateway's group.
func (t terminal) reclaim() {
	if group := t.foreground(); group > 1 && errors.Is(unix.Kill(-group, 0), unix.ESRCH) {
		t.giveTo(unix.Getpgrp())
	}
}
