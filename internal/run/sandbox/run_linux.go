package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/base/nostop"
)

// Run starts the command and waits until it and all that it started are gone.
// Meanwhile the calling process passes signals on to the command, and is
// stopped whenever the command is. Afterwards the terminal is put back in order.
// An error is never the command's own.
func (s *Sandbox) Run() (exit Exit, err error) {
	if s.ran.Swap(true) {
		return Exit{}, errors.New("a sandbox runs one command once; prepare another")
	}
	received := make(chan os.Signal, signalBacklog)
	notifyRelayed(received)
	defer close(received)
	defer signal.Stop(received)
	tty := noTerminal
	if !s.ownTerminal {
		tty = openTerminal()
	}
	defer tty.close()
	found := newScreen(tty, s.stdout)
	if tty.exists() {
		go found.watch(s.gone)
	}
	defer func() {
		tty.reclaim()
		found.restore(exit, s.killed.Load())
	}()

	exit, err = s.follow(tty, received)
	if s.killed.Load() {
		return signalExit(syscall.SIGKILL), s.end()
	}
	if err == nil {
		return exit, s.end()
	}
	return Exit{}, fmt.Errorf("%w: %w", s.lost(), err)
}

// follow starts the command and mirrors its stops until it exits.
func (s *Sandbox) follow(tty terminal, received <-chan os.Signal) (Exit, error) {
	if err := send(s.control, request{Kind: requestStart}); err != nil {
		return Exit{}, err
	}
	go s.relay(received)
	for {
		happened, err := receive[event](s.control)
		switch {
		case err != nil, happened.Kind == eventExited:
			return happened.Exit, err
		case happened.Kind == eventFailed:
			return Exit{}, errors.New(happened.Failure)
		case happened.Kind == eventTerminalReturned:
			tty.giveTo(unix.Getpgrp())
			continue
		case s.killed.Load():
			continue // nobody is left to wake us from a stop
		}
		s.stop()
		// If the supervisor has left meanwhile, its last event is still to be read.
		_ = send(s.control, request{Kind: requestResumed, Foreground: tty.foreground() == unix.Getpgrp()})
	}
}

func (s *Sandbox) stop() {
	if s.whileStopped != nil {
		defer s.whileStopped()()
	}
	nostop.Stop()
}

func (s *Sandbox) relay(received <-chan os.Signal) {
	for sig := range received {
		if number, ok := sig.(syscall.Signal); ok {
			// If the supervisor has left, nobody remains to be signalled.
			_ = send(s.control, request{Kind: requestSignal, Signal: number})
		}
	}
}

// newWakePipe returns a pipe that sends this process SIGCONT when the other end
// is written to or closed. The supervisor cannot name a process outside its
// namespace, yet it must wake a stopped gateway when the command goes on or dies.
func newWakePipe() (reader, writer *os.File, err error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, nil, os.NewSyscallError("pipe", err)
	}
	for _, setting := range [][2]int{
		{unix.F_SETOWN, os.Getpid()},
		{unix.F_SETSIG, int(unix.SIGCONT)},
		{unix.F_SETFL, unix.O_ASYNC},
	} {
		if _, err := unix.FcntlInt(uintptr(fds[0]), setting[0], setting[1]); err != nil {
			unix.Close(fds[0])
			unix.Close(fds[1])
			return nil, nil, fmt.Errorf("set up job control: %w", err)
		}
	}
	return os.NewFile(uintptr(fds[0]), "wake"), os.NewFile(uintptr(fds[1]), "wake"), nil
}

func signalExit(sig syscall.Signal) Exit { return Exit{Code: 128 + int(sig), Signal: sig} }
