package relay

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

const (
	// greetingWait leaves time to type a password, or to start a virtual machine.
	greetingWait = 3 * time.Minute
	// exitWait is how long a carrier has to end by itself, once its input has.
	exitWait = 5 * time.Second
)

// Start runs a carrier: a command that leads to a relay, such as ssh. stop ends the link, and then that command.
func Start(carrier *exec.Cmd) (link *Link, stop func(), err error) {
	input, to, inputErr := os.Pipe()
	from, output, err := os.Pipe()
	if err := errors.Join(inputErr, err); err != nil {
		return nil, nil, err
	}
	enlarge(input)
	carrier.Stdin, carrier.Stdout = input, output
	if err := errors.Join(carrier.Start(), input.Close(), output.Close()); err != nil {
		return nil, nil, errors.Join(err, to.Close(), from.Close())
	}
	stop = func() {
		to.Close()
		defer from.Close()
		defer time.AfterFunc(exitWait, func() { _ = carrier.Process.Kill() }).Stop() // it may just have ended
		_ = carrier.Wait()                                                           // the relay reports the status that matters
	}
	_ = from.SetReadDeadline(time.Now().Add(greetingWait)) // a pipe takes one
	// Until the job takes signals over, one ends the wait, so that the Mission is still ended in order.
	interrupted, release := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	defer release()
	defer context.AfterFunc(interrupted, func() { _ = carrier.Process.Signal(syscall.SIGTERM); from.Close() })() // it may have ended
	if link, err = Connect(from, to); err != nil {
		stop()
		return nil, nil, fmt.Errorf("%w (%s: %s)", err, carrier.Args[0], carrier.ProcessState)
	}
	return link, stop, from.SetReadDeadline(time.Time{})
}
