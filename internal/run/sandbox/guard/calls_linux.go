package guard

import (
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxPendingCalls bounds the threads that blocking connects can hold.
const maxPendingCalls = 1024

// Calls is the queue of system calls that the filter hands over.
type Calls struct {
	fd int
	// uninterrupted says that only a fatal signal ends a caller's wait for its answer.
	uninterrupted bool
}

// Policy is what [Calls.Serve] needs to know of the sandbox.
type Policy struct {
	// HostSockets are the paths of the host's Unix sockets that may be reached.
	HostSockets []string
	// Terminal says that there is a controlling terminal, and so a job to suspend.
	Terminal bool
	// OwnTerminal says that the controlling terminal is the sandbox's alone, and not the gateway's.
	OwnTerminal bool
	// ReturnTerminal gives the terminal to the gateway's process group.
	ReturnTerminal func()
	// MakeDirectory, if set, hears of each private directory that is about to be made.
	// It reports whether it has made that one itself.
	MakeDirectory func(path string) bool
}

// call is the kernel's struct seccomp_notif.
type call struct {
	id     uint64
	thread uint32
	_      uint32 // flags
	number int32
	_      uint32 // architecture
	_      uint64 // instruction pointer
	args   [6]uint64
}

// answer is the kernel's struct seccomp_notif_resp.
type answer struct {
	id    uint64
	_     int64 // the value on success
	errno int32
	flags uint32
}

// Serve answers calls. It returns nil once no confined process is left.
func (c *Calls) Serve(policy Policy) error {
	sockets := newSocketFiles(policy.HostSockets)
	pending := make(chan struct{}, maxPendingCalls)
	for {
		var next call
		err := c.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&next))
		if errors.Is(err, unix.ENOENT) { // the caller was killed or interrupted
			if c.deserted() {
				return nil
			}
			continue
		}
		if err != nil {
			return fmt.Errorf("receive a system call: %w", err)
		}
		pending <- struct{}{}
		go func() {
			defer func() { <-pending }()
			switch next.number {
			case unix.SYS_KILL:
				c.signalGroup(next, policy.Terminal)
			case unix.SYS_IOCTL:
				c.setForeground(next, policy.ReturnTerminal)
			case unix.SYS_CONNECT:
				c.finish(next, c.connect(next, sockets))
			default:
				c.makeDirectory(next, policy.MakeDirectory)
			}
		}()
	}
}

func (c *Calls) deserted() bool {
	state := []unix.PollFd{{Fd: int32(c.fd)}}
	_, err := unix.Poll(state, 0)
	return err == nil && state[0].Revents&unix.POLLHUP != 0
}

// waiting reports whether the caller still waits, and so still has its thread ID.
func (c *Calls) waiting(made call) bool {
	return c.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&made.id)) == nil
}

// finish makes the call return err, without the kernel carrying it out.
func (c *Calls) finish(made call, err error) {
	var errno unix.Errno
	if err != nil && !errors.As(err, &errno) {
		errno = unix.EACCES
	}
	c.send(answer{id: made.id, errno: -int32(errno)})
}

// proceed lets the kernel carry the call out. That is safe only if the
// decision rests on nothing that the caller can still change.
func (c *Calls) proceed(made call) {
	c.send(answer{id: made.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE})
}

func (c *Calls) send(reply answer) {
	_ = c.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&reply)) // it fails only if the caller has left
}

func (c *Calls) ioctl(operation uintptr, argument unsafe.Pointer) error {
	for {
		switch _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(c.fd), operation, uintptr(argument)); errno {
		case 0:
			return nil
		case unix.EINTR:
		default:
			return errno
		}
	}
}
