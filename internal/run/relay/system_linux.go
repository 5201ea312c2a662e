package relay

import (
	"os"

	"golang.org/x/sys/unix"
)

// enlarge lets a pipe hold many frames, so that its two ends take turns less often.
func enlarge(pipe *os.File) {
	_, _ = unix.FcntlInt(pipe.Fd(), unix.F_SETPIPE_SZ, 1<<20) // a small pipe is only slower
}

// Protect keeps the command from stopping the relay through ptrace, so that a container ends with its stream.
func Protect() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
