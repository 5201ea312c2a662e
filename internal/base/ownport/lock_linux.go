package ownport

import (
	"errors"

	"golang.org/x/sys/unix"
)

func hold(stateDir string, port uint16) error {
	// The descriptor is never closed: the lock goes with it.
	dir, err := unix.Open(stateDir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	err = unix.FcntlFlock(uintptr(dir), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Start: int64(port), Len: 1})
	if errors.Is(err, unix.EINVAL) {
		return nil // an emulated kernel may lack these locks, and then Held refuses every port
	}
	return err
}

// Held reports whether a process, this one included, holds the port. It also reports
// true if it cannot tell.
func Held(stateDir string, port uint16) bool {
	dir, err := unix.Open(stateDir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return true
	}
	defer unix.Close(dir)
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(port), Len: 1}
	return unix.FcntlFlock(uintptr(dir), unix.F_OFD_GETLK, &lock) != nil || lock.Type != unix.F_UNLCK
}
