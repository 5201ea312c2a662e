package gitdir

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/egress-pep/egress-pep/internal/base/safetext"
	"github.com/egress-pep/egress-pep/internal/run/project"
)

// Git runs the user's git on one repository. It must be one whose config no confined command can write.
type Git struct {
	// Project is a directory from which git is never taken, and WorkTree may be "".
	Project, Dir, WorkTree string
	// Env has more variables, each as NAME=VALUE.
	Env []string
}

// These bound a command that Text runs, since a pipe or a crafted tree could keep it going for ever.
const maxWait, maxOutputBytes = 2 * time.Minute, 512 << 20

// Run writes what the command prints to out. No hook or file monitor runs, and nothing is fetched.
func (g Git) Run(ctx context.Context, in io.Reader, out io.Writer, args ...string) error {
	program, err := project.FindProgram(g.Project, "git")
	if err != nil {
		return err
	}
	options := []string{"--git-dir", g.Dir, "--no-pager", "--no-optional-locks", "--no-replace-objects", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null", "-c", "protocol.allow=never"}
	command := exec.CommandContext(ctx, program, append(options, args...)...)
	command.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "GIT_") && !strings.HasPrefix(entry, "GIT_CONFIG_")
	})
	if command.Dir = "/"; g.WorkTree != "" {
		command.Dir, command.Env = g.WorkTree, append(command.Env, "GIT_WORK_TREE="+g.WorkTree)
	}
	var complaint bytes.Buffer
	command.Env, command.Stdin, command.Stdout, command.Stderr = append(command.Env, g.Env...), in, out, &complaint
	if err := command.Run(); err != nil {
		return fmt.Errorf("git %s: %w: %s", args[0], cmp.Or(context.Cause(ctx), err), safetext.Short(strings.Join(strings.Fields(complaint.String()), " ")))
	}
	return nil
}

// Text is Run for a command whose input and output are short.
func (g Git) Text(ctx context.Context, in string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxWait, errors.New("no answer in 2 minutes"))
	defer cancel()
	var out boundedText
	err := g.Run(ctx, strings.NewReader(in), &out, args...)
	return string(out), err
}

type boundedText []byte

func (b *boundedText) Write(p []byte) (int, error) {
	if *b = append(*b, p...); len(*b) > maxOutputBytes {
		return 0, io.ErrShortWrite
	}
	return len(p), nil
}

// Names splits the output of a command that was given -z.
func Names(output string) []string {
	return strings.FieldsFunc(output, func(r rune) bool { return r == 0 })
}
