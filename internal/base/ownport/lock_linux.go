package ownport

import (
	"errors"

	"golang.org/x/sys/unix"
)

func reserve(stateDir string, port uint16) error {
	// The descriptor is never closed: closing it would release the lock.
	dir, err := unix.Open(stateDir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	err = unix.FcntlFlock(uintptr(dir), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: int64(port), Len: 1})
	if errors.Is(err, unix.EINVAL) {
		return nil // an emulated kernel may lack these locks, and then IsReserved is true for every port
	}
	return err
}

// IsReserved reports whether a process, this one included, has reserved the port. It also reports
// true if it cannot tell.
func IsReserved(stateDir string, port uint16) bool {
	dir, err := unix.Open(stateDir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer unix.Close(dir)
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(port), Len: 1}
	return unix.FcntlFlock(uintptr(dir), unix.F_OFD_GETLK, &lock) != nil || lock.Type != unix.F_UNLCK
}
