package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
)

// setupError is a failure that the supervisor reported.
type setupError struct {
	text  string
	errno syscall.Errno
}

func (e *setupError) Error() string { return e.text }
func (e *setupError) Unwrap() error { return e.errno }

// explain adds the likely cause and its remedy to a failure to build the
// sandbox. The kernel gives the same few error numbers for all of them.
func explain(err error, proc fs.FS) error {
	if remedy := remedyFor(err, proc); remedy != "" {
		return fmt.Errorf("cannot build the sandbox: %w; %s", err, remedy)
	}
	return fmt.Errorf("cannot build the sandbox: %w", err)
}

func remedyFor(err error, proc fs.FS) string {
	read := func(name string) string {
		content, _ := fs.ReadFile(proc, name) // a setting that is absent is not the cause
		return strings.TrimSpace(string(content))
	}
	switch {
	case errors.Is(err, syscall.ENOSPC):
		return "namespaces are disabled or used up: raise user.max_user_namespaces, or the user.max_*_namespaces that is 0, with sysctl"
	case errors.Is(err, syscall.ENOSYS), errors.Is(err, syscall.EINVAL):
		return "it needs Linux 5.12 or later, built with user namespaces and seccomp"
	case !errors.Is(err, fs.ErrPermission):
		return ""
	case strings.HasPrefix(read("1/cmdline"), supervisorName):
		return "this is already inside a sandbox, and they do not nest: run the command directly"
	case read("sys/kernel/unprivileged_userns_clone") == "0":
		return "user namespaces are reserved for root: run `sudo sysctl kernel.unprivileged_userns_clone=1`"
	case strings.Contains(read("self/mountinfo"), " /proc/sys "):
		return "this container restricts namespaces and masks /proc: start it with `--security-opt seccomp=unconfined " +
			"--security-opt apparmor=unconfined --security-opt systempaths=unconfined`, or put it behind `egress-pep serve`"
	case read("sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor restricts user namespaces: run this binary from /usr/local/bin, copy deploy/apparmor/egress-pep to /etc/apparmor.d " +
			"and load it with `sudo apparmor_parser -r /etc/apparmor.d/egress-pep` (see docs/guides/install.md), " +
			"or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
	case strings.Contains(read("self/status"), "Seccomp:\t2"):
		return "a seccomp filter forbids namespaces: use `--security-opt seccomp=unconfined` with Docker, " +
			"or `RestrictNamespaces=no` with systemd"
	default:
		return "it needs user namespaces and a /proc with nothing mounted over its files: " +
			"leave any chroot or other sandbox, or use `egress-pep serve` with a container"
	}
}
