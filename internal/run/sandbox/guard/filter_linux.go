package guard

import (
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Offsets in the kernel's struct seccomp_data.
const (
	numberOffset = 0
	archOffset   = 4
	argsOffset   = 16
)

// x32Bit marks the system calls of amd64's second ABI.
const x32Bit = 0x40000000

// auditArch lists the supported architectures. All are little-endian, and none
// has socketcall, which would hide its arguments from the filter.
var auditArch = map[string]uint32{
	"amd64":   unix.AUDIT_ARCH_X86_64,
	"arm64":   unix.AUDIT_ARCH_AARCH64,
	"riscv64": unix.AUDIT_ARCH_RISCV64,
}

// A block ends the filter with a verdict on every path.
type block = []bpf.Instruction

var (
	allow    = block{bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}}
	delegate = block{bpf.RetConstant{Val: unix.SECCOMP_RET_USER_NOTIF}}
	kill     = block{bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS}}
)

func fail(errno unix.Errno) block {
	return block{bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(errno)}}
}

func rules(policy Policy) []bpf.Instruction {
	setForeground := delegate
	if policy.OwnTerminal {
		// The command makes this call between fork and exec, where the supervisor could not answer it.
		setForeground = allow
	}
	return slices.Concat(
		when(delegate, unix.SYS_CONNECT),
		// Process 0 is the caller's group, which the gateway is in.
		when(byArgument(0, when(delegate, 0), allow), unix.SYS_KILL),
		when(byArgument(1, slices.Concat(
			// Typing into the terminal would run commands in the user's shell.
			when(fail(unix.EPERM), unix.TIOCSTI, unix.TIOCLINUX),
			when(setForeground, unix.TIOCSPGRP),
		), allow), unix.SYS_IOCTL),
		// On a terminal, this picks any signal for the whole foreground group.
		when(byArgument(1, when(fail(unix.EPERM), unix.F_SETSIG), allow), unix.SYS_FCNTL),
		// Other families, such as AF_VSOCK, need not stay in a network namespace.
		when(byArgument(0, when(allow, unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK), fail(unix.EAFNOSUPPORT)),
			unix.SYS_SOCKET, unix.SYS_SOCKETPAIR),
		// ENOSYS makes programs fall back, as on a kernel without the feature.
		when(fail(unix.ENOSYS),
			// A ring opens and connects sockets unseen by this filter.
			unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
			// Keyrings hold the user's tickets and tokens.
			unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY,
			// These can shed all mounts in a nested namespace, and a path is
			// safe from renaming only for a caller who has a mount on it.
			unix.SYS_OPEN_TREE, unix.SYS_OPEN_TREE_ATTR, unix.SYS_MOVE_MOUNT, unix.SYS_FSOPEN, unix.SYS_FSMOUNT,
		),
		when(fail(unix.EPERM), unix.SYS_PIVOT_ROOT),
		allow,
	)
}

// when runs then if the loaded word is one of values, and otherwise goes on.
func when(then block, values ...uint32) []bpf.Instruction {
	var tests []bpf.Instruction
	for i, value := range values {
		test := bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: uint8(len(values) - 1 - i)}
		if i == len(values)-1 {
			test.SkipFalse = uint8(len(then))
		}
		tests = append(tests, test)
	}
	return append(tests, then...)
}

// byArgument judges the low half of an argument. The kernel ignores the high
// half of those judged here, so comparing it would be a way past the filter.
func byArgument(index uint32, cases []bpf.Instruction, otherwise block) block {
	return slices.Concat(load(argsOffset+8*index), cases, otherwise)
}

func load(offset uint32) []bpf.Instruction {
	return []bpf.Instruction{bpf.LoadAbsolute{Off: offset, Size: 4}}
}

func assembleFilter(policy Policy) ([]unix.SockFilter, error) {
	arch, supported := auditArch[runtime.GOARCH]
	if !supported {
		return nil, fmt.Errorf("no system call filter for %s; use `egress-pep serve` with a container", runtime.GOARCH)
	}
	// Another ABI numbers its calls differently, and would pass every rule.
	raw, err := bpf.Assemble(slices.Concat(
		load(archOffset),
		[]bpf.Instruction{bpf.JumpIf{Cond: bpf.JumpEqual, Val: arch, SkipTrue: 1}}, kill,
		load(numberOffset),
		[]bpf.Instruction{bpf.JumpIf{Cond: bpf.JumpLessThan, Val: x32Bit, SkipTrue: 1}}, fail(unix.ENOSYS),
		mkdirRules(policy),
		rules(policy),
	))
	if err != nil {
		return nil, fmt.Errorf("assemble the system call filter: %w", err)
	}
	program := make([]unix.SockFilter, len(raw))
	for i, instruction := range raw {
		program[i] = unix.SockFilter{Code: instruction.Op, Jt: instruction.Jt, Jf: instruction.Jf, K: instruction.K}
	}
	return program, nil
}
