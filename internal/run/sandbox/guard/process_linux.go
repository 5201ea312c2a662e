package guard

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const maxGuessedDescriptors = 1024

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
	pid, err := statusNumber(thread, "Tgid")
	if err != nil {
		return -1, err
	}
	return unix.PidfdOpen(pid, 0)
}

// possibleSockets lists the descriptors of a process that may be sockets.
func possibleSockets(pid int) []int {
	dir := fmt.Sprintf("/proc/%d/fd", pid)
	if unix.Access(dir, unix.R_OK) == nil {
		return slices.DeleteFunc(numberedEntries(dir), func(fd int) bool {
			target, _ := os.Readlink(fmt.Sprintf("%s/%d", dir, fd))
			return !strings.HasPrefix(target, "socket:")
		})
	}
	// Key agents make themselves undumpable, which closes that directory.
	tableSize, _ := statusNumber(pid, "FDSize") // a process that is gone has none
	fds := make([]int, min(tableSize, maxGuessedDescriptors))
	for fd := range fds {
		fds[fd] = fd
	}
	return fds
}

func statusNumber(thread int, field string) (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "\n"+field+":\t")
	number, _, _ := strings.Cut(rest, "\n")
	return strconv.Atoi(number)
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
