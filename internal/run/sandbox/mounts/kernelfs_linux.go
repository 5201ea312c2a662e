package mounts

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const inert = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC

var (
	// defaultDevices leaves out disks, which hold every hidden file, and input
	// devices and other terminals, which lead to the user's shells.
	defaultDevices = []string{
		"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/shm",
		"/dev/dri", "/dev/kfd", "/dev/dxg", // GPUs, with /dev/nvidia*
	}
	deviceLinks = map[string]string{
		"fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
		"ptmx": "pts/ptmx",
	}
	// User 0 may write these without any capability, and so make the kernel
	// run a program outside.
	procControls = []string{"sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi"}
)

func (p Plan) mountDev(s *stage) error {
	dev, err := s.dir(0o755)
	if err == nil {
		err = p.populateDev(dev)
	}
	if err == nil {
		err = bind(dev, "/dev", writable)
	}
	if err == nil {
		err = bind(BundlePath, BundlePath, readOnly)
	}
	if err != nil {
		return fmt.Errorf("build /dev: %w", err)
	}
	return nil
}

func (p Plan) populateDev(dev string) error {
	staged := func(path string) string { return dev + strings.TrimPrefix(path, "/dev") }
	for _, dir := range []string{"/dev/pts", filepath.Dir(BundlePath)} {
		if err := os.Mkdir(staged(dir), 0o755); err != nil {
			return err
		}
	}
	if err := os.WriteFile(staged(BundlePath), p.Bundle, 0o644); err != nil {
		return err
	}
	if err := unix.Mount("devpts", staged("/dev/pts"), "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620"); err != nil {
		return os.NewSyscallError("mount devpts", err)
	}
	for name, target := range deviceLinks {
		if err := os.Symlink(target, filepath.Join(dev, name)); err != nil {
			return err
		}
	}
	gpus, _ := filepath.Glob("/dev/nvidia*") // only a bad pattern fails
	for _, device := range slices.Concat(defaultDevices, gpus, p.Devices) {
		if err := graft(device, staged(device)); err != nil && !unreachable(err) {
			return err
		}
	}
	// Its own name belongs to the host's /dev/pts. ttyname finds this one.
	if p.Terminal != "" {
		if err := graft(p.Terminal, staged("/dev/console")); err != nil && !unreachable(err) {
			return err
		}
	}
	return nil
}

// mountSys makes /sys read-only, since through a control group that the user
// owns the command could freeze or kill the gateway.
func mountSys(s *stage) error {
	fresh, err := s.dir(0o755)
	if err != nil {
		return err
	}
	// A new instance lists the sandbox's network devices. Containers that mask
	// parts of /sys refuse one, and the host's list does no harm.
	source := "/sys"
	if unix.Mount("sysfs", fresh, "sysfs", inert|unix.MS_RDONLY, "") == nil {
		source = fresh
		// Runtimes size their heaps and thread pools from these.
		err = bind("/sys/fs/cgroup", fresh+"/fs/cgroup", readOnly)
	}
	if err == nil || unreachable(err) {
		err = bind(source, "/sys", readOnly)
	}
	if err != nil && !unreachable(err) {
		return fmt.Errorf("make /sys read-only: %w", err)
	}
	return nil
}

// mountProc comes last: it covers the staging directory.
func mountProc(*stage) error {
	if err := unix.Mount("proc", "/proc", "proc", inert, ""); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	for _, name := range procControls {
		path := filepath.Join("/proc", name)
		if err := bind(path, path, readOnly); err != nil && !unreachable(err) {
			return fmt.Errorf("make %s read-only: %w", path, err)
		}
	}
	return nil
}
