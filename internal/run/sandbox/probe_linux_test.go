package sandbox_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// probes are what tests run inside, for the things that a shell cannot do.
var probes = map[string]func(args []string) error{
	"dial":     func(args []string) error { return dial(args[0], args[1]) },
	"serve":    func(args []string) error { return serveAndDial(args[0], args[1]) },
	"datagram": func(args []string) error { return sendDatagram(args[0]) },
	"signals":  func([]string) error { return printSignals() },
	"hold": func(args []string) error {
		listener, err := net.Listen("unix", args[0])
		if err == nil {
			fmt.Println("listening")
			greet(listener)
		}
		return err
	},
	"type": func([]string) error {
		// The kernel ignores the high half of the request, so try it with that set too.
		for _, request := range []uint64{unix.TIOCSTI, unix.TIOCSTI | 1<<32, unix.TIOCLINUX} {
			_, _, errno := unix.Syscall(unix.SYS_IOCTL, 0, uintptr(request), uintptr(unsafe.Pointer(new(byte('#')))))
			if errno != unix.EPERM {
				return errors.New("not refused")
			}
		}
		return nil
	},
	"vsock": func([]string) error {
		_, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM, 0)
		return err
	},
	"io_uring": func([]string) error {
		_, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, 0, 0, 0)
		return errno
	},
	"keyring": func([]string) error {
		_, err := unix.KeyctlGetKeyringID(unix.KEY_SPEC_THREAD_KEYRING, false)
		return err
	},
	"pivot":  func([]string) error { return unix.PivotRoot(".", ".") },
	"ptrace": func([]string) error { return unix.PtraceSeize(1) },
	"undumpable": func(args []string) error {
		return errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), serveAndDial("unix", args[0]))
	},
	"connects": connectRepeatedly,
	"rename":   func(args []string) error { return os.Rename(args[0], args[1]) },
}

// probeMain prints "ok", or the name of the error number.
func probeMain() {
	err := probes[os.Args[1]](os.Args[2:])
	var errno syscall.Errno
	switch {
	case err == nil:
		fmt.Println("ok")
	case errors.As(err, &errno):
		fmt.Println(unix.ErrnoName(errno))
	default:
		fmt.Println(err)
	}
	syscall.Exit(0)
}

// greet answers every connection until the listener is closed.
func greet(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		fmt.Fprint(conn, "hello")
		conn.Close()
	}
}

func dial(network, address string) error {
	conn, err := net.Dial(network, address)
	if err != nil {
		return err
	}
	defer conn.Close()
	if got, _ := io.ReadAll(conn); string(got) != "hello" {
		return fmt.Errorf("read %q", got)
	}
	return nil
}

func serveAndDial(network, address string) error {
	listener, err := net.Listen(network, address)
	if err != nil {
		return err
	}
	defer listener.Close()
	go greet(listener)
	return dial(network, listener.Addr().String())
}

func sendDatagram(path string) error {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	return unix.Sendto(fd, []byte("hello"), 0, &unix.SockaddrUnix{Name: path})
}

// printSignals names each signal that arrives, and echoes lines until "quit".
func printSignals() error {
	received := make(chan os.Signal, 16)
	signal.Notify(received, unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGWINCH)
	go func() {
		for sig := range received {
			fmt.Printf("<%s>\n", unix.SignalName(sig.(syscall.Signal)))
		}
	}()
	fmt.Println("<ready>")
	for lines := bufio.NewScanner(os.Stdin); lines.Scan() && lines.Text() != "quit"; {
		fmt.Printf("<read %s>\n", lines.Text())
	}
	return nil
}
