// Package guard closes the ways out that namespaces leave open: host Unix
// sockets, the shared terminal and process group, and kernel interfaces that
// belong to no namespace.
//
// [ConfineThread] restricts a thread and all that it starts. The few system
// calls that a filter cannot judge are handed to [Calls.Serve], which must run
// in process 1 of the sandbox, on threads that are not confined.
package guard

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ConfineThread drops the calling thread's capabilities for good and installs
// the system call filter. The goroutine must be locked to its thread.
func ConfineThread(policy Policy) (*Calls, error) {
	if scope, err := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope"); err == nil && strings.TrimSpace(string(scope)) == "3" {
		return nil, errors.New("kernel.yama.ptrace_scope is 3, which keeps the sandbox from checking connections; set it to 2 or less and reboot")
	}
	if err := dropPrivileges(); err != nil {
		return nil, fmt.Errorf("drop privileges: %w", err)
	}
	program, err := assembleFilter(policy)
	if err != nil {
		return nil, err
	}
	calls := &Calls{uninterrupted: true}
	calls.fd, err = installFilter(program, unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
	if errors.Is(err, unix.EINVAL) { // before Linux 5.19
		calls.uninterrupted = false
		calls.fd, err = installFilter(program, 0)
	}
	if errors.Is(err, unix.EBUSY) {
		return nil, errors.New("another program already supervises this process's system calls, and Linux allows only one; " +
			"run outside that container or sandbox, or use `egress-pep serve`")
	}
	if err != nil {
		return nil, fmt.Errorf("install the system call filter: %w", err)
	}
	return calls, nil
}

func dropPrivileges() error {
	// With an empty bounding set, not even user 0 regains anything at exec.
	for capability := uintptr(0); ; capability++ {
		err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0)
		if errors.Is(err, unix.EINVAL) && capability > 0 {
			break // past the last one that this kernel has
		}
		if err != nil {
			return err
		}
	}
	var none [2]unix.CapUserData // this empties the ambient set too
	if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
		return err
	}
	return unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
}

func installFilter(program []unix.SockFilter, flags uintptr) (listener int, err error) {
	header := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	// SPEC_ALLOW: older kernels would otherwise slow every filtered process with mitigations.
	flags |= unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}
