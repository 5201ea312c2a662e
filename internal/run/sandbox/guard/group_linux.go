package guard

import (
	"encoding/binary"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// sharedGroup is what the gateway's process group is called inside, where
	// its leader has no number.
	sharedGroup = 0

	maxSignal = 64
)

// signalGroup answers kill(0, sig), keeping the signal inside the sandbox.
func (c *Calls) signalGroup(made call, terminal bool) {
	sig := syscall.Signal(uint32(made.args[1]))
	group, err := unix.Getpgid(int(made.thread))
	switch {
	case err != nil:
		c.finish(made, err)
	case group != sharedGroup:
		// Nobody can join a group that has no number, so this stays true.
		c.proceed(made)
	case sig == unix.SIGTSTP && terminal:
		// An editor suspends its whole job this way. The gateway catches it.
		c.proceed(made)
	case sig > maxSignal:
		c.finish(made, unix.EINVAL)
	case c.uninterrupted:
		SignalSharedGroup(sig)
		c.finish(made, nil)
	default:
		// The signal would restart the waiting call, which would send it again.
		c.finish(made, nil)
		SignalSharedGroup(sig)
	}
}

// setForeground answers tcsetpgrp. When a shell exits, it hands the terminal back
// to the group that it started in, and the kernel would not know that one as 0.
func (c *Calls) setForeground(made call, returnTerminal func()) {
	group, err := readMemory(int(made.thread), made.args[2], 4)
	if err != nil || binary.NativeEndian.Uint32(group) != sharedGroup {
		c.proceed(made)
		return
	}
	returnTerminal()
	c.finish(made, nil)
}

// SignalSharedGroup signals the members of the gateway's process group that are
// inside the sandbox, other than process 1.
func SignalSharedGroup(sig syscall.Signal) {
	for _, pid := range confinedProcesses() {
		if group, err := unix.Getpgid(pid); err == nil && group == sharedGroup {
			_ = unix.Kill(pid, sig) // it may just have exited
		}
	}
}
