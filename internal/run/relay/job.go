package relay

import (
	"io"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/egress-pep/egress-pep/internal/run/sandbox"
)

// Job is the gateway's view of a relay's command. A relay that has none ends at any signal.
type Job struct {
	*Link
	Setup          Setup
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Sizes has a terminal's rows and columns, or is nil.
	Sizes <-chan [2]uint16

	terminated chan time.Duration
}

// NewJob needs its exported fields set before Run.
func NewJob(link *Link) *Job { return &Job{Link: link, terminated: make(chan time.Duration, 1)} }

// Terminate sends TERM, and ends the stream after the grace.
func (j *Job) Terminate(grace time.Duration) {
	select {
	case j.terminated <- grace:
	default:
	}
}

// Kill ends the stream at once.
func (j *Job) Kill() { j.Terminate(0) }

// Run returns once the command has ended, and its output has been passed on.
func (j *Job) Run() (sandbox.Exit, error) {
	signals := make(chan os.Signal, 4)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer signal.Stop(signals)
	stdio, _, err := j.ask(request{Kind: stdioRequest})
	if err != nil {
		return sandbox.Exit{}, err
	}
	stderr, _, err := j.ask(request{Kind: stderrRequest})
	if err != nil {
		return sandbox.Exit{}, err
	}
	control, started, err := j.ask(request{Kind: startRequest, Setup: j.Setup})
	if err != nil {
		return sandbox.Exit{}, err
	}
	if started.HasCommand {
		go func() {
			_, _ = io.Copy(stdio, j.Stdin) // the command may have stopped reading
			_ = stdio.CloseWrite()         // likewise
		}()
	}
	var output sync.WaitGroup
	for to, from := range map[*io.Writer]*conn{&j.Stdout: stdio, &j.Stderr: stderr} {
		output.Go(func() {
			if _, err := io.Copy(*to, from); err != nil {
				from.Close()
			}
		})
	}
	var status reply
	ended := make(chan error, 1)
	go func() {
		var err error
		status, err = receive[reply](control, maxReplyBytes)
		output.Wait()
		ended <- err
	}()
	isCut, err := j.steer(control, signals, ended)
	switch {
	case isCut:
		return sandbox.Exit{Code: 128 + int(syscall.SIGKILL), Signal: syscall.SIGKILL}, nil
	case err != nil && started.HasCommand:
		return sandbox.Exit{}, errBroken
	}
	return sandbox.Exit{Code: int(status.Code), Signal: syscall.Signal(status.Signal)}, nil
}

// steer passes on signals and sizes. It waits for no write, since the relay may have stopped reading.
func (j *Job) steer(control *conn, signals <-chan os.Signal, ended <-chan error) (isCut bool, err error) {
	events := make(chan event, 64)
	defer close(events)
	go func() {
		for e := range events {
			_ = send(control, e) // the end of the stream shows elsewhere
		}
	}()
	var deadline <-chan time.Time
	for signalled := false; ; {
		var next event
		select {
		case err := <-ended:
			return isCut, err
		case size := <-j.Sizes:
			next.Size = &Size{size[0], size[1]}
		case received := <-signals:
			// A second signal is for a command that ignores the first.
			if next.Signal = unix.SignalName(received.(syscall.Signal)); signalled {
				deadline = time.After(0)
			}
			signalled = true
		case grace := <-j.terminated:
			next.Signal, deadline, isCut = "SIGTERM", time.After(grace), true
		case <-deadline:
			isCut = true
			_ = j.Close()
			continue
		}
		select {
		case events <- next:
		default:
		}
	}
}
