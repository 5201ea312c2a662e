package guard

import (
	"slices"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	// openBoundFile is SIOCUNIXFILE. It opens the file that a Unix socket is
	// bound to, but only for a holder of CAP_NET_ADMIN over the socket's
	// network namespace, so it fails for every socket of the host.
	openBoundFile = unix.SIOCPROTOPRIVATE

	maxRemembered = 64
)

type fileID struct{ device, inode uint64 }

// openFile stays open, so that its inode number cannot pass to another file.
type openFile struct {
	fd int
	id fileID
}

// socketFiles knows which socket files the sandbox may connect to.
type socketFiles struct {
	shown []openFile

	mu         sync.Mutex // guards remembered
	remembered []openFile // bound inside, oldest first
}

func newSocketFiles(shown []string) *socketFiles {
	files := &socketFiles{}
	for _, path := range shown {
		// One that has vanished, or is hidden after all, stays unreachable.
		if fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0); err == nil {
			id, _ := socketID(fd)
			files.shown = append(files.shown, openFile{fd, id})
		}
	}
	return files
}

// reachable reports whether file is a socket that was shown, or bound inside.
func (s *socketFiles) reachable(file int) bool {
	id, isSocket := socketID(file)
	if !isSocket {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	matches := func(open openFile) bool { return open.id == id }
	if slices.ContainsFunc(s.shown, matches) || slices.ContainsFunc(s.remembered, matches) {
		return true
	}
	open, found := findBoundInside(id)
	if !found {
		return false
	}
	if len(s.remembered) == maxRemembered {
		unix.Close(s.remembered[0].fd)
		s.remembered = slices.Delete(s.remembered, 0, 1)
	}
	s.remembered = append(s.remembered, open)
	return true
}

// findBoundInside searches the sandbox's descriptors for the socket that is
// bound to a file. The kernel's own tables will not do: their names can be
// relative or out of date, and their inode numbers are cut to 32 bits.
func findBoundInside(id fileID) (openFile, bool) {
	for _, pid := range confinedProcesses() {
		for _, fd := range possibleSockets(pid) {
			file, err := boundFile(pid, fd)
			if err != nil {
				continue
			}
			if bound, _ := socketID(file); bound == id {
				return openFile{file, id}, true
			}
			unix.Close(file)
		}
	}
	return openFile{}, false
}

// boundFile opens the file that a process's descriptor is bound to.
func boundFile(pid, fd int) (int, error) {
	socket, err := borrowDescriptor(pid, fd)
	if err != nil {
		return -1, err
	}
	defer unix.Close(socket)
	if family, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); err != nil || family != unix.AF_UNIX {
		return -1, unix.EAFNOSUPPORT
	}
	return unix.IoctlRetInt(socket, openBoundFile)
}

func socketID(file int) (id fileID, isSocket bool) {
	var stat unix.Stat_t
	if unix.Fstat(file, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return fileID{}, false
	}
	return fileID{stat.Dev, stat.Ino}, true
}
