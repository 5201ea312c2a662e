package custody

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unicode"

	"golang.org/x/sync/singleflight"
)

const (
	maxSecretBytes = 64 << 10
	// commandWait leaves part of a permit's life for the send.
	commandWait = 20 * time.Second
	// retryPause keeps an agent's requests from running a failing command in a loop.
	retryPause = time.Second
)

var errNoUsername = errors.New("the secret is not user:password; set the credential's username")

type secretSource struct {
	Source
	running singleflight.Group
	output  atomic.Pointer[commandOutput]
}

type commandOutput struct {
	text     string
	err      error
	goodTill time.Time
}

// read returns the secret as it is now. A file is read each time, so a rotated
// one needs no restart.
func (s *secretSource) read(ctx context.Context) (text string, err error) {
	var origin string
	switch {
	case s.Env != "":
		origin, text = "the variable "+s.Env, os.Getenv(s.Env)
	case s.File != "":
		origin = "the file " + s.File
		text, err = readSecretFile(s.File)
	case len(s.Command) > 0:
		origin = "the command's output"
		text, err = s.readCommand(ctx)
	default:
		return "", errors.New("the credential has no source; set env, file or command")
	}
	text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	switch {
	case err != nil:
		return "", err
	case text == "":
		return "", fmt.Errorf("%s is empty or not set; put the secret there", origin)
	case len(text) > maxSecretBytes, strings.ContainsFunc(text, unicode.IsControl):
		return "", fmt.Errorf("%s is not one line of at most 64 KiB; put only the secret there", origin)
	}
	return text, nil
}

func readSecretFile(path string) (string, error) {
	// Without O_NONBLOCK, opening a pipe would wait for a writer for ever.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s is not a plain file; name one, or use command", path)
	}
	content, err := io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	return string(content), err
}

// readCommand runs the command once, however many requests wait.
func (s *secretSource) readCommand(ctx context.Context) (string, error) {
	if output := s.output.Load(); output == nil || !time.Now().Before(output.goodTill) {
		done := s.running.DoChan("", func() (any, error) {
			if s.output.Load() == output {
				s.output.Store(s.run())
			}
			return nil, nil
		})
		select {
		case <-done:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	output := s.output.Load()
	return output.text, output.err
}

func (s *secretSource) run() *commandOutput {
	ctx, cancel := context.WithTimeout(context.Background(), commandWait)
	defer cancel()
	var stdout cappedBuffer
	// Its stderr is discarded, since it may hold the secret.
	command := exec.CommandContext(ctx, s.Command[0], s.Command[1:]...)
	command.Dir, command.Stdout, command.WaitDelay = s.Dir, &stdout, time.Second
	if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		err = fmt.Errorf("the command failed, or took over %s: %w; run it by hand to see why", commandWait, err)
		return &commandOutput{err: err, goodTill: time.Now().Add(retryPause)}
	}
	// Round drops the monotonic reading, which stands still in sleep.
	return &commandOutput{text: stdout.content.String(), goodTill: time.Now().Add(s.Refresh).Round(0)}
}

type cappedBuffer struct{ content bytes.Buffer }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if b.content.Len() > maxSecretBytes {
		return 0, errors.New("too much output")
	}
	return b.content.Write(p)
}
