package guard

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	familySize     = 2
	maxAddressSize = 128 // struct sockaddr_storage
)

// connect makes the connection in the caller's stead, whatever its family.
// Were the kernel left to do it after a check, another thread could swap the
// address, the descriptor or the file in between.
func (c *Calls) connect(made call, sockets *socketFiles) error {
	thread := int(made.thread)
	socket, err := borrowDescriptor(thread, int(int32(made.args[0])))
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	size := uint32(made.args[2])
	if size > maxAddressSize {
		return unix.EINVAL
	}
	address, err := readMemory(thread, made.args[1], int(size))
	if err != nil {
		return err
	}
	if !c.waiting(made) {
		return unix.ESRCH
	}

	path, named := socketPath(address)
	if !named {
		return connectRaw(socket, address) // the network namespace confines all other addresses
	}
	file, err := unix.Open(pathAsSeenBy(thread, path), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	if !sockets.reachable(file) {
		return refusal(file)
	}
	return connectRaw(socket, addressOf(file))
}

// socketPath returns the file that a socket address names, if it names one.
func socketPath(address []byte) (string, bool) {
	if len(address) <= familySize || binary.NativeEndian.Uint16(address) != unix.AF_UNIX {
		return "", false
	}
	path, _, _ := bytes.Cut(address[familySize:], []byte{0})
	return string(path), len(path) > 0
}

// pathAsSeenBy makes path mean here what it means to thread. Safety does not
// rest on it: the file that it leads to is what gets checked and used.
func pathAsSeenBy(thread int, path string) string {
	for _, own := range []string{"/proc/self/", "/proc/thread-self/"} {
		if rest, found := strings.CutPrefix(path, own); found {
			return fmt.Sprintf("/proc/%d/%s", thread, rest)
		}
	}
	if strings.HasPrefix(path, "/") {
		return fmt.Sprintf("/proc/%d/root%s", thread, path)
	}
	return fmt.Sprintf("/proc/%d/cwd/%s", thread, path)
}

// addressOf returns a socket address for the very file that is open.
func addressOf(file int) []byte {
	return fmt.Appendf(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), "/proc/self/fd/%d", file)
}

// refusal tells a socket that is forbidden from a file that nobody listens on,
// because programs delete the second kind. The socket's owner does not notice
// a datagram socket's connect.
func refusal(file int) error {
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(probe)
	if err := connectRaw(probe, addressOf(file)); errors.Is(err, unix.ECONNREFUSED) {
		return err
	}
	return unix.EACCES
}

func connectRaw(socket int, address []byte) error {
	_, _, errno := unix.Syscall(unix.SYS_CONNECT, uintptr(socket), uintptr(unsafe.Pointer(unsafe.SliceData(address))), uintptr(len(address)))
	if errno != 0 {
		return errno
	}
	return nil
}
