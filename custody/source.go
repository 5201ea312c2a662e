package custody

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"golang.org/x/sync/singleflight"

	"github.com/egress-pep/egress-pep/internal/base/regularfile"
)

const (
	maxSecretBytes = 64 << 10
	// commandWait leaves part of a permit's life for the send.
	commandWait = 20 * time.Second
	// retryPause keeps an agent's requests from running a failing command in a loop.
	retryPause = time.Second
)

type secretSource struct {
	Source
	// learn, if set, is called with each value before it is used.
	learn func(value string)
	// multiline is for a document, such as a PEM key, which is never sent as it is.
	multiline bool
	// expiry, if set, finds when a command's output stops being valid.
	expiry func(output string) time.Time

	running singleflight.Group
	output  atomic.Pointer[commandOutput]
}

// source returns a reader of a secret, whose values are scrubbed from responses.
func (e *entry) source(kind string, from Source) *secretSource {
	return &secretSource{Source: from, learn: func(value string) { e.known.learn(kind, value) }}
}

type commandOutput struct {
	text       string
	err        error
	validUntil time.Time
}

// read returns the secret as it is now. A file is read each time, so a rotated
// one needs no restart.
func (s *secretSource) read(ctx context.Context) (text string, err error) {
	switch {
	case len(s.Env) > 0:
		for _, name := range s.Env {
			text = cmp.Or(text, os.Getenv(name))
		}
	case s.File != "":
		text, err = readSecretFile(s.File)
	case len(s.Command) > 0:
		text, err = s.readCommand(ctx)
	default:
		return "", errors.New("the credential has no source; set env, file or command")
	}
	text = strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF"))
	switch {
	case err != nil:
		return "", err
	case text == "":
		return "", fmt.Errorf("%s is empty or not set; put the secret there", s.origin())
	case len(text) > maxSecretBytes:
		return "", fmt.Errorf("%s is larger than 64 KiB; put only the secret there", s.origin())
	case s.multiline:
	case strings.ContainsFunc(text, unicode.IsControl):
		return "", fmt.Errorf("%s is not one line; put only the secret there", s.origin())
	case isSubscriptionToken(text):
		return "", fmt.Errorf("%s holds a subscription's login, which the provider's terms do not let a gateway keep; put an API key there, or use `egress-pep agent --login own`", s.origin())
	case s.learn != nil:
		s.learn(text)
	}
	return text, nil
}

func (s *secretSource) origin() string {
	switch {
	case len(s.Env) > 0:
		return "the variable " + strings.Join(s.Env, " or ")
	case s.File != "":
		return "the file " + s.File
	}
	return "the command's output"
}

func readSecretFile(path string) (string, error) {
	content, err := regularfile.Read(path, maxSecretBytes+1)
	if errors.Is(err, regularfile.ErrNotRegular) {
		return "", fmt.Errorf("%s is not a plain file; name one, or use command", path)
	}
	return string(content), err
}

// readCommand runs the command once, however many requests wait.
func (s *secretSource) readCommand(ctx context.Context) (string, error) {
	if output := s.output.Load(); output == nil || !time.Now().Before(output.validUntil) {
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
		return &commandOutput{err: err, validUntil: time.Now().Add(retryPause)}
	}
	// Round drops the monotonic reading, which does not advance while the machine sleeps.
	now := time.Now().Round(0)
	output := &commandOutput{text: stdout.content.String(), validUntil: now.Add(s.Refresh)}
	if s.expiry != nil {
		if expires := s.expiry(output.text); !expires.IsZero() {
			output.validUntil = now.Add(min(s.Refresh, max(retryPause, expires.Sub(now)/2)))
		}
	}
	return output
}

type cappedBuffer struct{ content bytes.Buffer }

func (b *cappedBuffer) Write(p []byte) (int, error) {
	if b.content.Len() > maxSecretBytes {
		return 0, errors.New("too much output")
	}
	return b.content.Write(p)
}

// Read returns the secret as it is now, for a use outside any credential. Nothing is
// kept, so a command runs each time. Its error names the place, never the value.
func (s Source) Read(ctx context.Context) (string, error) {
	return (&secretSource{Source: s}).read(ctx)
}
