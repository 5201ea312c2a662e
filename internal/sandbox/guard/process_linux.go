package guard

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// confinedProcesses lists the sandbox's processes but the first, newest first.
// The command comes last because its death takes the others with it.
func confinedProcesses() []int {
	pids := slices.DeleteFunc(numberedEntries("/proc"), func(pid int) bool { return pid == 1 })
	slices.Sort(pids)
	slices.Reverse(pids)
	return pids
}

// numberedEntries lists a directory of /proc. One that has vanished is empty.
func numberedEntries(dir string) []int {
	entries, _ := os.ReadDir(dir)
	var numbers []int
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// borrowDescriptor duplicates one of a thread's descriptors into this process.
func borrowDescriptor(thread, fd int) (int, error) {
	const pidfdThread = unix.O_EXCL // PIDFD_THREAD, from Linux 6.9
	handle, err := unix.PidfdOpen(thread, pidfdThread)
	if err != nil {
		handle, err = openProcessOf(thread)
	}
	if err != nil {
		return -1, err
	}
	defer unix.Close(handle)
	return unix.PidfdGetfd(handle, fd, 0)
}

func openProcessOf(thread int) (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	if err != nil {
		return -1, err
	}
	_, rest, _ := bytes.Cut(status, []byte("\nTgid:\t"))
	number, _, _ := bytes.Cut(rest, []byte("\n"))
	pid, err := strconv.Atoi(string(number))
	if err != nil {
		return -1, err
	}
	return unix.PidfdOpen(pid, 0)
}

func readMemory(thread int, address uint64, size int) ([]byte, error) {
	if size == 0 {
		return nil, nil
	}
	content := make([]byte, size)
	local := []unix.Iovec{{Base: &content[0]}}
	local[0].SetLen(size)
	n, err := unix.ProcessVMReadv(thread, local, []unix.RemoteIovec{{Base: uintptr(address), Len: size}}, 0)
	if err == nil && n != size {
		err = unix.EFAULT
	}
	return content, err
}
