package test

import (
	"net"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// publicWorld returns a world whose upstream has an address that counts as public,
// which wildcard grants insist on. The test runs again in a network namespace that
// has loopback alone, with that address on it. The outer run gets nil, and returns.
func publicWorld(t *testing.T) *world {
	t.Helper()
	const address = "11.22.33.44"
	if os.Getenv(binaryVariable) != "" {
		raiseLoopback(t, netip.MustParseAddr(address))
		return newWorldAt(t, address)
	}
	t.Parallel()
	inner := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v")
	inner.Env = append(os.Environ(), binaryVariable+"="+binary(t))
	inner.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := inner.CombinedOutput()
	if inner.ProcessState == nil || inner.ProcessState.ExitCode() == noNamespace {
		unavailable(t, "user namespaces are not available")
	}
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	contains(t, string(output), "--- PASS: "+t.Name())
	return nil
}

// noNamespace is the inner run's status where a namespace comes without privileges.
const noNamespace = 77

func raiseLoopback(t *testing.T, extra netip.Addr) {
	t.Helper()
	interfaces, err := net.Interfaces()
	must(t, err)
	for _, device := range interfaces {
		if device.Flags&net.FlagUp != 0 {
			t.Fatalf("%s is up, so this is not a new namespace", device.Name)
		}
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	must(t, err)
	t.Cleanup(func() { _ = unix.Close(socket) })
	loopback, err := unix.NewIfreq("lo")
	must(t, err)
	loopback.SetUint16(unix.IFF_UP)
	if unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, loopback) != nil {
		os.Exit(noNamespace)
	}
	alias, err := unix.NewIfreq("lo:1")
	must(t, err)
	must(t, alias.SetInet4Addr(extra.AsSlice()))
	must(t, unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias))
}
