package relay

import "golang.org/x/sys/unix"

// Protect keeps the command from stopping the relay through ptrace, so that a container ends with its stream.
func Protect() error { return unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0) }
